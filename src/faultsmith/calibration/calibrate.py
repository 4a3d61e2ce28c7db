"""Calibrate a plant on its history: fit three models, and let cross-validation decide how much of that to use."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from faultsmith.calibration.constants import describe_constant
from faultsmith.calibration.ensemble import Ensemble, describe_uncertainty, draw_box, trial_runs
from faultsmith.calibration.equations import Equations, window_length
from faultsmith.calibration.fitting import Fit
from faultsmith.calibration.gate import (
    MODELS,
    RESOLUTION,
    WORDING,
    Score,
    choose,
    cross_validate,
    score_mean,
    why_unfit,
)
from faultsmith.calibration.history import SHORTEST_WINDOW, History
from faultsmith.calibration.residuals import autocorrelations, fed_back
from faultsmith.calibration.terms import without_equation
from faultsmith.errors import InputError, NumericalError
from faultsmith.plants.plant import Plant
from faultsmith.plants.priors import read_priors
from faultsmith.progress import progress

PASSES, LAST_PASSES = 40, 2  # at most: over a part of a long history, and then over all of it
SEARCH_ROWS, SEARCH_CELLS = 20_000, 150_000  # of that part: rows, and rows x states
MOST_DRIFTS = 8
DRIFT_EVIDENCE, SIGN_EVIDENCE, CORRECTION_EVIDENCE = 3.0, 8.0, 8.0  # in log-likelihood
TRIAL_RUNS = 256
FREE_RUN_GAIN = 0.05  # in the logarithm of the error
UNFORESEEN = 0.85  # of a sensor's spread: with such errors there is no free run to improve on
Z90 = 1.645
STAGES = 7  # at most, for the progress bar
Solve = Callable[..., bool]  # takes a fit, and perhaps a lower limit on its passes


@dataclass(frozen=True)
class Calibration:
    """The models by name, the chosen one, and why each other one was not."""

    history: History
    fits: dict[str, Fit]
    plants: dict[str, Plant]
    scores: dict[str, Score]  # with that of the "mean"
    chosen: str
    reasons: dict[str, str]  # the chosen one has one only if it was forced, and is unfit
    fed_back: list[str]  # the inputs that answer the readings

    @property
    def plant(self) -> Plant:
        """The calibrated plant."""
        return self.plants[self.chosen]

    @property
    def flexible(self) -> Fit:
        """The fit that follows the readings best, which is the one to estimate the true states and the noise."""
        return _likeliest(self.fits)

    def metrics(self) -> dict[str, float]:
        """Return flat figures: the choice, the noise, each model's held-out error, and the constants."""
        sensors = self.plant.sensors
        metrics = {f"chosen_{name}": float(name == self.chosen) for name in MODELS}
        metrics |= {f"noise_{each.name}": each.noise for each in sensors}
        for name, score in self.scores.items():
            errors = zip(sensors, score.overall().tolist(), strict=True)
            metrics |= {f"validation/{name}/rmse_{each.name}": error for each, error in errors if error < np.inf}
        fit = self.fits.get("hybrid" if self.chosen == "hybrid" else "fitted")
        return metrics | (_constants(fit) if fit else {})


def calibrate(
    given: Plant, history: History, wanted: str = "auto", passes: int = PASSES, windows: int | None = None
) -> Calibration:
    """Fit the models, each in at most `passes` passes a stage, on all windows or some. `wanted` may force a choice."""
    if windows:
        step = np.median(np.nan_to_num(history.spans, posinf=given.dt))
        history = history.thinned(int(windows * window_length(given) / step), window_length(given))
    _check(given, history, wanted)
    with progress("Calibrating", STAGES * passes) as advance:
        ticks = count(1)

        def solve(fit: Fit, most: int = passes) -> bool:
            return fit.solve(min(most, passes), lambda: advance(min(next(ticks), STAGES * passes)))

        part = history.thinned(min(SEARCH_ROWS, SEARCH_CELLS // len(given.states)), window_length(given))
        tried = _fit_models(given, part, wanted, solve)
        fits = {name: fit for name, fit in tried.items() if fit.cost < np.inf}
        inputs = fed_back(_likeliest(fits)) if fits else []
        scores = {name: cross_validate(fit) for name, fit in fits.items()}
        if not inputs:
            _try_free_runs(fits, scores, solve)
        if part is not history:
            fits = {name: fit for name, fit in fits.items() if _extend(fit, history, name == "given", solve)}
            scores = {name: cross_validate(fit) for name, fit in fits.items()}
    if not fits:
        raise NumericalError("the equations cannot be solved along most of the record; check their units and limits")

    best = _likeliest(fits)
    plants, mean = {name: _plant(fit, best, name) for name, fit in fits.items()}, score_mean(best)
    faults = {name: why_unfit(scores[name], mean, fit, bool(inputs)) for name, fit in fits.items()}
    faults |= dict.fromkeys(tried.keys() - fits, "the equations cannot be solved along the record")
    # A drift makes free runs so noisy that a needless correction can win them by luck.
    gained = fits["fitted"].watcher.cost - fits["hybrid"].watcher.cost if {"fitted", "hybrid"} <= set(fits) else np.inf
    if gained < CORRECTION_EVIDENCE and wanted == "auto" and not faults["fitted"]:
        faults["hybrid"] = "the data ask for no correction"
    written = plants.get("given")
    if unknown := _unknown_rates(given):
        faults["given"], written = f"{unknown[0]} has no equation", None
    while True:
        reasons = {name: fault for name, fault in faults.items() if fault}
        usable = {name: scores[name] for name in fits if name == wanted or name not in reasons}
        if not usable or wanted not in ("auto", *usable):
            lines = " ".join(f"{WORDING[name].capitalize()}: {reason}." for name, reason in reasons.items())
            raise NumericalError(f"No model is fit for use. {lines} data.calibration= can force a choice.")
        chosen, others = choose(usable, best.equations.sensor_scale, bool(inputs)) if wanted == "auto" else (wanted, {})
        if chosen in ("given", wanted) or not (fault := _why_unsolvable(plants[chosen], written)):
            return Calibration(history, fits, plants, scores | {"mean": mean}, chosen, others | reasons, inputs)
        faults[chosen] = fault


def _unknown_rates(given: Plant) -> list[str]:
    return [] if given.spec.get("correction") else [given.names[at] for at in without_equation(given)]


def _check(given: Plant, history: History, wanted: str) -> None:
    if np.isfinite(history.spans).sum() < 2 * SHORTEST_WINDOW:
        raise InputError(f"calibration needs more than {2 * SHORTEST_WINDOW} rows that follow one another")
    if (unread := np.isnan(history.readings).all(0)).any():
        raise InputError(f"{given.sensors[unread.argmax()].name} has no reading; give it measured: false")
    unknown = _unknown_rates(given)
    if hidden := [each.name for each in given.states if each.name in unknown and not each.measured]:
        raise InputError(f"the state {hidden[0]} has neither an equation nor a measurement")
    if unknown and wanted == "given":
        raise InputError(f"{unknown[0]} has no equation, so it must be learned; data.calibration cannot be given")


def _extend(fit: Fit, history: History, frozen: bool, solve: Solve) -> bool:
    """Take a fit from part of a history to all of it. Return whether it can be solved there."""
    for each in dict.fromkeys([fit.watcher, fit]):
        each.watch(history)
        if not solve(each, LAST_PASSES if each is fit and not frozen else 1):
            return False
    return True


def _likeliest(fits: dict[str, Fit]) -> Fit:
    return min((fit.watcher for fit in fits.values()), key=lambda fit: fit.cost)


def _fit_models(given: Plant, part: History, wanted: str, solve: Solve) -> dict[str, Fit]:
    """Return the fits, each started from the one before. One that cannot be solved has an infinite cost."""
    priors, plain, fits, start = read_priors(given.spec), given.replace(correction=None), {}, None
    if wanted != "given":
        fit = fits["fitted"] = Fit(equations := Equations(plain, priors, part), part)
        _find_delays(fit)
        if solve(fit):
            start = fits["fitted"] = _try_drifts(_try_other_signs(fit, solve), solve)
    nothing_more = not priors and len(without_equation(given)) == len(given.states)
    if wanted == "hybrid" or (wanted == "auto" and not nothing_more):
        states = start.evidence.states[:, : len(given.states)] if start else None
        corrected = Equations(plain, start.equations.priors if start else priors, part, states, corrected=True)
        fit = fits["hybrid"] = Fit(corrected, part)
        if start:
            fit.adopt(start)
        solve(fit)
    own = wanted == "given" or given.spec.get("correction")
    fit = Fit(Equations(given, priors, part) if own else equations, part, frozen=True)
    if start:
        fit.adopt(start, constants=False)
        fit.loosen(1)
    solve(fit, PASSES if wanted in ("auto", "given") else LAST_PASSES)  # otherwise it is only there to compare
    return {"given": fit} | fits


def _try_free_runs(fits: dict[str, Fit], scores: dict[str, Score], solve: Solve) -> None:
    """Without feedback, fit the free runs themselves, and keep that where it predicts held-out ones clearly better.

    The likelihood is the best guide to equations that are right. Of others it asks only for the next row.
    """
    for name in [name for name in fits if name != "given"]:
        fit, equations = fits[name], fits[name].equations
        errors = np.nanmedian(scores[name].errors, 0).clip(max=equations.sensor_scale)
        noise = np.sqrt(fit.estimate.noise[: len(errors)])
        # On readings with next to no noise, the likelihood would bend a weak constant to a flaw that nobody can see.
        fine = bool((scores[name].overall() < RESOLUTION * equations.sensor_scale).all())
        if (scores[name].overall() < (3 if fine else 1.2) * noise).all() or (fine and name == "hybrid"):
            continue
        if np.median(errors / equations.sensor_scale) > UNFORESEEN:
            continue
        other = fit.tightened(np.maximum(errors, noise), systematic=fine)
        if solve(other):
            score = cross_validate(other)
            if score.gain(scores[name]) > (-FREE_RUN_GAIN if fine else FREE_RUN_GAIN):
                fits[name], scores[name] = other, score


def _find_delays(fit: Fit) -> None:
    """Start each uncertain delay from the best of a scan, since a step in it sees only a row ahead."""

    def cost(unknowns: np.ndarray) -> float:
        evidence = fit.follow(replace(fit.estimate, unknowns=unknowns))
        return evidence.costs.sum() + unknowns @ unknowns / 2 if evidence else np.inf

    for at, (name, prior) in enumerate(fit.equations.priors.items()):
        if name in fit.equations.given.delays.values():
            trials = np.tile(fit.estimate.unknowns, (41, 1))
            low, high = np.clip(sorted(map(prior.shift, prior.bounds)), -3, 3)
            trials[:, at] = np.linspace(low, high, len(trials))
            fit.estimate = replace(fit.estimate, unknowns=min([fit.estimate.unknowns, *trials], key=cost))


def _try_other_signs(fit: Fit, solve: Solve) -> Fit:
    """Let constants that may be wholly wrong, and that the data press towards 0, pass through it if they insist."""
    equations = fit.equations
    values = equations.constants(fit.estimate.unknowns)
    pressed = {
        name: replace(prior, spread=prior.spread * abs(prior.given), relative=False)
        for name, prior in equations.priors.items()
        if name in equations.varying and prior.spread >= 1 and values[name] / prior.given < 0.5
    }
    if not pressed:
        return fit
    other = Fit(Equations(equations.given, equations.priors | pressed, fit.history), fit.history)
    other.adopt(fit)
    if not solve(other) or other.cost > fit.cost - SIGN_EVIDENCE:
        return fit
    found = other.equations.constants(other.estimate.unknowns)
    return other if any(found[name] * prior.given < 0 for name, prior in pressed.items()) else fit


def _try_drifts(fit: Fit, solve: Solve) -> Fit:
    """Let the balances drift where the data ask for it. Under feedback, a drift that is left out biases the fit."""
    equations, plant = fit.equations, fit.equations.given
    tried = np.arange(len(equations.leaders))
    if len(tried) > MOST_DRIFTS:
        memory = autocorrelations(fit).sum(0) * np.sqrt(np.isfinite(fit.history.readings).sum(0) / 20)
        by_name = dict(zip((each.name for each in plant.sensors), np.abs(memory), strict=True))
        governed = [each.name for at, each in enumerate(plant.states) if at not in without_equation(plant)]
        signs = np.array([by_name.get(name := plant.names[at], 0) * (name in governed) for at in equations.leaders])
        tried = np.argsort(-signs)[: min(MOST_DRIFTS, (signs > 3).sum())]
    if not len(tried):
        return fit
    other = fit.fork()
    other.add_drifts(tried)
    return other if solve(other) and other.cost < fit.cost - DRIFT_EVIDENCE else fit


def _plant(fit: Fit, best: Fit, name: str) -> Plant:
    """Return a fit as a plant, with the sensors' noise as the `best` fit found it."""
    equations, given, unknowns = fit.equations, fit.equations.given, fit.estimate.unknowns[: fit.count]
    spec, setting = given.spec, fit.setting(fit.estimate)
    changes: dict[str, dict[str, Any]] = {
        each.name: {"noise": float(sd)} for each, sd in zip(given.sensors, np.sqrt(best.estimate.noise), strict=False)
    }
    for each, values in zip(given.inputs, fit.history.drivers.T, strict=False):
        if each.range == (0, 1) and set(np.unique(values)) == {0, 1}:
            changes[each.name] = {"levels": [0, 1]}
    declared = slice(len(setting.drift_times) - len(given.disturbances), None)
    for drift, variance, time in zip(
        given.disturbances, setting.drift_noise[declared], setting.drift_times[declared], strict=True
    ):
        changes[drift.name] = {"spread": float(variance**0.5), "time": float(time)}
    groups = [key for key in ("states", "inputs", "outputs", "disturbances") if key in spec]
    return given.replace(
        **{key: {item: entry | changes.get(item, {}) for item, entry in spec[key].items()} for key in groups},
        constants=spec["constants"] | (equations.constants(unknowns) if name != "given" else {}),
        correction=equations.terms.correction(equations.weights(unknowns).tolist()),
        uncertainty=describe_uncertainty(fit),
        calibrated=name,
    )


def _why_unsolvable(plant: Plant, given: Plant | None) -> str | None:
    """Good on the data, a correction may still blow up beyond them. Try it wherever it will be used."""
    if not plant.spec["correction"]:
        return None
    rng, boxes = np.random.default_rng(0), plant.spec["regions"]["collocation"]
    trials = [
        (each, draw_box(plant, boxes[at % len(boxes)], rng))
        for at, each in enumerate(trial_runs(plant, TRIAL_RUNS, rng))
    ]
    for model in (plant, given) if given else (plant,):
        ensemble = Ensemble(model, strict=True)
        failed = [trial for trial in trials if np.isnan(ensemble.run(0, *trial).truth[-1]).any()]
        if model is given:  # what the equations as written cannot solve either is no fault of the correction
            failed = trials[len(failed) :]
        if not (trials := failed):
            return None
    return f"it blows up or passes a limit in {len(trials)} of {TRIAL_RUNS} trial runs within the declared ranges"


def _constants(fit: Fit) -> dict[str, float]:
    """Return each uncertain constant as given and as fitted, with its 90 % interval.

    With a correction, that allows for any linear term beside the chosen ones, since one could stand in for a constant.
    """
    equations, unknowns, odds = fit.equations, fit.estimate.unknowns, fit.log_odds.copy()
    linear = np.r_[[True] * len(equations.priors), equations.terms.factors[equations.terms.pairs[:, 1], 1] == 0]
    free = (unknowns != 0) | (odds == np.inf) | np.isin(np.arange(len(odds)), np.flatnonzero(linear))
    spreads = np.sqrt(fit.covariance(np.where(free, np.inf, -np.inf)).diagonal())
    figures: dict[str, float] = {}
    for (name, prior), shift, spread in zip(equations.priors.items(), unknowns, spreads, strict=False):
        value, size = prior.value(shift), max(abs(prior.value(shift)), 1e-12 * prior.spread)
        relative = prior.slope(shift) / size * np.sign(prior.slope(shift))
        figures |= describe_constant(name, prior.given, value, relative * spread, relative)
        low, high = sorted(prior.value(shift + Z90 * spread * np.array([-1, 1])).tolist())
        figures |= {f"constant/{name}/fitted_low": low, f"constant/{name}/fitted_high": high}
    return figures
