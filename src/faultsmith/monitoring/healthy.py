"""Learn what is usual from healthy steps, and find the residuals that each of them has when it is held out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from faultsmith.calibration.likelihood import fit_equations
from faultsmith.calibration.ridge import fit_ridge
from faultsmith.monitoring.residuals import (
    GROUPS,
    MOST_DOUBT,
    Predictor,
    Regression,
    Residuals,
    Usual,
    Whitening,
    hold,
    widened,
)
from faultsmith.plants.plant import Plant
from faultsmith.records.steps import Steps
from faultsmith.solving.compiled import Machine
from faultsmith.solving.observer import Estimates, Observer

CURVES, BEND = 48, 1.5  # their number, and their sharpness for a level's unit
LEAST_MOVE = 0.1  # of an input's declared range; one that moved less would only tell the regression the time
THICKNESS = 0.1  # of a level's unit: the least spread of the familiar operating points
BLIND_DIRECTIONS = 5
# Even held-out errors understate those of other days, the more so the fewer independent operating points there are.
PRIOR = 0.03  # the least penalty, for one such point
FEW_POINTS, MOST_DRIFT = 3.3, 0.45  # at so few, other days may drift by one sd; but no more than this is allowed for


@dataclass(frozen=True)
class Healthy:
    """The healthy steps, what was learned from them, and their held-out residuals."""

    steps: Steps
    usual: Usual
    residuals: Residuals
    estimates: Estimates | None
    points: float  # about how many independent operating points they hold

    @property
    def unseen_drift(self) -> float:
        """The sd of lasting offsets that other days may have, in the whitened residuals."""
        return min((FEW_POINTS / self.points) ** 1.5, MOST_DRIFT)

    def doubted(self) -> np.ndarray:
        """Return the whitened residuals, with their slow part as large as it may really be."""
        whitened = self.residuals.whitened
        return whitened + (np.hypot(1, 1.5 * FEW_POINTS / self.points) - 1) * uniform_filter1d(whitened, 60, axis=0)


def learn_healthy(steps: Steps, plant: Plant | None, rng: np.random.Generator) -> Healthy:
    """Calibrate the observer if there are equations, and fit the regression to what it leaves."""
    noise = found = None
    if plant:
        fitted = fit_equations(plant, steps)
        plant, noise = fitted.plant, fitted.noise
        found = Observer(Machine(plant), noise).update(steps.values, steps.spans)
    blank = _blank_regression(steps, plant, rng)
    blank = blank._replace(
        familiar=_familiar(
            Predictor(blank).update(steps, None).levels,
            plant.free_inputs & (usable(steps, plant) | _in_equations(plant)) if plant else slice(0),
        )
    )
    plain = Predictor(blank).update(steps, found.expected if found else None, keep_terms=True)
    errors, points = steps.values[:, blank.watched] - plain.expected, _independent_points(plain.levels)
    (for_mean, for_sd), floor = _term_sets(usable(steps, plant)), 1e-4 * blank.pace[blank.watched]
    options: dict[str, Any] = {"slow": 1, "least": PRIOR / points} if plant else {}

    weights, held_out = fit_ridge(plain.terms, errors, for_mean, **options)
    for last in (False, True):
        left = np.abs(errors - held_out)
        size = np.log(left + np.fmax(0.3 * np.nanmedian(left, axis=0) + 0.05 * np.nanmean(left, axis=0), floor))
        sd_weights, widths = fit_ridge(plain.terms, size, for_sd)
        bounds = np.quantile(widths, [0.01, 1], axis=0)
        sd = np.exp(widths.clip(*bounds))
        for index in () if last else np.flatnonzero(np.ptp(bounds, axis=0) > 1):  # the noise is far from even
            trust = 1 / (sd[:, index] ** 2 + np.nan_to_num(left[:, index]) ** 2 / 16)
            weights[:, [index]], held_out[:, [index]] = fit_ridge(
                plain.terms, errors[:, [index]], for_mean, trust, **options
            )

    tags, count = steps.values.shape[1], len(blank.watched)
    usual_variance = np.nanquantile(found.variance, 0.99, axis=0) if found else np.ones(count)
    whitening = Whitening(
        usual_variance, np.eye(count), _usual_gaps(steps, plant), np.zeros((tags, BLIND_DIRECTIONS, count))
    )
    sd = (widened(sd, found.variance, whitening) if found else sd) * plain.distance.clip(1, MOST_DOUBT)[:, None]
    scaled = hold((errors - held_out) / sd, whitening.usual_gap[blank.watched]).clip(-12, 12)
    unit = np.sqrt(np.nanmean(scaled**2, axis=0)).clip(min=1)
    sd_weights[0] += np.log(unit)
    regression = blank._replace(weights=np.c_[weights, sd_weights], widths=bounds + np.log(unit))
    usual = Usual(regression, whitening._replace(matrix=_whitener(np.nan_to_num(scaled / unit))), plant, noise)
    usual.whitening.blind[:] = _blind_directions(usual, steps)
    residuals = usual.stream().whiten(steps, plain._replace(expected=plain.expected + held_out, sd=sd * unit))
    return Healthy(steps, usual, residuals, found, points)


def _independent_points(levels: np.ndarray) -> float:
    """Return about how many independent operating points a record holds, by the memory of its slower tags."""
    spectrum = np.abs(np.fft.rfft(levels - levels.mean(0), 2 * len(levels), axis=0)) ** 2
    memory = np.fft.irfft(spectrum, axis=0)[: len(levels)]
    return len(levels) / (2 * np.quantile((memory <= memory[0] / np.e).argmax(0), 0.75) + 1)


def _blank_regression(steps: Steps, plant: Plant | None, rng: np.random.Generator) -> Regression:
    values = steps.values
    middle, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    least = 1e-6 * np.abs(middle) + 1e-300  # for a tag that never moves
    reach = np.maximum(2 * spread, np.where(middle == 0, spread == 0, least))
    pace = np.array(
        [np.diff(column[np.isfinite(column)], prepend=column[np.isfinite(column)][0]).std() for column in values.T]
    ).clip(min=1e-3 * reach)
    watched, room = np.arange(values.shape[1]), np.inf
    if plant:
        # By its declared range, a tag that hardly moved in the record gets hardly any weight.
        reach = np.maximum(reach, [np.ptp(each.range) / 2 for each in plant.tags])
        pace, room = (
            np.maximum(pace, 0.02 * reach),
            (np.nanmax(values, axis=0) - np.nanmin(values, axis=0)) / reach,
        )
        watched = np.array([plant.tags.index(each) for each in plant.sensors])
    centred = np.nan_to_num(values - middle)[:, watched]
    persistence = (centred[1:] * centred[:-1]).sum(0) / (centred**2).sum(0).clip(min=1e-300)
    bounds = (np.array([np.nanmin(values, axis=0), np.nanmax(values, axis=0)]) - middle) / reach + np.array(
        [[-1], [1]]
    ) * room
    # Each curve bends along a few tags, about a point that the plant visits.
    tags = len(middle)
    slopes = rng.standard_normal((tags, CURVES)) * (rng.random((tags, CURVES)).argsort(0) < rng.integers(1, 4, CURVES))
    slopes *= BEND * usable(steps, plant)[:, None]
    centres = np.nan_to_num(values[rng.integers(len(values), size=CURVES)] - middle) / reach
    curves = np.vstack([-(centres.T * slopes).sum(0), slopes])
    weights, widths = np.zeros((1 + (GROUPS + 1) * tags + CURVES, 2 * len(watched))), np.zeros((2, len(watched)))
    longest = 1.5 * float(np.quantile(steps.spans[np.isfinite(steps.spans)], 0.9))
    return Regression(
        watched, middle, reach, pace, bounds, persistence, curves, weights, widths, np.zeros((tags, 0)), longest
    )


def usable(steps: Steps, plant: Plant | None) -> np.ndarray:
    """Mark the tags (tag,) that the regression may use. With equations, a sensor's past would only hide its fault."""
    if not plant:
        return np.ones(steps.values.shape[1], bool)
    moved = np.nanmax(steps.values, axis=0) - np.nanmin(steps.values, axis=0)
    return (moved > LEAST_MOVE * np.array([np.ptp(each.range) for each in plant.tags])) & [
        each in plant.inputs for each in plant.tags
    ]


def _term_sets(seen: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the prior sizes (term,) to choose from, simplest first, for the expectation and for the sd."""

    def sizes(level: float, change: float, away: float, curve: float, activity: float) -> np.ndarray:
        groups = [level * seen, change * seen, change * seen, away * seen, np.full(CURVES, curve), activity * seen]
        return np.concatenate([[0], *groups])

    for_mean = [sizes(1, 0, 0, 0, 0), sizes(1, 0.1, 0.1, 0, 0), sizes(1, 0.4, 0.2, 0, 0), sizes(1, 0.1, 0.1, 0.5, 0)]
    return for_mean, [sizes(0, 0, 0, 0, 0), sizes(1, 0, 0, 0, 1), sizes(1, 0, 0, 0.5, 1)]


def _in_equations(plant: Plant) -> np.ndarray:
    """Mark the tags (tag,) that are inputs of some equation or output."""
    used = set().union(*plant.dependencies())
    return np.array([each in plant.inputs and each.name in used for each in plant.tags])


def _familiar(levels: np.ndarray, tags: np.ndarray | slice) -> np.ndarray:
    """Return the map (tag, direction) that takes most of the operating points into the unit ball."""
    used = np.eye(levels.shape[1])[:, tags]
    values, vectors = np.linalg.eigh((levels @ used).T @ (levels @ used) / len(levels))
    sphere = used @ vectors / np.sqrt(values + THICKNESS**2)
    return np.ascontiguousarray(sphere / max(np.quantile(np.linalg.norm(levels @ sphere, axis=1), 0.9), 1))


def _whitener(scaled: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    values += 0.002  # a controller's law is exact, but its rounding is no evidence
    return (vectors / np.sqrt(values)) @ vectors.T


def _usual_gaps(steps: Steps, plant: Plant | None) -> np.ndarray:
    """An input that is seldom logged is logged when it changes, so its silence is never news."""
    gaps = [np.diff(np.flatnonzero(np.isfinite(column)), append=len(column)) - 1 for column in steps.values.T]
    usual = np.array([2 * int(np.quantile(each, 0.9)) for each in gaps], np.int64)
    seldom = np.isnan(steps.values).mean(0) > 0.5
    return np.where(seldom & [each in plant.inputs for each in plant.tags], 2**62, usual) if plant else usual


def _blind_directions(usual: Usual, steps: Steps) -> np.ndarray:
    """Blank each tag in turn on a few stretches, and return the directions in which that moves the residuals."""
    length, blind = min(len(steps) // 4, 60_000 // steps.values.shape[1], 500), np.zeros(usual.whitening.blind.shape)
    sample = Steps.join([steps[first : first + length] for first in np.linspace(0, len(steps) - length, 4).astype(int)])
    place, watched = np.arange(len(sample)) % length, usual.regression.watched
    blanked = np.where(place < length // 2, place % 4 == 3, True)  # single steps, and then a long absence
    whole = usual.stream().update(sample)
    for tag in range(len(blind)):
        values = sample.values.copy()
        values[blanked, tag] = np.nan
        found = usual.stream().update(Steps(values, sample.spans, sample.rows))
        change = np.nan_to_num((whole.expected - found.expected) / whole.sd)
        change[np.ix_(blanked, watched == tag)] = 0  # its own residual is projected out anyway
        change = change @ usual.whitening.matrix
        _, sizes, directions = np.linalg.svd(change / np.sqrt(len(change)), full_matrices=False)
        harmful = directions[sizes > 0.1][:BLIND_DIRECTIONS]
        blind[tag, : len(harmful)] = harmful
    return blind
