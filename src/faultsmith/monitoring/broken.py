"""A reading that leaps off the scale, as a dead sensor's does. It says nothing of the plant, so no model sees it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from faultsmith.records.tables import Column
from faultsmith.solving.native import kernel

LASTING = 3  # readings off the scale, from which it is no glitch but a fault


class Scale(NamedTuple):
    spans: np.ndarray  # (2, tag) of all that is declared, recorded or generated
    leaps: np.ndarray  # (tag,) a change that is far beyond any of those


def fit_scale(records: Iterable[np.ndarray], columns: Sequence[Column]) -> Scale:
    """Learn from `records` (step, tag), and the ranges that `columns` declare."""
    (low, high), largest = np.array([each.range or (np.nan, np.nan) for each in columns]).T, np.zeros(len(columns))
    for values in records:
        low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
        largest = np.fmax(largest, np.fmax.reduce(np.abs(np.diff(values, axis=0)), initial=0))
    widths = np.array([3 if each.held else 0.5 for each in columns])  # an operator may move an input a long way
    return Scale(np.array([low, high]), np.maximum(3 * largest, widths * (high - low)))


class BrokenWatch:
    """One run's last sound readings."""

    def __init__(self, scale: Scale) -> None:
        self.scale, self._last = scale, np.zeros((3, len(scale.leaps)))
        self._last[0] = np.nan

    def update(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the readings without the broken ones, each step's longest broken tag or -1, and its age in steps."""
        sound, tags, ages = np.array(values, order="C"), np.full(len(values), -1), np.zeros(len(values), np.int64)
        _watch(self.scale, self._last, sound, tags, ages)
        return sound, tags, ages


@kernel
def _watch(scale: Scale, last: np.ndarray, values: np.ndarray, tags: np.ndarray, ages: np.ndarray) -> None:
    """`last` (3, tag) holds the sound reading, how many broken ones have followed it, and the steps since the first."""
    for step in range(len(values)):
        for tag in range(values.shape[1]):
            value = values[step, tag]
            nearest = min(max(value, scale.spans[0, tag]), scale.spans[1, tag])
            last[2, tag] += 1
            if not np.isnan(value):
                before = nearest if np.isnan(last[0, tag]) else last[0, tag]
                if min(abs(value - before), abs(value - nearest)) > scale.leaps[tag]:
                    last[2, tag] *= last[1, tag] > 0
                    last[1, tag], values[step, tag] = last[1, tag] + 1, np.nan
                else:
                    last[0, tag], last[1, tag] = value, 0
            if last[1, tag] >= LASTING and last[2, tag] > ages[step]:
                tags[step], ages[step] = tag, last[2, tag]
