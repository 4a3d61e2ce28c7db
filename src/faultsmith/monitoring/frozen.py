"""A reading that has stopped moving. Residuals may miss it for hours, if the plant is steady."""

from typing import NamedTuple

import numpy as np

from faultsmith.solving.native import kernel

LIVELY = 0.15  # share of its readings at which a tag must change, to be expected to


class Stillness(NamedTuple):
    limits: np.ndarray  # (tag,) equal readings in a row that mean a frozen sensor; infinite for tags that may rest
    spans: np.ndarray  # (2, tag) outside which a reading is at a stop, such as a shut valve's, and may rest there


def fit_stillness(values: np.ndarray, exempt: np.ndarray) -> Stillness:
    """Learn from healthy readings (step, tag) how long each may stand still. Those `exempt` (tag,) always may."""
    low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    limits = np.full(values.shape[1], np.inf)
    for tag in np.flatnonzero(~exempt):
        readings = values[np.isfinite(values[:, tag]), tag]
        moves = np.flatnonzero(np.r_[True, np.diff(readings) != 0, True])
        if len(moves) > LIVELY * len(readings):
            inside = (readings[moves[:-1]] > low[tag]) & (readings[moves[:-1]] < high[tag])
            limits[tag] = 3 * np.diff(moves)[inside].max() + 5 if inside.any() else np.inf
    return Stillness(limits, np.array([low, high]))


class FrozenWatch:
    """One run's count of equal readings."""

    def __init__(self, stillness: Stillness) -> None:
        self.stillness, self._last = stillness, np.full((3, len(stillness.limits)), np.nan)

    def update(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return for each step the tag that has been frozen longest, or -1, and for how many steps."""
        tags, ages = np.full(len(values), -1), np.zeros(len(values), np.int64)
        _watch(self.stillness, self._last, np.ascontiguousarray(values), tags, ages)
        return tags, ages


@kernel
def _watch(stillness: Stillness, last: np.ndarray, values: np.ndarray, tags: np.ndarray, ages: np.ndarray) -> None:
    """`last` (3, tag) holds the reading, how often it has come, and the steps since it first did."""
    for step in range(len(values)):
        for tag in range(values.shape[1]):
            value = values[step, tag]
            last[2, tag] += 1
            if value == last[0, tag]:
                last[1, tag] += 1
            elif not np.isnan(value):
                last[0, tag], last[1, tag], last[2, tag] = value, 1, 0
            inside = stillness.spans[0, tag] < last[0, tag] < stillness.spans[1, tag]
            if inside and last[1, tag] > stillness.limits[tag] and last[2, tag] > ages[step]:
                tags[step], ages[step] = tag, last[2, tag]
