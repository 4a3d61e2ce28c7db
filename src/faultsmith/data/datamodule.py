"""Batches of runs for Lightning."""

from collections.abc import Callable, Iterator
from itertools import count

import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from faultsmith.data.runs import Runs
from faultsmith.data.simulation import stream

Batch = tuple[Tensor, Tensor]


class RunsDataModule(LightningDataModule):
    """Serves the "train" and "validation" runs that `source` makes; "test" runs stay out of the loaders.

    Every rank makes the same runs, in `setup`. `batch_size` counts all ranks together.
    """

    def __init__(self, source: Callable[[str], Runs], batch_size: int, seed: int) -> None:
        super().__init__()
        self.source, self.batch_size, self.seed = source, batch_size, seed
        self.splits: dict[str, Runs] = {}

    def setup(self, stage: str) -> None:
        for split in ("test",) if stage == "test" else ("train", "validation"):
            if split not in self.splits:
                self.splits[split] = self.source(split)

    def train_dataloader(self) -> Iterator[Batch]:
        """Yield random batches without end. Each depends on its step alone, so training can resume anywhere."""
        assert self.trainer is not None
        values, conditions = _batch(self.splits["train"])
        size = -(-self.batch_size // self.trainer.world_size)
        for step in count(self.trainer.global_step):
            rng = stream(self.seed, f"batch {step} rank {self.trainer.global_rank}")
            chosen = torch.randint(len(values), (size,), generator=rng)
            yield values[chosen], conditions[chosen]

    def val_dataloader(self) -> torch.utils.data.DataLoader:
        """Give every rank all validation runs as one batch, so that none is counted twice."""
        return torch.utils.data.DataLoader([_batch(self.splits["validation"])], batch_size=None)  # type: ignore[arg-type]


def _batch(runs: Runs) -> Batch:
    return runs.values.float(), runs.conditions.float()
