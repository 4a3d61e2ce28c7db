"""An extended Kalman filter: what the equations expect each sensor to read, given all that was read before."""

from typing import NamedTuple

import numpy as np

from faultsmith.solving.compiled import Compiled, Machine, advance, apply_inputs
from faultsmith.solving.native import call, inner_kernel, kernel

TOLERANCE = 1e-4  # relative, of the solve from one row to the next


class Noise(NamedTuple):
    """Standard deviations."""

    sensors: np.ndarray  # (sensor,)
    states: np.ndarray  # (state,) of what the equations miss in one row
    disturbances: np.ndarray  # (disturbance,) about their means


class Estimates(NamedTuple):
    """A sensor's expectation is NaN in a row that starts the filter anew."""

    expected: np.ndarray  # (row, sensor) before the row is read
    variance: np.ndarray  # (row, sensor) of the reading about that
    innovation: np.ndarray  # (row, sensor) given also the row's earlier sensors, so independent; NaN if not read
    innovation_variance: np.ndarray  # (row, sensor)
    states: np.ndarray  # (row, state + disturbance) after the row is read


class _Setup(NamedTuple):
    sensors: np.ndarray  # columns among the tags
    inputs: np.ndarray
    starts: np.ndarray  # (state,) the column that gives its first value; -1 for none
    first: np.ndarray  # (2, state + disturbance) mean and variance, if nothing is read
    times: np.ndarray  # (disturbance,)


class Observer:
    """Follows a plant through its tags. A missing reading is passed over, and a missing input keeps its value."""

    def __init__(self, machine: Machine, noise: Noise, frame: np.ndarray | None = None) -> None:
        plant, self.machine, self.noise = machine.plant, machine, Noise(*(np.asarray(each, float) for each in noise))
        self.frame = machine.frame(TOLERANCE) if frame is None else frame.copy()
        tags = {each.name: index for index, each in enumerate(plant.tags)}
        middles = [np.mean(each.range) for each in plant.states] + [each.mean for each in plant.disturbances]
        spreads = np.maximum([np.ptp(each.range) / 2 for each in plant.states], self.noise.states)
        self._setup = _Setup(
            np.array([tags[each.name] for each in plant.sensors], np.int64),
            np.array([tags[each.name] for each in plant.inputs], np.int64),
            np.array([tags.get(each.starts_at or each.name, -1) for each in plant.states], np.int64),
            np.array([middles, np.r_[spreads, self.noise.disturbances] ** 2]),
            np.array([each.time for each in plant.disturbances], float),
        )
        self.mean, self.covariance = np.full(len(middles), np.nan), np.zeros((len(middles), len(middles)))
        self._history = np.tile(self.frame[: len(plant.inputs)], (machine.code.history_rows, 1))
        self._step = np.array([plant.dt])

    def update(self, values: np.ndarray, spans: np.ndarray, pulls: np.ndarray | None = None) -> Estimates:
        """Take the next rows (row, tag), `spans` (row,) apart. An infinite span starts anew.

        `pulls` (row, state) are known moves of the states, made after each row is read.
        """
        expected, variance, innovation, innovation_variance = np.full((4, len(spans), len(self.noise.sensors)), np.nan)
        found = Estimates(expected, variance, innovation, innovation_variance, np.empty((len(spans), len(self.mean))))
        memory = (self.frame, self.mean, self.covariance, self._history, self._step)
        rows = np.ascontiguousarray(values, float), np.ascontiguousarray(spans, float)
        _filter(
            self.machine.code, self._setup, self.noise, *memory, *rows, _NO_PULLS if pulls is None else pulls, found
        )
        return found


_NO_PULLS = np.empty((0, 0))


@inner_kernel
def _multiply(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> None:
    for row in range(len(left)):
        for column in range(len(left)):
            product[row, column] = 0.0
        for inner in range(len(left)):
            factor = left[row, inner]
            if factor != 0:
                for column in range(len(left)):
                    product[row, column] += factor * right[inner, column]


@inner_kernel
def _exponential(quarter: np.ndarray, result: np.ndarray, work: np.ndarray) -> None:
    """Set `result` to about exp(4 A) as (1 - A + A^2 / 2)^-4, which has no real pole and vanishes for stiff modes."""
    size = len(quarter)
    _multiply(quarter, quarter, work)
    for row in range(size):
        for column in range(size):
            work[row, column] = 0.5 * work[row, column] - quarter[row, column] + (row == column)
            result[row, column] = row == column
    for pivot in range(size):
        best = pivot
        for row in range(pivot + 1, size):
            if abs(work[row, pivot]) > abs(work[best, pivot]):
                best = row
        inverse = 1 / work[best, pivot]
        for column in range(size):
            work[best, column], work[pivot, column] = work[pivot, column], work[best, column] * inverse
            result[best, column], result[pivot, column] = result[pivot, column], result[best, column] * inverse
        for row in range(size):
            factor = work[row, pivot]
            if row != pivot and factor != 0:
                for column in range(size):
                    work[row, column] -= factor * work[pivot, column]
                    result[row, column] -= factor * result[pivot, column]
    _multiply(result, result, work)
    _multiply(work, work, result)


@kernel
def _filter(
    code: Compiled,
    setup: _Setup,
    noise: Noise,
    frame: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    history: np.ndarray,
    step: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray,
    pulls: np.ndarray,
    found: Estimates,
) -> None:
    size, states, sensors, count = len(mean), len(noise.states), len(noise.sensors), len(setup.inputs)
    state, trial, inputs = mean[:states], np.empty(states + 1), np.empty(count)
    slopes, sensed = np.zeros((size, size)), np.empty(sensors * (size + 1))
    transition, work = np.empty((size, size)), np.empty((size, size))
    gain, moved = np.empty(size), np.empty(size)
    for row in range(len(spans)):
        span = spans[row]
        going = np.isfinite(span) and not np.isnan(mean[0])
        if going:
            step[0] = advance(code, state, frame, span, step[0], trial)
            call(code.slopes, state, frame, slopes)
            for first in range(states):
                for second in range(size):
                    slopes[first, second] *= span / 4
            _exponential(slopes, transition, work)
            for index in range(states, size):
                kept = transition[index, index] = np.exp(-span / setup.times[index - states])
                mean[index] = setup.first[0, index] + kept * (mean[index] - setup.first[0, index])
            _multiply(transition, covariance, work)
            for first in range(size):
                for second in range(first):
                    work[first, second], work[second, first] = work[second, first], work[first, second]
            _multiply(transition, work, covariance)
            total = 0.0
            for index in range(size):
                for other in range(index):
                    covariance[other, index] = covariance[index, other]
                if index < states:
                    covariance[index, index] += noise.states[index] ** 2 * span / code.dt
                else:
                    covariance[index, index] += setup.first[1, index] * (1 - transition[index, index] ** 2)
                total += covariance[index, index]
            going = np.isfinite(step[0] + total)
        for index in range(count):
            reading = values[row, setup.inputs[index]]
            inputs[index] = history[0, index] if np.isnan(reading) else reading
            if not going:
                history[:, index] = inputs[index]
            if not going or not (code.controlled[index] or code.delay_slots[index] >= 0):
                frame[index] = inputs[index]
        if not going:
            step[0], covariance[:] = code.dt, 0.0
            if not np.isfinite(span):
                frame[code.clock] = 0.0
            for index in range(size):
                mean[index], covariance[index, index] = setup.first[0, index], setup.first[1, index]
                if index < states and setup.starts[index] >= 0 and not np.isnan(values[row, setup.starts[index]]):
                    mean[index] = values[row, setup.starts[index]]
        for index in range(states, size):
            frame[count + index - states] = mean[index]

        call(code.sensing, state, frame, sensed)
        for sensor in range(sensors):
            at, spread = sensors + sensor * size, noise.sensors[sensor] ** 2
            for first in range(size):
                if sensed[at + first] != 0:
                    for second in range(size):
                        spread += sensed[at + first] * covariance[first, second] * sensed[at + second]
            if going:
                found.expected[row, sensor], found.variance[row, sensor] = sensed[sensor], spread
        for index in range(size):
            moved[index] = 0.0
        for sensor in range(sensors):
            at, spread = sensors + sensor * size, noise.sensors[sensor] ** 2
            gap = values[row, setup.sensors[sensor]] - sensed[sensor]
            if not np.isfinite(gap):
                continue
            for first in range(size):
                gain[first] = 0.0
            for second in range(size):
                slope = sensed[at + second]
                if slope != 0:
                    gap -= slope * moved[second]
                    for first in range(size):
                        gain[first] += covariance[second, first] * slope
            for first in range(size):
                spread += sensed[at + first] * gain[first]
            for first in range(size):
                share = gain[first] / spread
                moved[first] += share * gap
                for second in range(size):
                    covariance[first, second] -= share * gain[second]
            if going:
                found.innovation[row, sensor], found.innovation_variance[row, sensor] = gap, spread

        for index in range(size):
            mean[index] += moved[index]
            if index < states:
                mean[index] = min(max(mean[index], code.limits[0, index]), code.limits[1, index])
            else:
                frame[count + index - states] = mean[index]
            found.states[row, index] = mean[index]
        for index in range(pulls.shape[1]):
            mean[index] += pulls[row, index]
        apply_inputs(code, frame, history, inputs)
