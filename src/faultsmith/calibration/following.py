"""Follow a history with the filter and the smoother, piece by piece, and sum up what it says of the unknowns."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from faultsmith.calibration.kalman import OUTLIER, Memory, Rows, Setting, Trace, backward, forward, run_freely
from faultsmith.calibration.tangent import Code, Columns, Room

FOLDS, BLOCKS = 5, 40  # groups of windows: for cross-validation, and for the scatter of the evidence
PIECE_CELLS, SHORTEST_PIECE = 2_000_000, 400  # of the trace that is held at once
SCREENING_ROWS = 25


@dataclass(frozen=True)
class Evidence:
    """One pass over some rows. With G and p summed, G x = p gives the best change x of the columns."""

    costs: np.ndarray  # (row,) minus the log-likelihood
    innovations: np.ndarray  # (row, sensor) in their standard deviations; NaN where nothing was predicted
    states: np.ndarray  # (row, state + drift) smoothed
    first_covariance: np.ndarray  # of the first of those
    grams: np.ndarray  # (fold, column, column)
    pulls: np.ndarray  # (block, column)
    noise: np.ndarray  # (2, sensor + handle + drift) squared gradients by each noise, and what was expected of them
    scores: np.ndarray  # (pair,) a rough z of the evidence for each weight, whether or not it is a column

    @property
    def outliers(self) -> np.ndarray:
        """Each sensor's share (sensor,) of readings that lay beyond what the noise allows."""
        return (self.innovations**2 > 0.999 * OUTLIER).sum(0) / np.isfinite(self.innovations).sum(0).clip(min=1)


def groups(count: int, most: int) -> np.ndarray:
    """Return the offsets (group + 1,) that part `count` things into at most `most` even groups."""
    return np.arange(min(count, most) + 1) * count // min(count, most)


def follow(
    code: Code, setting: Setting, columns: Columns, rows: Rows, blocks: np.ndarray, width: int, pairs: np.ndarray
) -> Evidence | None:
    """Follow the rows of `blocks` (block + 1,) with `width` columns. Return None if they cannot be solved."""
    states, sensors, handles = len(setting.scale), len(setting.leeway), len(code.handles)
    size, terms = states + len(setting.drift_noise), len(columns.terms) - rows.by_delay.shape[1]
    shapes = [(size,), (size, size), (size, size), (handles, size), (terms,), *[(sensors, size)] * 2]
    shapes += [(sensors,), (sensors,), (sensors, width), ()]
    memory = Memory(np.full(size, np.nan), np.zeros((size, size)), np.zeros((size, width)), setting.frame.copy())
    room, folds = Room.of(code, states + handles + width), groups(len(blocks) - 1, FOLDS)
    grams, pulls = np.zeros((len(folds) - 1, width, width)), np.zeros((len(blocks) - 1, width))
    noise, sums = np.zeros((2, sensors + handles + size - states)), np.zeros((2, len(pairs)))
    parts: list[tuple[np.ndarray, ...]] = []
    longest = max(PIECE_CELLS // sum(int(np.prod(shape)) for shape in shapes), SHORTEST_PIECE)
    for first, end in pairwise(_pieces(rows.spans, int(blocks[0]), int(blocks[-1]), longest)):
        trace = Trace(*(np.zeros((end - first, *shape)) for shape in shapes))
        if forward(code, setting, columns, rows, first, memory, room, trace) < 0:
            return None
        smoothed, by_handle = np.empty((end - first, size)), np.empty((end - first, handles))
        information = backward(setting, rows.spans[first:end], trace, smoothed, by_handle, noise)
        if not parts:
            first_covariance = trace.covariance[0] - trace.covariance[0] @ information @ trace.covariance[0]
        gaps = trace.gaps / np.sqrt(trace.variances.clip(min=1e-300))
        for block, (low, high) in enumerate(pairwise(blocks.clip(first, end) - first)):
            if high > low and width:
                design = trace.design[low:high].reshape(-1, width)
                grams[np.searchsorted(folds, block, "right") - 1] += design.T @ design
                pulls[block] += gaps[low:high].ravel() @ design
        if len(pairs):
            each = by_handle[:, pairs[:, 0]] * trace.terms[:, pairs[:, 1]]
            each = np.add.reduceat(each, np.arange(0, end - first, SCREENING_ROWS))
            sums += each.sum(0), (each**2).sum(0)
        gaps[(trace.variances == 0) | np.isinf(rows.spans[first:end, None])] = np.nan
        parts.append((trace.costs, gaps, smoothed))
    costs, innovations, smoothed = map(np.concatenate, zip(*parts, strict=True))
    smoothed[:, :states] = smoothed[:, :states].clip(*code.limits)
    if not np.isfinite(costs.sum() + grams.sum() + noise.sum()):
        return None
    scores = sums[0] / np.sqrt(sums[1].clip(min=1e-300))
    return Evidence(costs, innovations, smoothed, first_covariance, grams, pulls, noise, scores)


def free_runs(
    code: Code, setting: Setting, columns: Columns, rows: Rows, offsets: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Return the sensors (row, sensor) as the equations alone give them in each window; NaN where they fail."""
    calm = setting._replace(drift_handles=setting.drift_handles[:0])
    sensed, starts = np.full((offsets[-1] - offsets[0], len(setting.leeway)), np.nan), starts[:, : len(setting.scale)]
    run_freely(code, calm, columns, rows, offsets, np.ascontiguousarray(starts), Room.of(code), sensed)
    return sensed


def _pieces(spans: np.ndarray, first: int, end: int, longest: int) -> list[int]:
    """Cut between stretches where that is possible, since the smoother does not look past a cut."""
    cuts, breaks = [first], np.flatnonzero(np.isinf(spans))
    while (left := end - cuts[-1]) > longest:
        near = breaks[(breaks > cuts[-1]) & (breaks <= cuts[-1] + longest)]
        cuts.append(int(near[-1]) if len(near) else cuts[-1] + left // -(-left // longest))
    return [*cuts, end]
