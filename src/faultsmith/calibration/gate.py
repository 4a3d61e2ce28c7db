"""Choose among fitted models by how they predict rows that they were not fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from faultsmith.calibration.fitting import Estimate, Fit
from faultsmith.calibration.following import groups

WORDING = {"given": "the given equations", "fitted": "the fitted equations", "hybrid": "the hybrid model"}
MODELS = tuple(WORDING)  # from the simplest
LEAST_GAIN = 0.005  # in the logarithm of the error, for which a less simple model is taken
LEAST_LOSS = 0.1  # in the same, by which a model must trail the mean to be dropped
RESOLUTION = 0.02  # of a sensor's spread: errors below this are all alike, and earn no correction
SHORT_HISTORY, REFIT_PASSES = 5000, 8  # readings
WILD = 10  # times what a sensor usually moves: an error that no good fit of the other sensors makes up for


@dataclass(frozen=True)
class Score:
    """A model's predictions of each fold, when it is fitted on the others."""

    free: np.ndarray  # (row, sensor) in a free run of each window
    errors: np.ndarray  # (window, sensor) their RMSE; inf where it fails, and NaN where there is no reading
    costs: np.ndarray  # (window,) minus the log-likelihood of a reading given all before it, on average

    def levels(self, scale: np.ndarray) -> np.ndarray:
        """Return the mean logarithm (window,) of the errors."""
        logs = np.log((self.errors / (RESOLUTION * scale)).clip(1, 1e12))
        return np.nansum(logs, 1) / np.isfinite(logs).sum(1).clip(min=1)

    def overall(self) -> np.ndarray:
        """Return the RMSE (sensor,) over the windows."""
        return np.sqrt(np.nansum(self.errors**2, 0) / (~np.isnan(self.errors)).sum(0).clip(min=1))

    def gain(self, other: "Score") -> float:
        """Return the mean logarithm of how many times less the overall errors are than another's."""
        return float(np.log(other.overall().clip(1e-99, 1e99) / self.overall().clip(1e-99, 1e99)).mean())


def cross_validate(fit: Fit) -> Score:
    """Refit without each fold, choosing the terms anew, and predict the fold.

    One Newton step does that for a long history. A correction on a short one is far from linear, and gets more.
    """
    readings, whole = fit.history.readings, fit.best()[0]
    free, costs = np.full(readings.shape, np.nan), np.full(len(readings), np.inf)
    edges = fit.block_windows[groups(len(fit.block_windows) - 1, len(fit.evidence.grams))]
    for fold, windows in enumerate(map(slice, edges[:-1], edges[1:])):
        unknowns = fit.allowed(fit.estimate.unknowns + fit.best(without_fold=fold)[0] - whole)
        rows = slice(*fit.windows[[windows.start, windows.stop]])
        if fit.estimate.unknowns[len(fit.equations.priors) : fit.count].any() and readings.size <= SHORT_HISTORY:
            other = fit.without(rows, unknowns)
            unknowns = other.estimate.unknowns if other.solve(REFIT_PASSES) else unknowns
        estimate = Estimate(unknowns, fit.watcher.estimate.noise)
        if evidence := fit.watcher.follow(estimate, windows=windows):
            free[rows], costs[rows] = fit.run_freely(estimate, evidence.states, windows), evidence.costs
    return _score(fit, free, costs)


def score_mean(fit: Fit) -> Score:
    """Score the mean of the readings as a model, with their variance as its noise."""
    readings, scale = fit.history.readings, fit.equations.sensor_scale
    mean = np.broadcast_to(np.nanmean(readings, 0), readings.shape)
    return _score(fit, mean, np.nansum(((readings - mean) / scale) ** 2 / 2 + np.log(scale), 1))


def _score(fit: Fit, free: np.ndarray, costs: np.ndarray) -> Score:
    readings, firsts = fit.history.readings, fit.windows[:-1]
    counted = np.isfinite(readings) & np.isfinite(fit.history.spans)[:, None]
    counted[firsts] = False  # a first row is not predicted
    counts = np.add.reduceat(counted, firsts, dtype=float)
    squares = np.add.reduceat(
        np.where(counted, np.nan_to_num((free - readings).clip(-1e99, 1e99) ** 2, nan=np.inf), 0), firsts
    )
    costs = np.add.reduceat(np.where(counted.any(1), costs, 0), firsts) / counts.sum(1).clip(min=1)
    return Score(free, np.sqrt(squares / np.where(counts > 0, counts, np.nan)), costs.clip(max=1e6))


def why_unfit(score: Score, mean: Score, fit: Fit, feedback: bool) -> str | None:
    """Return why a model must not be used, if there is a reason.

    Under `feedback`, the logged inputs answer disturbances that a free run lacks, so even the true plant's may stray.
    """
    sensors, scale = fit.equations.given.sensors, fit.equations.sensor_scale
    if (score.costs >= 1e6).any():
        return "the equations cannot be solved along part of the record"
    if feedback:
        return "it predicts the next reading worse than the mean does" if _lead(mean.costs, score.costs) > 0 else None
    if np.isinf(score.errors).any():
        return f"its free run diverges in {np.isinf(score.errors).any(1).sum()} of {len(score.errors)} windows"
    errors, usual = score.overall(), np.maximum(mean.overall(), [np.ptp(each.range) / 20 for each in sensors])
    worst = int((errors / np.maximum(usual, scale)).argmax())
    if (
        errors[worst] > WILD * max(usual[worst], scale[worst])
        or _lead(mean.levels(scale), score.levels(scale)) > LEAST_LOSS
    ):
        name, unit = sensors[worst].name, sensors[worst].unit
        figures = (f"{each.overall()[worst]:.3g} {unit}".strip() for each in (score, mean))
        return "its free runs lose to the mean of the readings: {} is off by {}, against {}".format(name, *figures)
    return None


def choose(scores: Mapping[str, Score], scale: np.ndarray, feedback: bool) -> tuple[str, dict[str, str]]:
    """Take a less simple model only if it is better by more than chance. Return it, and why not each other one."""
    chosen, *others = scores
    reasons = {}
    for name in others:
        new, old = scores[name], scores[chosen]
        surer, gains = _lead(new.costs, old.costs) > LEAST_GAIN, (new.levels(scale), old.levels(scale))
        closer = _lead(*gains, errors=1) > LEAST_GAIN and new.gain(old) > 0
        if feedback:
            better = surer
        elif name == "fitted":  # a drift blurs free runs, but not the likelihood
            clearer = new.gain(old) > 4 * LEAST_GAIN or (surer and _lead(*gains[::-1]) <= 0)
            better = closer or (clearer and bool((gains[1] > 0).any()))
        else:
            better = closer and (surer or _lead(*gains) > 0 or new.gain(old) > LEAST_LOSS)
        if better:
            reasons[chosen], chosen = f"held-out rows are predicted better by {WORDING[name]}", name
        else:
            reasons[name] = f"held-out rows are predicted no better than by {WORDING[chosen]}, beyond chance"
    return chosen, reasons


def _lead(first: np.ndarray, second: np.ndarray, errors: float = 2) -> float:
    """Return by how much `first` (window,) is below `second`, less some standard errors."""
    gains = second - first
    return float(gains.mean() - errors * gains.std() / np.sqrt(max(len(gains) - 1, 1)))
