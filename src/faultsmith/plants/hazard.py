"""The hazard score and its classes."""

import torch
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.process import Process
from faultsmith.plants.start_up import without_exemption

CLASSES = ("normal", "slight", "extreme", "disaster")
DISASTER = CLASSES.index("disaster")


def contributions(process: Process, values: Tensor, start_up: Tensor | None = None) -> dict[str, Tensor]:
    """Return the parts (run,) of the score of runs (run, time, channel).

    Only the runs marked in `start_up` (run,), by default all, have their first rows exempt.
    """
    parts = process.hazard(values)
    if start_up is not None:
        later = without_exemption(process).hazard(values)
        parts = {name: part.where(start_up, later[name]) for name, part in parts.items()}
    for name, part in parts.items():
        if not torch.as_tensor(part).isfinite().all() and values.isfinite().all():
            raise InputError(f"hazard's contribution {name} is not finite for some runs")
    return parts


def hazard_score(process: Process, values: Tensor, start_up: Tensor | None = None) -> Tensor:
    """Return the score (run,): the sum of the contributions."""
    return torch.stack(list(contributions(process, values, start_up).values())).sum(0)


def both_scores(process: Process, values: Tensor) -> Tensor:
    """Return each run's score (run, 2) as a start-up and as a later window, whether or not it is finite."""
    rules = process, without_exemption(process)
    return torch.stack([torch.stack(list(rule.hazard(values).values())).sum(0) for rule in rules], dim=1)


def thresholds(process: Process) -> list[float]:
    """Return the score at which each class but the first begins."""
    edges = [process.spec["hazard"]["thresholds"][name] for name in CLASSES[1:]]
    if not all(isinstance(edge, int | float) for edge in edges) or edges != sorted(set(edges)):
        raise InputError(f"process.hazard.thresholds must be rising numbers, not {edges}")
    return edges


def classify(process: Process, scores: Tensor) -> Tensor:
    """Return the class of each score, as an index into CLASSES."""
    return torch.bucketize(scores, scores.new_tensor(thresholds(process)), right=True)


def severity(process: Process, values: Tensor, start_up: Tensor | None = None) -> Tensor:
    """Return each run's class (run,)."""
    return classify(process, hazard_score(process, values, start_up))


def class_counts(process: Process, values: Tensor) -> list[int]:
    """Count the runs of each class."""
    return severity(process, values).bincount(minlength=len(CLASSES)).tolist()
