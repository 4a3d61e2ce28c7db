"""Find an operator's setting that is not logged, under an input that wobbles about it.

A week holds a few dozen moves. That is enough to count their habits, but too few for a network to find them in noise.
"""

import numpy as np
import pandas as pd

from faultsmith.solving.native import kernel

MOST_LEVELS, MOST_ROWS = 80, 10_000  # of the grid on which a setting is sought, and the rows that choose its rate
MOVE_COST = 12.0  # in the log-likelihood
LAGS = 6  # of the autoregressions that judge a setting


def wobble_of(values: np.ndarray) -> np.ndarray:
    """Return the readings (row, tag) less their running medians."""
    return values - pd.DataFrame(values).rolling(61, 1, center=True).median().to_numpy()


def find_setting(values: np.ndarray) -> np.ndarray | None:
    """Return the setting (row,) that holds and then ramps at one rate, if there is one that explains the readings."""
    left = wobble_of(values[:, None])[:, 0]
    if not 0 < (sd := 1.5 * np.median(np.abs(left))) < values.std() / 3:
        return None
    left = left.clip(-4 * sd, 4 * sd)
    kept = left[1:] @ left[:-1] / (left @ left)

    def fit(values: np.ndarray, rate: float) -> tuple[float, np.ndarray, float]:
        finest = max(sd / 2, np.ptp(values) / MOST_LEVELS)
        stride = max(round(rate / finest), 1)
        grid = np.arange(values.min(), values.max() + rate / stride, rate / stride)
        cost, path = _likeliest(values, grid, stride, kept, 2 * np.var(left[1:] - kept * left[:-1]))
        return cost, grid[path], rate

    part, slowest = values[:MOST_ROWS], max(sd / 3, np.ptp(values) / MOST_LEVELS / 1.5)
    rate = min((fit(part, each) for each in np.geomspace(slowest, np.ptp(values), 8)), key=lambda each: each[0])[2]
    rate = min((fit(part, rate * each) for each in (0.75, 0.87, 1, 1.15, 1.33)), key=lambda each: each[0])[2]
    setting = fit(values, rate)[1]
    moving = np.diff(setting) != 0
    moves = (moving[1:] & ~moving[:-1]).sum()
    gain = len(values) / 2 * np.log(_unexplained(values) / _unexplained(values - setting))
    return setting if moves > 2 and gain > MOVE_COST * moves else None


def _unexplained(values: np.ndarray) -> float:
    rows = np.lib.stride_tricks.sliding_window_view(values - values.mean(), LAGS + 1)
    return float(np.var(rows[:, -1] - rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]))


@kernel
def _likeliest(
    values: np.ndarray, grid: np.ndarray, stride: int, kept: float, scale: float
) -> tuple[float, np.ndarray]:
    """Viterbi's path over levels that are held (0), rising (1) or falling (2), under a first-order wobble."""
    levels, step = len(grid), grid[1] - grid[0]
    costs, came = np.zeros((3, levels)), np.zeros((len(values), 3, levels), np.int16)
    for row in range(1, len(values)):
        new, change = np.full((3, levels), np.inf), values[row] - kept * values[row - 1]
        for way in range(3):
            for level in range(levels):
                # A ramp goes on by a whole stride, or ends with any part of one.
                for move in range(-stride * (way != 1), 1 + stride * (way != 2)):
                    then = level + move
                    if then < 0 or then >= levels:
                        continue
                    goes = 0 if abs(move) < stride else 1 if move > 0 else 2
                    gap = change - (1 - kept) * grid[level] - move * step
                    cost = costs[way, level] + gap**2 / scale + MOVE_COST * (way == 0 and move != 0)
                    if cost < new[goes, then]:
                        new[goes, then], came[row, goes, then] = cost, way * levels + level
        costs = new
    path, state = np.empty(len(values), np.int64), costs.argmin()
    for row in range(len(values) - 1, -1, -1):
        path[row] = state % levels
        state = came[row, state // levels, state % levels]
    return costs.min(), path
