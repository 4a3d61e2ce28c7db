"""Runs drawn to order by hazard class."""

from collections.abc import Callable, Iterator, Sequence

import torch

from faultsmith.plants.hazard import CLASSES, severity
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs

SMALLEST_DRAW, LARGEST_DRAW = 64, 4096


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
