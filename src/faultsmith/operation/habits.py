"""What values a tag takes: its resolution, its bounds, and the exact moves that it makes again and again."""

from typing import NamedTuple

import numpy as np

from faultsmith.records.tables import Column

MOVES = 5  # habitual moves of a tag, the first of which is standing still
FREE = MOVES  # the mode of a row in which the tag makes any other move
MOST_LEVELS = 12
SINGLE = 2e-7  # relative error of a reading that was stored in single precision
MARGINS = 0.03, 0.08, 0.3  # of its recorded range, by which a resting tag, an input and a response may pass it


class Habits(NamedTuple):
    """A tag *rests* if it stands still more often than its resolution explains, as a set-point or a switch does."""

    grid: np.ndarray  # (2, tag) a recorded value, and the resolution; 0 for none
    levels: np.ndarray  # (tag, MOST_LEVELS) the only values of a switch; NaN where unused
    bounds: np.ndarray  # (2, tag)
    stops: np.ndarray  # (2, tag) whether it stays at that bound when driven there, as a valve does
    moves: np.ndarray  # (tag, MOVES) NaN where unused
    roams: np.ndarray  # (tag,) whether it ever makes another move
    resting: np.ndarray  # the tags that rest
    order: np.ndarray  # (tag,) in which a row is written: causes first
    hidden: np.ndarray  # the inputs whose settings are not logged; those follow the plant's tags, as further ones

    def logged(self) -> "Habits":
        """Return the habits of the plant's own tags."""
        count = len(self.order) - len(self.hidden)
        by_tag = {name: getattr(self, name)[:count] for name in ("levels", "moves", "roams")}
        by_tag |= {name: getattr(self, name)[:, :count] for name in ("grid", "bounds", "stops")}
        lists = {name: getattr(self, name)[getattr(self, name) < count] for name in ("resting", "order")}
        return Habits(**by_tag, **lists, hidden=self.hidden[:0])

    def mirrors(self) -> np.ndarray:
        """Return each mode's opposite (resting tag, mode): the same ramp the other way, or else the mode itself."""
        moves = np.where(np.isnan(self.levels[:, :1]), self.moves, np.nan)[self.resting]
        opposite = np.isclose(moves[:, :, None], -moves[:, None], rtol=1e-3, atol=0)
        return np.c_[np.where(opposite.any(2), opposite.argmax(2), np.arange(MOVES)), np.full(len(moves), FREE)]

    def modes(self, changes: np.ndarray) -> np.ndarray:
        """Return which habitual move each of the `changes` (row, tag) is, or FREE."""
        same = np.abs(changes[..., None] - self.moves) <= _tolerance(self.grid[1], *self.bounds)[:, None]
        return np.where(same.any(2), same.argmax(2), FREE)

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """Return values (row, tag) as the plant would log them."""
        anchor, step = self.grid
        values = np.where(step > 0, anchor + step * np.round((values - anchor) / np.where(step > 0, step, 1)), values)
        units = 10.0 ** (9 - np.floor(np.log10(np.abs(self.bounds).max(0).clip(min=1e-12))))
        return np.round(values * units) / units + 0.0

    def unrounded(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return values (row, tag) that would be logged as those given. A resting tag keeps its hidden part."""
        hidden = rng.uniform(-0.499, 0.499, values.shape) * self.grid[1] * np.isnan(self.levels[:, 0])
        hidden[:, self.resting] = _held(hidden[:, self.resting], values[:, self.resting])
        return values + hidden * ~((values <= self.bounds[0]) | (values >= self.bounds[1]))

    def logged_with(self, changed: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Let a tag that is sampled and held, as an analyser is, show a change (row, tag) only with its next sample."""
        sampled = self.resting[self.roams[self.resting] & ~self.stops[:, self.resting].any(0)]
        changed[:, sampled] = _held(changed[:, sampled], values[:, sampled])
        return changed


def before_rounding(variance: np.ndarray, resolution: np.ndarray) -> np.ndarray:
    """Return the factor by which to shrink recorded noise: it holds a rounding, and generated noise gets another."""
    return np.sqrt(np.maximum(1 - resolution**2 / 12 / (variance + 1e-300), 0.1))


def _held(table: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the table (row, tag) with each entry held for as long as that of `values` stands still."""
    moved = np.diff(values, axis=0, prepend=np.nan) != 0
    return np.take_along_axis(table, np.maximum.accumulate(moved * np.arange(len(values))[:, None]), 0)


def find_habits(
    values: np.ndarray, changes: np.ndarray, columns: list[Column], given: np.ndarray, may_rest: np.ndarray
) -> Habits:
    """Learn from readings and `changes` (row, tag), NaN where unknown. `given` (tag,) marks the free inputs.

    All moves are free for a tag that `may_rest` (tag,) does not mark.
    """
    count, low, high = values.shape[1], np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    steps = np.array([_resolution(np.unique(column[np.isfinite(column)])) for column in values.T])
    levels, moves = np.full((count, MOST_LEVELS), np.nan), np.full((count, MOVES), np.nan)
    stops, roams = np.zeros((2, count), bool), np.ones(count, bool)
    for tag, tolerance in enumerate(_tolerance(steps, low, high)):
        column, change = (each[np.isfinite(each[:, tag]), tag] for each in (values, changes))
        visited, visits = np.unique(column[np.r_[True, np.diff(column) != 0]], return_counts=True)
        for end in (0, -1):
            stops[end, tag] = visits[end] > 1 and (column == visited[end]).mean() > 0.005
        if len(visited) <= MOST_LEVELS and (len(visited) <= 2 or np.median(visits) > 2):
            levels[tag, : len(visited)], stops[:, tag] = visited, True
        moved = change[np.abs(change) > tolerance]
        still, nudged = len(change) - len(moved), (np.abs(moved) < 1.5 * steps[tag]).sum()
        if not may_rest[tag] or (still < 0.02 * len(change) + 2 * nudged and np.isnan(levels[tag, 0])):
            continue
        habitual = _habitual(moved, tolerance)
        moves[tag, : 1 + len(habitual)] = [0, *habitual]
        roams[tag] = (np.abs(moved[:, None] - np.array(habitual)) > tolerance).all(1).any()

    rests, inputs = np.isfinite(moves[:, 0]), np.array([each.held for each in columns])
    margin = np.select([rests, given], MARGINS[:2], MARGINS[2]) * (high - low) * ~stops
    floor, ceiling = np.transpose([each.limits for each in columns])
    floor = np.where(low >= 0, np.maximum(floor, low / 2), floor)  # a flow that was never negative stays so
    bounds = np.array(
        [np.maximum(low - margin[0], floor).clip(max=low), np.minimum(high + margin[1], ceiling).clip(high)]
    )
    # A few dozen moves that cover most of a declared range will come to cover all of it.
    declared = np.transpose([each.range or (np.nan, np.nan) for each in columns])
    covers = rests & given & np.isnan(levels[:, 0]) & (high - low > 0.7 * (declared[1] - declared[0])) & ~stops
    bounds = np.where(covers, [np.minimum(declared[0], low), np.maximum(declared[1], high)], bounds)
    # An on/off switch needs nothing from its own row, and the flow that it starts may be logged in that same row.
    order = np.lexsort([~rests, ~given, inputs & ~given, np.isfinite(levels).sum(1) != 2])
    return Habits(np.array([low, steps]), levels, bounds, stops, moves, roams, np.flatnonzero(rests), order, order[:0])


def _tolerance(steps: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the difference (tag,) within which two changes are the same."""
    return np.maximum(steps / 4, 1e-6 * (high - low))


def _habitual(moved: np.ndarray, tolerance: float) -> list[float]:
    """Return the commonest exact changes, such as a ramp's rate."""
    ordered = np.sort(moved)
    groups = sorted(np.split(ordered, 1 + np.flatnonzero(np.diff(ordered) > tolerance)), key=len, reverse=True)
    often = [each for each in groups[: MOVES - 1] if len(each) >= max(3, 0.05 * len(moved))]
    return [float(np.median(each)) for each in often if np.ptp(each) <= 2 * tolerance]


def _resolution(distinct: np.ndarray) -> float:
    """Return the spacing of a grid that holds the sorted values: that of their decimals or of a converter, or 0."""
    if len(distinct) < 2:
        return 0.0
    gaps, error = np.diff(distinct), SINGLE * np.abs(distinct).max()
    unit = 10.0 ** np.ceil(np.log10(gaps.min()))
    while unit > 8 * error:
        if np.abs(gaps - unit * (counts := np.round(gaps / unit))).max() <= error:
            return unit * np.gcd.reduce(counts.astype(np.int64))
        unit /= 10
    counts = np.round(gaps / gaps[gaps < 1.5 * gaps.min()].mean())
    step = gaps.sum() / counts.sum()
    return float(step) if step > 8 * error and np.quantile(np.abs(gaps / step - counts), 0.95) < 0.05 else 0.0
