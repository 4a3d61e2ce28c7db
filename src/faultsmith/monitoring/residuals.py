"""What each sensor should read, and how far it is from that in units of its usual error.

The expectation is an observer's where there are equations, plus a regression on earlier readings for what that misses.
No reading of the same step enters the regression: a controller's output would give its sensor's reading away.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faultsmith.plants.plant import Plant
from faultsmith.records.steps import Steps
from faultsmith.solving.compiled import Machine
from faultsmith.solving.layers import accumulate
from faultsmith.solving.native import kernel
from faultsmith.solving.observer import Noise, Observer

WARM_UP = 3  # steps after a start, which give no residual
SMOOTHING = 8  # steps, of the smoothed readings among the terms
HALF_BLIND = 0.6  # what residuals count for during a long absence, which no level was set for
MOST_DOUBT = 2.0  # on the errors' sd, far from the healthy operating points; with more, a fault could hide there
GROUPS = 4  # of terms with one for each tag: its level, its last two changes, and its distance from its smoothed self


class Regression(NamedTuple):
    """Terms are: 1, GROUPS x tags, the curves, and each tag's activity."""

    watched: np.ndarray  # (residual,) the tags that are predicted
    middle: np.ndarray  # (tag,)
    reach: np.ndarray  # (tag,) a level's unit
    pace: np.ndarray  # (tag,) a change's unit
    bounds: np.ndarray  # (2, tag) past which the terms level off
    persistence: np.ndarray  # (residual,) with no observer, the share of the last level that is expected again
    curves: np.ndarray  # (1 + tag, curve) random directions, along which the levels are bent
    weights: np.ndarray  # (term, 2 x residual) for the expectation, and for the logarithm of the error's sd
    widths: np.ndarray  # (2, residual) bounds on that logarithm
    familiar: np.ndarray  # (tag, direction) maps smoothed levels into the unit ball that holds the usual ones
    longest_span: float  # after a longer one, what was learned of one step does not hold


class Whitening(NamedTuple):
    """How errors become independent residuals, and what is left of those when a tag is missing."""

    usual_variance: np.ndarray  # (residual,) an observer's, past which it admits to knowing less
    matrix: np.ndarray  # (residual, residual), symmetric, so that each result still belongs to its tag
    usual_gap: np.ndarray  # (tag,) steps without a reading that are no news
    blind: np.ndarray  # (tag, direction, residual) what a longer absence disturbs; unused directions are 0


class Residuals(NamedTuple):
    expected: np.ndarray  # (step, residual) in the tags' units
    sd: np.ndarray  # (step, residual) of a reading about that
    whitened: np.ndarray  # (step, residual) 0 where nothing is known
    missing: np.ndarray  # (step, tag) whether it has been absent for longer than usual
    levels: np.ndarray  # (step, tag) the readings with their gaps filled, in units of `reach`
    distance: np.ndarray  # (step,) of the operating point from the healthy ones, most of which lie within 1


@dataclass(frozen=True)
class Usual:
    """All that turns steps into residuals. With equations, it holds the fitted plant and its observer's noise."""

    regression: Regression
    whitening: Whitening
    plant: Plant | None
    noise: Noise | None

    @cached_property
    def machine(self) -> Machine:
        assert self.plant
        return Machine(self.plant)

    def stream(self) -> "ResidualStream":
        """Return a stream at the start of a run."""
        return ResidualStream(
            self.regression, self.whitening, Observer(self.machine, self.noise) if self.noise else None
        )


class Prediction(NamedTuple):
    expected: np.ndarray  # (step, residual)
    sd: np.ndarray
    levels: np.ndarray  # (step, tag)
    distance: np.ndarray  # (step,)
    terms: np.ndarray  # (step, term), if they were asked for


class Predictor:
    """The regression's memory of one run."""

    def __init__(self, regression: Regression) -> None:
        self.regression, self._memory = regression, np.zeros((6, len(regression.middle)))

    def update(self, steps: Steps, base: np.ndarray | None, keep_terms: bool = False) -> Prediction:
        """Take the next steps. `base` (step, residual) is the observer's expectation, if there is one."""
        expected, sd = np.empty((2, len(steps), len(self.regression.watched)))
        terms = np.empty((len(steps) * keep_terms, len(self.regression.weights)))
        found = Prediction(expected, sd, np.empty(steps.values.shape), np.empty(len(steps)), terms)
        given = np.empty((0, 0)) if base is None else np.ascontiguousarray(base)
        _predict(self.regression, self._memory, np.ascontiguousarray(steps.values), steps.spans, given, *found)
        return found


class ResidualStream:
    """Turns one run's steps into residuals, a few or many at a time."""

    def __init__(self, regression: Regression, whitening: Whitening, observer: Observer | None) -> None:
        self.whitening, self.observer, self.predictor = whitening, observer, Predictor(regression)
        self._held = np.zeros((2, len(regression.watched)))
        self._absent = np.zeros((2, len(regression.middle)), np.int64)

    def update(self, steps: Steps) -> Residuals:
        """Take the next steps."""
        found = self.observer.update(steps.values, steps.spans) if self.observer else None
        prediction = self.predictor.update(steps, found.expected if found else None)
        sd = widened(prediction.sd, found.variance, self.whitening) if found else prediction.sd
        return self.whiten(steps, prediction._replace(sd=sd))

    def whiten(self, steps: Steps, prediction: Prediction) -> Residuals:
        """Finish the residuals, from a prediction that may have been made elsewhere."""
        (expected, sd, levels, distance, _), watched = prediction, self.predictor.regression.watched
        whitened, missing = np.zeros(sd.shape), np.zeros(steps.values.shape, bool)
        values = np.ascontiguousarray(steps.values)
        errors = hold((values[:, watched] - expected) / sd, self.whitening.usual_gap[watched], self._held)
        _whiten(self.whitening, self._absent, values, errors, whitened, missing)
        return Residuals(expected, sd, whitened, missing, levels, distance)


def hold(errors: np.ndarray, gaps: np.ndarray, memory: np.ndarray | None = None) -> np.ndarray:
    """Let a slow tag's error (step, residual) stand until its next reading is overdue, after `gaps` (residual,)."""
    errors = np.ascontiguousarray(errors)
    _hold(errors, gaps, np.zeros((2, len(gaps))) if memory is None else memory)
    return errors


@kernel
def _hold(errors: np.ndarray, gaps: np.ndarray, memory: np.ndarray) -> None:
    for step in range(len(errors)):
        for index in range(len(gaps)):
            if np.isfinite(errors[step, index]):
                memory[0, index], memory[1, index] = errors[step, index], gaps[index]
            elif memory[1, index] > 0:
                errors[step, index], memory[1, index] = memory[0, index], memory[1, index] - 1


def widened(sd: np.ndarray, variance: np.ndarray, whitening: Whitening) -> np.ndarray:
    """Allow for an observer that is less sure than it is on healthy data, as after a gap."""
    return sd * np.sqrt(np.fmax(variance / whitening.usual_variance, 1))


@kernel
def _predict(
    model: Regression,
    memory: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray,
    base: np.ndarray,
    expected: np.ndarray,
    sd: np.ndarray,
    levels: np.ndarray,
    distances: np.ndarray,
    kept: np.ndarray,
) -> None:
    """`memory` (6, tag) holds the last three levels, the smoothed one, and the steps since the start and to wait."""
    tags, count, curves = values.shape[1], len(model.watched), model.curves.shape[1]
    terms, outputs = np.ones(len(model.weights)), np.empty(2 * count)
    place = np.empty(model.familiar.shape[1])
    bent = terms[1 + GROUPS * tags : 1 + GROUPS * tags + curves]
    for step in range(len(spans)):
        if not np.isfinite(spans[step]):
            memory[4, 0], memory[5, 0] = 0, WARM_UP
        elif spans[step] > model.longest_span:
            memory[5, 0] = max(memory[5, 0], 1 if len(base) else WARM_UP)
        for tag in range(tags):
            unit = model.reach[tag] / model.pace[tag]
            change = (memory[0, tag] - memory[1, tag]) * unit
            away = (memory[0, tag] - memory[3, tag]) * unit
            terms[1 + tag] = min(max(memory[0, tag], model.bounds[0, tag]), model.bounds[1, tag])
            terms[1 + tags + tag] = change
            terms[1 + 2 * tags + tag] = (memory[1, tag] - memory[2, tag]) * unit
            terms[1 + 3 * tags + tag] = away
            terms[len(terms) - tags + tag] = np.sqrt(np.sqrt(change**2 + away**2 / SMOOTHING))
        bent[:] = 0.0
        accumulate(terms, model.curves, bent)
        for curve in range(curves):
            bent[curve] /= np.sqrt(1 + bent[curve] ** 2)
        if len(kept):
            kept[step] = terms
        outputs[:], place[:] = 0.0, 0.0
        accumulate(memory[3], model.familiar, place)
        distance = 0.0
        for index in range(len(place)):
            distance += place[index] ** 2
        distances[step] = np.sqrt(distance)
        accumulate(terms, model.weights, outputs)

        for tag in range(tags):
            level = (values[step, tag] - model.middle[tag]) / model.reach[tag]
            levels[step, tag] = level if np.isfinite(level) else memory[0, tag]
        for index in range(count):
            tag = model.watched[index]
            again = model.middle[tag] + model.reach[tag] * model.persistence[index] * memory[0, tag]
            value = outputs[index] + (base[step, index] if len(base) else again)
            expected[step, index] = value if memory[5, 0] <= 0 else np.nan
            width = min(max(outputs[count + index], model.widths[0, index]), model.widths[1, index])
            sd[step, index] = np.exp(width) * min(max(distances[step], 1.0), MOST_DOUBT)
            if np.isnan(values[step, tag]) and np.isfinite(expected[step, index]):
                guess = (value - model.middle[tag]) / model.reach[tag]
                levels[step, tag] = min(max(guess, -10.0), 10.0)
        for tag in range(tags):
            level = levels[step, tag]
            if memory[4, 0] == 0:
                memory[:4, tag] = level
            memory[2, tag], memory[1, tag], memory[0, tag] = memory[1, tag], memory[0, tag], level
            memory[3, tag] += (level - memory[3, tag]) / SMOOTHING
        memory[4, 0] += 1
        memory[5, 0] -= 1


@kernel
def _whiten(
    model: Whitening,
    absent: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    whitened: np.ndarray,
    missing: np.ndarray,
) -> None:
    """Project out whatever a missing reading could have changed. `absent` (2, tag) counts steps lost, and to wait."""
    count = errors.shape[1]
    filled, basis = np.empty(count), np.empty((count + 1, count))
    for step in range(len(values)):
        known = 0
        for index in range(count):
            filled[index] = errors[step, index] if np.isfinite(errors[step, index]) else 0.0
            known += np.isfinite(errors[step, index])
        accumulate(filled, model.matrix, whitened[step])
        rank, trust = 0, 1.0
        for index in range(count if 0 < known < count else 0):
            if not np.isfinite(errors[step, index]):
                rank = _remove(model.matrix[index], basis, rank, whitened[step])
        for tag in range(values.shape[1]):
            absent[0, tag] = absent[0, tag] + 1 if np.isnan(values[step, tag]) else 0
            missing[step, tag] = absent[0, tag] > model.usual_gap[tag]
            # The regression remembers a gap for a while after it has closed.
            wait = min(absent[0, tag] + WARM_UP, 3 * SMOOTHING) if missing[step, tag] else absent[1, tag] - 1
            absent[1, tag] = max(wait, 0)
            for direction in range(model.blind.shape[1] if absent[1, tag] else 0):
                rank = _remove(model.blind[tag, direction], basis, rank, whitened[step])
            if absent[1, tag] > SMOOTHING + WARM_UP:
                trust = HALF_BLIND
        for index in range(count):
            whitened[step, index] *= trust


@kernel
def _remove(direction: np.ndarray, basis: np.ndarray, rank: int, vector: np.ndarray) -> int:
    """Add `direction` to the orthonormal `basis`, take it out of `vector`, and return the new rank."""
    new = basis[rank]
    new[:] = direction
    for earlier in range(rank):
        new -= (basis[earlier] * new).sum() * basis[earlier]
    length = np.sqrt((new * new).sum())
    if rank == len(vector) or not length > 1e-6 * np.sqrt((direction * direction).sum()):
        return rank
    new /= length
    vector -= (new * vector).sum() * new
    return rank + 1
