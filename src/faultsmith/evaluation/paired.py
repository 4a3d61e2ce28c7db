"""Compare any two models on shared, repeated k-fold splits."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from faultsmith.errors import InputError


def repeated_folds(count: int, folds: int, seeds: Iterable[int]) -> np.ndarray:
    """Mark the test cases (repeat, fold, case) of scikit-learn's shuffled KFold under each seed."""
    from sklearn.model_selection import KFold  # slow to load, as scipy.stats is, and predict needs neither

    if not 2 <= folds <= count:
        raise InputError(f"{count} cases cannot be split into {folds} folds")
    cases = np.arange(count)
    splitters = [KFold(folds, shuffle=True, random_state=seed) for seed in seeds]
    return np.array([[np.isin(cases, test) for _, test in splitter.split(cases)] for splitter in splitters])


def compare(first: ArrayLike, second: ArrayLike, test_to_train: float | None = None) -> dict[str, float]:
    """Test first - second, two models' scores (repeat, fold) on the same splits. All p-values are two-sided.

    `p` and Cohen's `d` take the repeats' means as independent, or the folds if there is one repeat. They are not, as
    they reuse the cases, and `p_corrected` allows for that (Nadeau and Bengio, 2003). `test_to_train` is the ratio
    of a split's sizes, by default that of k-fold.
    """
    from scipy import stats

    first, second = np.atleast_2d(first), np.atleast_2d(second)
    if first.shape != second.shape or first.ndim != 2 or first.shape[1] < 2:
        raise InputError(
            f"both scores must be (repeat, fold) with 2 folds or more, not {first.shape} and {second.shape}"
        )
    gaps = first - second
    if not np.isfinite(gaps).all():
        raise InputError("a score is not a finite number")
    if not gaps.any():
        return {"difference": 0.0, "d": 0.0, "p": 1.0, "p_corrected": 1.0}
    units = gaps.mean(1) if len(gaps) > 1 else gaps[0]
    effect = gaps.mean() / max(units.std(ddof=1), 1e-12 * np.abs(gaps).max())
    variance = gaps.var(ddof=1) * (1 / gaps.size + (test_to_train or 1 / (gaps.shape[1] - 1)))
    return {
        "difference": float(gaps.mean()),
        "d": float(effect),
        "p": float(2 * stats.t.sf(abs(effect) * len(units) ** 0.5, len(units) - 1)),
        "p_corrected": float(2 * stats.t.sf(abs(gaps.mean()) / max(variance**0.5, 1e-300), gaps.size - 1)),
    }
