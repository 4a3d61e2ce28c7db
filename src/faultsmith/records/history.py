"""The records that a monitor learns from: the healthy steps, and any labelled runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from faultsmith.errors import InputError
from faultsmith.plants.faults import HEALTHY
from faultsmith.records.steps import LONGEST_SPAN, Clock, Steps
from faultsmith.records.tables import Log, Source
from faultsmith.records.tags import FEWEST_READINGS, Tags, labels_of

FEWEST_STEPS, STEPS_A_TAG = 300, 4
MOST_CELLS = 2_000_000  # of healthy steps x tags; a longer record is sampled in evenly spread stretches
STRETCHES = 24


@dataclass(frozen=True)
class LabelledRun:
    steps: Steps
    labels: np.ndarray  # (step,) "healthy", a fault's name, or "" where nobody knows

    def spells(self) -> Iterator[tuple[str, slice]]:
        """Yield each stretch of steps that share a label."""
        edges = [0, *(1 + np.flatnonzero(self.labels[1:] != self.labels[:-1])), len(self.labels)]
        for first, end in pairwise(edges):
            yield str(self.labels[first]), slice(first, end)


@dataclass(frozen=True)
class History:
    tags: Tags
    healthy: Steps
    labelled: list[LabelledRun]
    times: np.ndarray  # (step,) of the healthy steps

    @classmethod
    def read(cls, tags: Tags, path: Source, faults: Source | None) -> "History":
        """Read the record at `path`, which is healthy wherever it has no other label, and the labelled `faults`."""
        runs = _runs(record := tags.read(path, strict=True), tags.dt, HEALTHY)
        parts = [run.steps[spell] for run in runs for label, spell in run.spells() if label == HEALTHY]
        labelled = [run for run in runs if set(run.labels) - {HEALTHY, ""}]
        if faults is not None:
            if "fault" not in (found := tags.read(faults)).texts:
                raise InputError(f"data.faults={faults} needs a column `fault`, with healthy or a name in each row")
            labelled += (added := [run for run in _runs(found, tags.dt, "") if set(run.labels) - {""}])
            if not any(set(run.labels) - {HEALTHY, ""} for run in added):
                raise InputError(f"data.faults={faults} has no row that is labelled with a fault")
        if not parts:
            raise InputError(f"{path} has no healthy row")
        _check(healthy := _thinned(Steps.join(parts)), tags, path)
        return cls(tags, healthy, labelled, record.times[healthy.rows])


def _runs(found: Log, dt: float, unsaid: str) -> list[LabelledRun]:
    labels = labels_of(found)
    labels = np.full(len(found.times), unsaid, object) if labels is None else labels
    labels = np.where(labels == "", unsaid, np.where(labels == "skip", "", labels))
    runs = []
    for first, end in pairwise(found.starts):
        steps = Clock(dt, len(found.names)).update(found.values[first:end], found.times[first:end])
        runs.append(LabelledRun(replace(steps, rows=first + steps.rows), labels[first + steps.rows]))
    return runs


def _thinned(steps: Steps) -> Steps:
    most = min(MOST_CELLS // steps.values.shape[1], 120_000)
    if len(steps) <= most:
        return steps
    firsts = np.linspace(0, len(steps) - most // STRETCHES, STRETCHES).astype(int)
    return Steps.join([steps[first : first + most // STRETCHES] for first in firsts])


def _check(steps: Steps, tags: Tags, path: Source) -> None:
    joined, needed = int(np.isfinite(steps.spans).sum()), max(FEWEST_STEPS, STEPS_A_TAG * len(tags.columns))
    step = f"{tags.dt:g} {tags.time_unit}".strip()
    if joined < 0.8 * len(steps) and len(steps) > FEWEST_READINGS:
        raise InputError(
            f"{path}: too many rows begin a run or follow a gap of over {LONGEST_SPAN} steps of {step}; "
            "a monitor needs longer stretches, or a longer process.dt"
        )
    if joined < needed:
        raise InputError(
            f"too little healthy data: {path} has {len(steps)} healthy steps of {step}, and {len(tags.columns)} "
            f"tags need more than {needed}. Give a longer record, which holds the plant's usual changes"
        )
    for column, count in zip(tags.columns, np.isfinite(steps.values).sum(0), strict=True):
        if count < (1 if column.held else FEWEST_READINGS):
            raise InputError(
                f"too little healthy data: {path} has {count} readings of {column.name}, and {FEWEST_READINGS} are "
                "needed"
            )
