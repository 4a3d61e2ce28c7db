"""Batches for Lightning."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import torch
from lightning.pytorch import LightningDataModule

from faultsmith.records.runs import Runs
from faultsmith.records.simulation import stream

Batch = tuple[Any, ...]
EPOCH = 100  # batches, for a Trainer that counts epochs


@dataclass(frozen=True)
class _Epoch:
    batches: Callable[[], Iterator[Batch]]
    length: int

    def __iter__(self) -> Iterator[Batch]:
        return islice(self.batches(), self.length)

    def __len__(self) -> int:
        return self.length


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

    def train_dataloader(self) -> Iterable[Batch]:
        """Serve random batches: without end to a Trainer that counts in steps alone, and otherwise in epochs."""
        assert self.trainer is not None
        if self.trainer.check_val_every_n_epoch is None:
            return self.batches()
        interval = self.trainer.val_check_interval
        return _Epoch(self.batches, max(EPOCH, interval) if isinstance(interval, int) else EPOCH)

    def batches(self) -> Iterator[Batch]:
        """Yield batches from the present step on. Each depends on its step alone, so training can resume anywhere."""
        assert self.trainer is not None
        size = -(-self.batch_size // self.trainer.world_size)
        for step in count(self.trainer.global_step):
            yield self.draw(size, stream(self.seed, f"batch {step} rank {self.trainer.global_rank}"))

    def val_dataloader(self) -> torch.utils.data.DataLoader:
        """Give every rank all validation data as one batch, so that nothing is counted twice."""
        return torch.utils.data.DataLoader([self.validation], batch_size=None, collate_fn=tuple)  # type: ignore[arg-type]
