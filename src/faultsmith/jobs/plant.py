"""Where a job's runs come from, and what they are judged against."""

from dataclasses import dataclass

import torch
from torch import Tensor

from faultsmith.config import Config
from faultsmith.data.runs import Runs
from faultsmith.data.simulation import simulate_region, stream
from faultsmith.physics.process import Process
from faultsmith.processes import build_process


@dataclass(frozen=True)
class Plant:
    """`process` holds the equations that models may use. `truth` makes the runs and judges the models."""

    process: Process
    truth: Process
    data: Config
    seed: int
    private: bool = False

    @classmethod
    def of(cls, settings: Config) -> "Plant":
        """Build the plant that the settings describe."""
        process = build_process(settings["process"])
        return cls(process, process, settings["data"], settings["seed"])

    def runs(self, split: str) -> Runs:
        """Return the "train", "validation" or "test" runs, all at observed conditions."""
        return simulate_region(self.truth, "observed", self.data[f"{split}_runs"], stream(self.seed, split))


def bounding_box(runs: Runs) -> Tensor:
    """Return the one box (1, 2, condition) that holds the runs' conditions."""
    return torch.stack(list(runs.conditions.aminmax(dim=0)))[None]
