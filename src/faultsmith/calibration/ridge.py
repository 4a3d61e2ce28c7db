"""Ridge regressions on a time series, chosen by their error on stretches that are held out."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from faultsmith.records.steps import folds

PENALTIES = 10.0 ** np.arange(-4, 3.5, 0.5)  # for each step
LEAST_GAIN = 0.04  # in the logarithm of the held-out error, for which more terms are taken
ALIKE = 0.003  # of the same, within which penalties do equally well
FOLDS = 4
SLOW = 30  # steps


def fit_ridge(
    terms: np.ndarray,
    targets: np.ndarray,
    sets: list[np.ndarray],
    trust: np.ndarray | None = None,
    slow: float = 0,
    least: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights (term, target) and held-out predictions (step, target). The first term is 1.

    Each target picks a penalty, and one of the `sets` of prior sizes (term,), which begin with the simplest.
    NaN targets are left out, and `trust` (step,) weighs the rest. Errors that last for SLOW steps count `slow` times
    more, since alarms rest on them.
    """
    known = np.isfinite(targets)
    weights, held_out = np.zeros((terms.shape[1], targets.shape[1])), np.zeros(targets.shape)
    groups: dict[bytes, list[int]] = {}
    common = known.mean(1) >= 0.5
    patterns = np.where(known[common].mean(0) > 0.9, common[:, None], known)
    for index, pattern in enumerate(patterns.T):  # tags that are read alike share their work
        groups.setdefault(pattern.tobytes(), []).append(index)
    for group in groups.values():
        share = patterns[:, group[0]] * (1.0 if trust is None else trust)
        wanted = np.where(known[:, group], targets[:, group], np.nanmean(targets[:, group], axis=0))
        best = np.full(len(group), np.inf)
        for sizes in sets:
            used = np.flatnonzero(sizes)
            path = _Path(terms[:, used] * sizes[used], wanted, share, slow)
            costs = np.log([path.error(penalty) + 1e-300 for penalty in least + PENALTIES])
            # Of penalties that do about as well, the strongest extrapolates best.
            penalties = least + PENALTIES[-1 - (costs <= costs.min(0) + ALIKE)[::-1].argmax(0)]
            better = costs.min(0) < best - LEAST_GAIN
            best, taken = np.where(better, costs.min(0), best), np.array(group)[better]
            offset, slopes = path.fit(penalties, -1)
            held_out[:, taken], weights[:, taken] = path.held_out(penalties)[:, better], 0
            weights[0, taken], weights[np.ix_(used, taken)] = offset[better], (slopes * sizes[used, None])[:, better]
    return weights, held_out


class _Path:
    """Fits at any penalty, without each fold and lastly on all steps, from one decomposition each."""

    def __init__(self, design: np.ndarray, targets: np.ndarray, share: np.ndarray, slow: float) -> None:
        self.design, self.size, count = design, design.shape[1], FOLDS
        self.owners = folds(len(design), count, 1)
        table = np.c_[design, targets]
        table -= share @ table / share.sum()
        masks = [share * (self.owners == fold) for fold in range(count)]
        self.means = [np.average(np.c_[design, targets], 0, share - mask + 1e-300) for mask in (*masks, 0)]
        if slow:
            lasting = uniform_filter1d(table * share[:, None], SLOW, axis=0)
            table += slow * lasting / uniform_filter1d(share, SLOW).clip(min=1e-9)[:, None]
            table /= 1 + slow
        table *= np.sqrt(share / share.sum())[:, None]
        self.sums = [rows.T @ rows for rows in (table[self.owners == fold] for fold in range(count))]
        total, self.spectra = np.sum(self.sums, axis=0), []
        for part in (*self.sums, 0):
            values, vectors = np.linalg.eigh((rest := total - part)[: self.size, : self.size])
            self.spectra.append((values[:, None], vectors, vectors.T @ rest[: self.size, self.size :]))

    def fit(self, penalty: float | np.ndarray, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the offsets (target,) and slopes (term, target)."""
        values, vectors, pull = self.spectra[fold]
        slopes = vectors @ (pull / (values + penalty))
        return self.means[fold][self.size :] - self.means[fold][: self.size] @ slopes, slopes

    def error(self, penalty: float) -> np.ndarray:
        """Return the held-out mean square (target,)."""
        total, size = 0.0, self.size
        for fold, sums in enumerate(self.sums):
            slopes = self.fit(penalty, fold)[1]
            total += sums.diagonal()[size:] + (slopes * (sums[:size, :size] @ slopes - 2 * sums[:size, size:])).sum(0)
        return np.maximum(total, 0)

    def held_out(self, penalties: np.ndarray) -> np.ndarray:
        predicted = np.empty((len(self.design), len(penalties)))
        for fold in range(len(self.sums)):
            offset, slopes = self.fit(penalties, fold)
            predicted[self.owners == fold] = offset + self.design[self.owners == fold] @ slopes
        return predicted
