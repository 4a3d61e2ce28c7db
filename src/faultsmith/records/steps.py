"""Readings at any times as a model's steps, made causally: a step never waits for a later row."""

from dataclasses import dataclass

import numpy as np

from faultsmith.solving.native import kernel

LONGEST_SPAN = 8  # steps; after a longer silence the plant may be anywhere, so a model starts anew


@dataclass(frozen=True)
class Steps:
    """Records laid end to end. Each begins, and resumes after a gap, with an infinite span."""

    values: np.ndarray  # (step, tag), NaN where there is no reading
    spans: np.ndarray  # (step,) time since the step before
    rows: np.ndarray  # (step,) the row that completed it

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, part: slice) -> "Steps":
        """Return some steps as a record of their own."""
        spans = self.spans[part].copy()
        spans[:1] = np.inf
        return Steps(self.values[part], spans, self.rows[part])

    @staticmethod
    def join(parts: list["Steps"]) -> "Steps":
        """Lay records end to end."""
        return Steps(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "spans", "rows")))


class Clock:
    """Gathers one run's rows into steps about `dt` apart. Rows that come faster are averaged."""

    def __init__(self, dt: float, tags: int) -> None:
        self.dt, self._sums = dt, np.zeros((2, tags + 1))
        self._times = np.full(4, -np.inf)  # of the last row, the last step's end and middle, and the last reading

    def update(self, values: np.ndarray, times: np.ndarray) -> Steps:
        """Return the steps that rows (row, tag) at rising `times` (row,) complete."""
        steps = np.empty(values.shape), np.empty(len(times)), np.empty(len(times), np.int64)
        rows = np.ascontiguousarray(values, float), np.ascontiguousarray(times, float)
        count = _gather(*rows, float(self.dt), self._sums, self._times, *steps)
        return Steps(*(part[:count] for part in steps))


def folds(steps: int, count: int, turns: int) -> np.ndarray:
    """Return each step's fold. Each has `turns` whole stretches, since neighbouring steps are not independent."""
    return np.arange(steps) * (count * turns) // steps % count


@kernel
def _gather(
    values: np.ndarray,
    times: np.ndarray,
    dt: float,
    sums: np.ndarray,
    last: np.ndarray,
    means: np.ndarray,
    spans: np.ndarray,
    rows: np.ndarray,
) -> int:
    count, tags = 0, values.shape[1]
    for row in range(len(times)):
        since = times[row] - last[0]
        read = False
        for tag in range(tags):
            read |= np.isfinite(values[row, tag])
        broken = (times[row] - last[3] if read else since) > (LONGEST_SPAN + 0.5) * dt  # empty rows are a gap too
        if read:
            last[3] = times[row]
        if broken:
            sums[:], last[2] = 0.0, -np.inf
        for tag in range(tags + 1):
            value = values[row, tag] if tag < tags else times[row]
            if np.isfinite(value):
                sums[0, tag] += value
                sums[1, tag] += 1
        last[0] = times[row]
        # The step ends here if the next row would pass its end by more than this one falls short.
        if broken or times[row] - last[1] + since / 2 >= dt * (1 - 1e-6):
            for tag in range(tags):
                means[count, tag] = sums[0, tag] / sums[1, tag]
            middle = sums[0, tags] / sums[1, tags]
            # Rounding makes a span the same whatever the clock's origin.
            spans[count], rows[count] = dt * np.round((middle - last[2]) / dt, 4), row
            sums[:], last[1], last[2] = 0.0, times[row], middle
            count += 1
    return count
