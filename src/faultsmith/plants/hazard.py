"""The hazard score and its classes."""

import torch
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.process import Process

CLASSES = ("normal", "slight", "extreme", "disaster")
DISASTER = CLASSES.index("disaster")


def hazard_score(process: Process, values: Tensor) -> Tensor:
    """Return the score (run,) of runs (run, time, channel): the sum of the process's contributions."""
    return torch.stack(list(process.hazard(values).values())).sum(0)


def thresholds(process: Process) -> list[float]:
    """Return the score at which each class but the first begins."""
    edges = [process.spec["hazard"]["thresholds"][name] for name in CLASSES[1:]]
    if not all(isinstance(edge, int | float) for edge in edges) or edges != sorted(set(edges)):
        raise InputError(f"process.hazard.thresholds must be rising numbers, not {edges}")
    return edges


def severity(process: Process, values: Tensor) -> Tensor:
    """Return each run's class (run,), as an index into CLASSES."""
    scores = hazard_score(process, values)
    return torch.bucketize(scores, scores.new_tensor(thresholds(process)), right=True)


def class_counts(process: Process, values: Tensor) -> list[int]:
    """Count the runs of each class."""
    return severity(process, values).bincount(minlength=len(CLASSES)).tolist()
