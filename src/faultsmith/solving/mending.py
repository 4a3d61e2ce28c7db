"""Equations in innovations form: each row, the sensors' errors are added to the readings and move the states.

An error is a shock, plus a linear function of how the plant has been driven and of the earlier errors. With a record's
own shocks the equations retrace that record, and under a fault they still answer to their inputs as the plant does.
"""

from typing import NamedTuple

import numpy as np

from faultsmith.solving.native import inner_kernel

SMOOTHINGS = (3.0, 12.0, 48.0)  # rows
VIEWS = 2 + len(SMOOTHINGS)  # of each signal: its value, its change, and its distance from its running means
FARTHEST, LOUDEST = 12.0, 50.0  # in their units, past which channels and errors level off


class Mending(NamedTuple):
    """The signals are the channels as the equations have them, their squares, and the sensors' last errors."""

    sensors: np.ndarray  # (sensor,) among the channels
    gain: np.ndarray  # (sensor, state) by which an error moves the states
    scaling: np.ndarray  # (2, channel) their middles and units
    sizes: np.ndarray  # (sensor,) the errors' units
    weights: np.ndarray  # (view x signal, sensor)


class Following(NamedTuple):
    """A mending along one run. With `recorded` readings, the shocks are found; without, they are given."""

    mending: Mending
    recorded: np.ndarray  # (row or 0, channel)
    shocks: np.ndarray  # (row, sensor)
    terms: np.ndarray  # (row or 1, view x signal)
    errors: np.ndarray  # (sensor,) the latest

    @classmethod
    def of(
        cls, mending: Mending, shocks: np.ndarray, recorded: np.ndarray | None = None, keep: bool = False
    ) -> "Following":
        """Begin a run. With `keep`, every row's terms are kept."""
        terms = np.zeros((len(shocks) if keep else 1, len(mending.weights)))
        return cls(
            mending, np.empty((0, 0)) if recorded is None else recorded, shocks, terms, np.zeros(len(mending.sizes))
        )


_NONE = np.empty((0, 0))
UNMENDED = Following.of(Mending(np.empty(0, np.int64), _NONE, _NONE, np.empty(0), _NONE), _NONE)


@inner_kernel
def mend_readings(following: Following, row: int, states: int, acting: np.ndarray, readings: np.ndarray) -> None:
    """Add this row's errors to the `readings` (channel,), given the inputs (input,) that are `acting`."""
    model, terms, errors = following.mending, following.terms, following.errors
    count, signals = model.scaling.shape[1], len(model.weights) // VIEWS
    now, before = min(row, len(terms) - 1), max(min(row - 1, len(terms) - 1), 0)
    for signal in range(signals):
        if signal < 2 * count:
            index = signal % count
            value = acting[index - states] if states <= index < states + len(acting) else readings[index]
            value = min(max((value - model.scaling[0, index]) / model.scaling[1, index], -FARTHEST), FARTHEST)
            value = value if signal < count else value**2
        else:
            value = min(max(errors[signal - 2 * count] / model.sizes[signal - 2 * count], -LOUDEST), LOUDEST)
        terms[now, signals + signal] = value - terms[before, signal] if row else 0.0
        for view in range(2, VIEWS):
            away = terms[before, view * signals + signal] + terms[now, signals + signal]
            terms[now, view * signals + signal] = away * (1 - 1 / SMOOTHINGS[view - 2])
        terms[now, signal] = value
    for sensor in range(len(errors)):
        expected, channel = 0.0, model.sensors[sensor]
        for term in range(len(model.weights)):
            expected += terms[now, term] * model.weights[term, sensor]
        if len(following.recorded):
            following.shocks[row, sensor] = following.recorded[row, channel] - readings[channel] - expected
        errors[sensor] = expected + following.shocks[row, sensor]
        readings[channel] += errors[sensor]


@inner_kernel
def mend_state(following: Following, limits: np.ndarray, state: np.ndarray) -> None:
    """Move the state by the latest errors."""
    for index in range(len(state)):
        for sensor in range(len(following.errors)):
            state[index] += following.mending.gain[sensor, index] * following.errors[sensor]
        state[index] = min(max(state[index], limits[0, index]), limits[1, index])
