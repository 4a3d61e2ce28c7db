"""Fit a plant's uncertain constants and its noise by the likelihood of an observer's one-step predictions.

Unlike a free run's error, that is unbiased under feedback and drifting disturbances, and passes over missing readings.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from faultsmith.calibration.terms import without_equation
from faultsmith.errors import NumericalError
from faultsmith.plants.plant import Plant
from faultsmith.plants.priors import read_priors
from faultsmith.records.steps import Steps
from faultsmith.solving.compiled import Machine
from faultsmith.solving.observer import TOLERANCE, Noise, Observer
from faultsmith.threads import thread_count

MOST_ROWS, PIECES = 12_000, 12  # a longer record is fitted on evenly spread pieces
NOISE_SPREAD, DISTURBANCE_SPREAD = 2.5, 0.5  # of the priors on their logarithms
FREEDOM = 5.0  # of Student's t, so that outliers weigh little
NUDGE, MOST_STEPS, SETTLED = 2e-3, 40, 1e-4


@dataclass(frozen=True)
class Fitted:
    """The plant with its fitted constants, and the noise for its observer."""

    plant: Plant
    noise: Noise


def fit_equations(plant: Plant, steps: Steps) -> Fitted:
    """Fit for use under faults. A calibration's correction follows the closed loop's correlations, which they break."""
    return fit_observer(plant if without_equation(plant) else plant.replace(correction=None), steps)


def fit_observer(plant: Plant, steps: Steps) -> Fitted:
    """Return the most probable constants and noise, by Fisher scoring from those given."""
    if len(steps) > MOST_ROWS:
        firsts = np.linspace(0, len(steps) - MOST_ROWS // PIECES, PIECES).astype(int)
        steps = Steps.join([steps[first : first + MOST_ROWS // PIECES] for first in firsts])
    machine, guess = Machine(plant), _first_noise(plant, steps)
    slots = [plant.slots.index(name) for name in plant.spec["uncertain"]]
    priors, given = read_priors(plant.spec).values(), np.concatenate(guess)
    spreads = [NOISE_SPREAD] * (len(guess.sensors) + len(guess.states))
    prior = np.array(spreads + [DISTURBANCE_SPREAD] * len(guess.disturbances), float)

    def unpack(shifts: np.ndarray) -> tuple[np.ndarray, Noise]:
        constants = np.array([each.value(shift) for each, shift in zip(priors, shifts, strict=False)])
        noise = np.split(given * np.exp(prior * shifts[len(slots) :]), np.cumsum([*map(len, guess[:2])]))
        return constants, Noise(*noise)

    def predict(shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the innovations and the logarithms of their sd, both flat."""
        frame, (constants, noise) = machine.frame(TOLERANCE), unpack(shifts)
        frame[slots] = constants
        found = Observer(machine, noise, frame).update(steps.values, steps.spans)
        return found.innovation.ravel(), np.log(found.innovation_variance.ravel().clip(min=1e-300)) / 2

    possible = np.isfinite(
        steps.values[np.isfinite(steps.spans)][:, [plant.tags.index(each) for each in plant.sensors]]
    ).sum()

    def cost(shifts: np.ndarray, gaps: np.ndarray, widths: np.ndarray) -> float:
        each = (FREEDOM + 1) / 2 * np.log1p((gaps / np.exp(widths)) ** 2 / FREEDOM) + widths
        if (solved := np.isfinite(each)).sum() < possible / 2:
            return np.inf
        lost = (possible - solved.sum()) * (each[solved].mean() + 10)  # a row that cannot be solved explains nothing
        return float(each[solved].sum() + lost + shifts @ shifts / 2)

    shifts, damping = np.zeros(len(slots) + len(given)), 1e-3
    gaps, widths = predict(shifts)
    if (best := cost(shifts, gaps, widths)) == np.inf:
        raise NumericalError("the equations cannot be solved along most of the record; check their units and limits")
    with ThreadPoolExecutor(thread_count()) as pool:
        for _ in range(MOST_STEPS):
            nudged = np.array(list(pool.map(predict, shifts + NUDGE * np.eye(len(shifts)))))
            scaled = np.nan_to_num(gaps / np.exp(widths))
            weight = (FREEDOM + 1) / (FREEDOM + scaled**2)
            by_gap = np.nan_to_num((nudged[:, 0] - gaps) / np.exp(widths)) / NUDGE
            by_width = np.nan_to_num(nudged[:, 1] - widths) / NUDGE
            gradient = by_gap @ (weight * scaled) + by_width @ (1 - weight * scaled**2) + shifts
            information = (by_gap * weight) @ by_gap.T + 1.5 * by_width @ by_width.T + np.eye(len(shifts))
            before = best
            for _ in range(6):
                change = np.linalg.solve(information + damping * np.diag(information.diagonal()), gradient)
                trial = shifts - change / max(np.abs(change).max(), 1)
                if (value := cost(trial, *(found := predict(trial)))) < best:
                    shifts, (gaps, widths), best, damping = trial, found, value, damping / 10
                    break
                damping = max(10 * damping, 1e-3)
            if before - best < SETTLED * possible:
                break
    constants, noise = unpack(shifts)
    fitted = dict(zip(plant.spec["uncertain"], constants.tolist(), strict=True))
    return Fitted(plant.replace(constants=plant.spec["constants"] | fitted), noise)


def _first_noise(plant: Plant, steps: Steps) -> Noise:
    """Start from how much each reading changes from one to the next, which bounds both kinds of noise."""
    change = {each.name: 0.01 * (np.ptp(each.range) or max(abs(each.range[0]), 1e-3)) for each in plant.channels}
    for each, column in zip(plant.tags, steps.values.T, strict=True):
        if len(moves := np.diff(column[np.isfinite(column)])) and moves.any():
            change[each.name] = np.abs(moves).mean()
    return Noise(
        np.array([each.noise or change[each.name] / 2 for each in plant.sensors]),
        np.array([change[each.name] / 2 for each in plant.states]),
        np.array([each.spread for each in plant.disturbances]),
    )
