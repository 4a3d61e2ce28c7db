"""How the training report, the study and the timeline word their scores."""

from collections.abc import Mapping

import numpy as np

from faultsmith.reporting.report import MISSING, Table


def percent(share: float | None) -> str:
    """Format a share."""
    return MISSING if share is None else f"{100 * share:.{2 if share < 0.01 else 1}f} %"


def counted(count: float, noun: str) -> str:
    """Format a number of things."""
    return f"{count:,.0f} {noun}{'s' * (round(count) != 1)}"


def duration(time: float | None, unit: str) -> str:
    """Format a time."""
    return (
        MISSING
        if time is None or not np.isfinite(time)
        else f"{time:,.4g} {unit}".strip()
        if time < 1e4
        else f"{time:,.0f} {unit}"
    )


def score_cells(scores: Mapping[str, float], unit: str, prefix: str = "") -> list[str]:
    """Return the shares detected and named, and the median delay."""
    return [
        percent(scores.get(f"{prefix}detected")),
        percent(scores.get(f"{prefix}named")),
        duration(scores.get(f"{prefix}median_delay"), unit),
    ]


def by_fault(caption: str, scores: Mapping[str, float], unit: str) -> Table:
    """Return each fault's scores."""
    names = [key.removesuffix("/detected") for key in scores if key.endswith("/detected")]
    return Table(
        caption,
        ["Fault", "Detected", "Named", "Median delay"],
        [[name, *score_cells(scores, unit, f"{name}/")] for name in names],
    )
