"""Batches for Lightning."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import torch
from lightning.pytorch import LightningDataModule

from faultsmith.records.runs import Runs
from faultsmith.records.simulation import stream

Batch = tuple[Any, ...]


class SteppedData(LightningDataModule):
    """Serves what `draw` makes from a size and random numbers, and one batch for validation. Test data stay out.

    `batch_size` counts all ranks together.
    """

    def __init__(
        self, draw: Callable[[int, torch.Generator], Batch], validation: Batch, batch_size: int, seed: int
    ) -> None:
        super().__init__()
        self.draw, self.validation, self.batch_size, self.seed = draw, validation, batch_size, seed

    @classmethod
    def of_runs(cls, train: Runs, validation: Runs, batch_size: int, seed: int) -> "SteppedData":
        """Serve the values and conditions of runs."""
        values, conditions = train.values.float(), train.conditions.float()

        def draw(size: int, rng: torch.Generator) -> Batch:
            chosen = torch.randint(len(values), (size,), generator=rng)
            return values[chosen], conditions[chosen]

        return cls(draw, (validation.values.float(), validation.conditions.float()), batch_size, seed)

    def train_dataloader(self) -> Iterator[Batch]:
        """Yield random batches without end. Each depends on its step alone, so training can resume anywhere."""
        assert self.trainer is not None
        size = -(-self.batch_size // self.trainer.world_size)
        for step in count(self.trainer.global_step):
            yield self.draw(size, stream(self.seed, f"batch {step} rank {self.trainer.global_rank}"))

    def val_dataloader(self) -> torch.utils.data.DataLoader:
        """Give every rank all validation data as one batch, so that nothing is counted twice."""
        return torch.utils.data.DataLoader([self.validation], batch_size=None, collate_fn=tuple)  # type: ignore[arg-type]
