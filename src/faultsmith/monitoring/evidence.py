"""Residuals summed over several time scales: the network's features, and a score for anything unusual."""

from typing import NamedTuple

import numpy as np

from faultsmith.solving.native import inner_kernel, kernel

RATIO, LONGEST = 3, 729  # between time scales, and the most steps in one
SHARE_OF_RECORD = 16  # the healthy record must hold this many of the longest scale, to show its spread
CAP = 5.0  # standard deviations, past which a step's residuals count by their logarithm
RECOVERED = 12.0  # log-likelihood ratio at which a fault is taken to be over
QUIET = 2.5  # the mean square of a residual that shows nothing, for a while


class Scales(NamedTuple):
    """Lengths are in steps."""

    means: np.ndarray  # (scale,) of the running means of the residuals
    squares: np.ndarray  # of the running means of their squares
    contexts: np.ndarray  # of the running means of the operating point
    context: np.ndarray  # the tags that give the operating point
    spread: np.ndarray  # (scale, residual) the sd of each running mean, and then the usual size of each square
    patience: int  # how long a fault may show nothing and still be there


class Evidence(NamedTuple):
    features: np.ndarray  # (step, feature) float32
    novelty: np.ndarray  # (step, statistic) for each scale, the logarithms of the mean square and of the largest
    leading: np.ndarray  # (step, residual) float32: each one's largest running mean, in its sd, with its sign


def time_scales(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the scales of the means and of the squares that so many healthy steps can support."""
    means = RATIO ** np.arange(int(np.log(min(max(steps / SHARE_OF_RECORD, 9), LONGEST)) / np.log(RATIO) + 1e-9) + 1.0)
    return means, np.unique([9.0, means[-1] if len(means) < 6 else means[-2]])


def fit_scales(whitened: np.ndarray, drift: float, context: np.ndarray, patience: int) -> Scales:
    """Measure the spreads on healthy residuals. None is taken to be less than that of white noise."""
    steps, count = whitened.shape
    means, squares = time_scales(steps)
    spread = np.ones((len(means) + len(squares), count))
    scales = Scales(means, squares, np.array([1.0, means[-2]]), context, spread, steps)
    sums = EvidenceStream(scales).running_means(whitened)
    spread[: len(means)] = np.maximum(
        np.sqrt(np.mean(sums[:, : len(means)] ** 2, axis=0)), (2 * means[:, None] - 1) ** -0.5
    )
    spread[: len(means)] = np.hypot(spread[: len(means)], drift)
    spread[len(means) :] = np.maximum(sums[:, len(means) :].std(0), squares[:, None] ** -0.5)
    return scales._replace(patience=patience)


class EvidenceStream:
    """The running means of one run."""

    def __init__(self, scales: Scales) -> None:
        self.scales, self._recovery = scales, np.zeros(3)
        self._sums = np.zeros(scales.spread.shape)
        self._sums[len(scales.means) :] = 1
        self._context = np.zeros((len(scales.contexts), len(scales.context)))

    @property
    def width(self) -> int:
        """The number of features."""
        return self._sums.size + self._context.size

    def running_means(self, whitened: np.ndarray) -> np.ndarray:
        """Return the means (step, scale, residual) as they are, in the residuals' units."""
        sums = np.empty((len(whitened), *self._sums.shape))
        _running_means(self.scales, self._sums, self._recovery, whitened, sums)
        return sums

    def update(self, whitened: np.ndarray, levels: np.ndarray, wanted: np.ndarray | None = None) -> Evidence:
        """Take residuals (step, residual) and levels (step, tag). Return the evidence at the steps `wanted`."""
        wanted = np.ones(len(whitened), bool) if wanted is None else wanted
        count = int(wanted.sum())
        found = Evidence(
            np.empty((count, self.width), np.float32),
            np.empty((count, 2 * len(self._sums))),
            np.empty((count, whitened.shape[1]), np.float32),
        )
        rows = np.ascontiguousarray(whitened, float), np.ascontiguousarray(levels, float)
        _gather(self.scales, self._sums, self._context, self._recovery, *rows, wanted, found)
        return found


@inner_kernel
def _add(scales: Scales, sums: np.ndarray, recovery: np.ndarray, whitened: np.ndarray, step: int) -> None:
    """Add a step to the running means. Forget them if they tell of a fault that the latest steps contradict.

    `recovery` holds Page's statistic for that, its length, and how many steps have been seen.
    """
    count, means, largest = whitened.shape[1], len(scales.means), CAP
    for index in range(count):
        largest = max(largest, abs(whitened[step, index]))
    shrink = CAP * (1 + np.log(largest / CAP)) / largest if largest > CAP else 1.0
    against, loudest = 0.0, 0.0
    for index in range(count):
        value, sd = shrink * whitened[step, index], scales.spread[means - 1, index]
        lasting = np.sign(sums[means - 1, index]) * max(abs(sums[means - 1, index]) - 2 * sd, 0.0)
        against += lasting * (lasting / 2 - value) / (scales.spread[2, index] ** 2 * (2 * scales.means[2] - 1))
        for scale in range(means):
            sums[scale, index] += (value - sums[scale, index]) / scales.means[scale]
        for scale in range(len(scales.squares)):
            sums[means + scale, index] += (min(value**2, CAP**2) - sums[means + scale, index]) / scales.squares[scale]
        loudest = max(loudest, (sums[means, index] - 1) / scales.spread[means, index])
    recovery[0] = max(recovery[0] + against, 0.0)
    recovery[1] = recovery[1] + 1 if recovery[0] > 0 and loudest < 2 * QUIET else 0
    if recovery[0] > RECOVERED and recovery[1] >= scales.patience:
        sums[2:means], sums[means:], recovery[:2] = 0.0, 1.0, 0.0
    recovery[2] += 1


@kernel
def _running_means(
    scales: Scales, sums: np.ndarray, recovery: np.ndarray, whitened: np.ndarray, kept: np.ndarray
) -> None:
    for step in range(len(whitened)):
        _add(scales, sums, recovery, whitened, step)
        kept[step] = sums


@kernel
def _gather(
    scales: Scales,
    sums: np.ndarray,
    context: np.ndarray,
    recovery: np.ndarray,
    whitened: np.ndarray,
    levels: np.ndarray,
    wanted: np.ndarray,
    found: Evidence,
) -> None:
    count, means, row = whitened.shape[1], len(scales.means), 0
    for step in range(len(whitened)):
        for scale in range(len(context)):
            pace = 1 / min(scales.contexts[scale], recovery[2] + 1)
            for index in range(context.shape[1]):
                context[scale, index] += pace * (
                    min(max(levels[step, scales.context[index]], -5.0), 5.0) - context[scale, index]
                )
        _add(scales, sums, recovery, whitened, step)
        if not wanted[step]:
            continue
        found.leading[row] = 0
        for scale in range(len(sums)):
            total, largest = 0.0, 0.0
            for index in range(count):
                value = (sums[scale, index] - (scale >= means)) / scales.spread[scale, index]
                # Large faults keep their order, without swamping the network.
                found.features[row, scale * count + index] = value / np.sqrt(4 + abs(value))
                value = max(value, 0.0) if scale >= means else value
                total, largest = total + value**2, max(largest, value**2)
                if abs(value) > abs(found.leading[row, index]):
                    found.leading[row, index] = value
            found.novelty[row, 2 * scale], found.novelty[row, 2 * scale + 1] = np.sqrt(total / count), np.sqrt(largest)
        for scale in range(len(context)):
            for index in range(context.shape[1]):
                found.features[row, sums.size + scale * context.shape[1] + index] = context[scale, index]
        row += 1
