"""The hazard score, its classes, and runs drawn to order by class."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from faultsmith.data.runs import Runs
from faultsmith.errors import InputError
from faultsmith.physics.process import Process

CLASSES = ("normal", "slight", "extreme", "disaster")
DISASTER = CLASSES.index("disaster")
SMALLEST_DRAW, LARGEST_DRAW = 64, 4096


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


def draw_by_class(process: Process, draw: Callable[[int], Runs], wanted: Sequence[int], limit: int) -> Iterator[Runs]:
    """Yield runs from `draw(count)` until each class has its `wanted` number or `limit` runs are drawn.

    A class that has not appeared once in a large sample is given up early.
    """
    missing, seen, drawn = torch.tensor(wanted), torch.zeros(len(CLASSES)), 0
    while missing.any() and drawn < limit and (drawn < 2 * LARGEST_DRAW or (missing * seen).any()):
        needed = int((1.1 * missing * (drawn + 1) / (seen + 1)).max())
        runs = draw(min(max(needed, SMALLEST_DRAW), LARGEST_DRAW, limit - drawn))
        members = torch.nn.functional.one_hot(severity(process, runs.values), len(CLASSES))
        kept = members * (members.cumsum(0) <= missing)
        missing, seen, drawn = missing - kept.sum(0), seen + members.sum(0), drawn + len(runs)
        yield runs[kept.any(1)]
