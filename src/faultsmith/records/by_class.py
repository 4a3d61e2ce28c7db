"""The hazard classes of runs, and runs drawn to order by class."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from faultsmith.plants.hazard import CLASSES, classify, contributions
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs

SMALLEST_DRAW, LARGEST_DRAW = 64, 4096


def hazard_parts(process: Process, runs: Runs) -> dict[str, Tensor]:
    """Return the contributions (run,) to the runs' scores.

    The note "start_up" says which runs are start-ups, and "rows" how long each is. Without them, all are, and whole.
    """
    if "rows" not in runs.notes:
        return contributions(process, runs.values, runs.notes.get("start_up"))
    parts: dict[str, Tensor] = {}
    for rows in runs.notes["rows"].unique().tolist():
        alike = runs[chosen := runs.notes["rows"] == rows]
        for name, part in contributions(process, alike.values[:, :rows], alike.notes.get("start_up")).items():
            parts.setdefault(name, part.new_zeros(len(runs)))[chosen] = part
    return parts


def scores_of(process: Process, runs: Runs) -> Tensor:
    """Return the runs' hazard scores (run,)."""
    return torch.stack(list(hazard_parts(process, runs).values())).sum(0)


def classes_of(process: Process, runs: Runs) -> Tensor:
    """Return the runs' classes (run,), as indices into CLASSES."""
    return classify(process, scores_of(process, runs))


def draw_by_class(process: Process, draw: Callable[[int], Runs], wanted: Sequence[int], limit: int) -> Iterator[Runs]:
    """Yield runs from `draw(count)` until each class has its `wanted` number or `limit` runs are drawn.

    A class that has not appeared once in a large sample is given up early.
    """
    missing, seen, drawn = torch.tensor(wanted), torch.zeros(len(CLASSES)), 0
    while missing.any() and drawn < limit and (drawn < 2 * LARGEST_DRAW or (missing * seen).any()):
        needed = int((1.1 * missing * (drawn + 1) / (seen + 1)).max())
        runs = draw(min(max(needed, SMALLEST_DRAW), LARGEST_DRAW, limit - drawn))
        members = torch.nn.functional.one_hot(classes_of(process, runs), len(CLASSES))
        kept = members * (members.cumsum(0) <= missing)
        missing, seen, drawn = missing - kept.sum(0), seen + members.sum(0), drawn + len(runs)
        yield runs[kept.any(1)]
