"""Verdicts summed up: a table of events, and scores against known labels."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from faultsmith.plants.faults import HEALTHY, UNKNOWN

COLUMNS = ["run", "start", "end", "fault", "confidence", "size", "onset", "tags", "rows", "ongoing"]


def spells(runs: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first rows, and the rows after the last, of each stretch of one run and one value."""
    changes = np.ones(len(runs), bool)
    changes[1:] = (runs[1:] != runs[:-1]) | (values[1:] != values[:-1])
    firsts = np.flatnonzero(changes)
    return firsts, np.append(firsts[1:], len(runs))[: len(firsts)]


def events(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each unbroken alarm of a table of verdicts. Its index is the position of its first verdict."""
    runs, alarms, faults = (verdicts[name].to_numpy() for name in ("run", "alarm", "fault"))
    confidence, size, tags = (verdicts[name].to_numpy() for name in ("confidence", "size", "tags"))
    firsts, ends = spells(runs, alarms)
    firsts, ends, found = firsts[alarms[firsts]], ends[alarms[firsts]], []
    for first, end in zip(firsts, ends, strict=True):
        fault = _commonest(faults[first:end], confidence[first:end])
        rows = first + np.flatnonzero(faults[first:end] == fault)
        late = rows[len(rows) // 2 :]  # when a ramp has grown, and the running means have settled
        ongoing = end == len(runs) or runs[end] != runs[first]
        leading = _commonest(tags[rows], confidence[rows])
        found.append((fault, confidence[rows].mean().round(3), np.median(size[late]), leading, end - first, ongoing))
    table = pd.DataFrame(found, columns=["fault", "confidence", "size", "tags", "rows", "ongoing"])
    times = {"run": ("run", firsts), "start": ("time", firsts), "end": ("time", ends - 1), "onset": ("onset", firsts)}
    table = table.assign(
        **{key: verdicts[name].iloc[rows].reset_index(drop=True) for key, (name, rows) in times.items()}
    )
    return table[COLUMNS].set_axis(firsts)


def _commonest(values: np.ndarray, weights: np.ndarray) -> Any:
    codes, distinct = pd.factorize(values)
    return distinct[np.bincount(codes, weights).argmax()]


def score(
    runs: np.ndarray,
    times: np.ndarray,
    alarms: np.ndarray,
    faults: np.ndarray,
    truth: np.ndarray,
    known: Collection[str],
) -> dict[str, float]:
    """Score verdicts (row,) against labels. Each spell of a fault counts once; a late alarm earns only its rows.

    A label that is not among the `known` faults is rightly called unknown. Empty labels and "skip" are left out.
    """
    healthy, raised = truth == HEALTHY, np.zeros(len(runs), bool)
    raised[spells(runs, alarms)[0]] = True
    rows, watched = [], 0.0
    for first, end in zip(*spells(runs, truth), strict=True):
        label, on = truth[first], alarms[first:end]
        watched += (times[end - 1] - times[first]) * (label == HEALTHY)
        if label not in (HEALTHY, "", "skip"):
            right = faults[first:end] == (label if label in known else UNKNOWN)
            delay = times[first + on.argmax()] - times[first] if on.any() else np.inf
            rows.append((label, label in known and label != UNKNOWN, on.mean(), right.mean(), delay))
    table = pd.DataFrame(rows, columns=["label", "known", "detected", "named", "delay"]).astype({"known": bool})
    found = {"detected": table["detected"].mean(), "median_delay": table["delay"].median()}
    if healthy.any():
        found |= {"false_alarms": alarms[healthy].mean(), "false_alarms_raised": (raised & alarms & healthy).sum()}
        found["healthy_time"] = watched
    if table["known"].any():
        part = table[table["known"]]
        found = found | {
            "detected": part["detected"].mean(),
            "named": part["named"].mean(),
            "median_delay": part["delay"].median(),
        }
    if (part := table[~table["known"]])["detected"].any():
        found |= {
            "unknown_detected": part["detected"].mean(),
            "called_unknown": part["named"].sum() / part["detected"].sum(),
        }
    for label, part in table.groupby("label"):
        found |= {f"{label}/detected": part["detected"].mean(), f"{label}/named": part["named"].mean()}
        found[f"{label}/median_delay"] = part["delay"].median()
    return {key: float(value) for key, value in found.items() if np.isfinite(value)}
