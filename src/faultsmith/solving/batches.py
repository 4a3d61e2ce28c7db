"""Solve many open-loop runs in machine code, side by side on threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from faultsmith.errors import InputError
from faultsmith.solving.compiled import Compiled, Machine, advance, apply_inputs
from faultsmith.solving.native import kernel
from faultsmith.threads import thread_count

SHARE = 5000  # rows that a thread takes at a time: a millisecond or two of work


def solve_runs(
    machine: Machine, frame: np.ndarray, values: np.ndarray, conditions: np.ndarray, start: int
) -> tuple[np.ndarray, int]:
    """Return runs (run, row, state + input) solved on from row `start`, under `conditions` (run, condition).

    The number of runs that cannot be solved is returned too. Their states are NaN.
    """
    solved, arguments = np.empty(values.shape), _arguments(machine, values, conditions, start)

    def work(given: np.ndarray, settings: np.ndarray, results: np.ndarray) -> int:
        return _solve(*arguments, frame.copy(), np.empty(len(machine.plant.states)), given, settings, results)

    size = -(-SHARE // values.shape[1])
    if len(values) <= size or (threads := thread_count()) == 1:
        return solved, work(values, conditions, solved)
    edges = range(size, len(values), size)
    with ThreadPoolExecutor(threads) as pool:
        return solved, sum(pool.map(work, *(np.split(whole, edges) for whole in (values, conditions, solved))))


def explain_run(machine: Machine, frame: np.ndarray, values: np.ndarray, conditions: np.ndarray, start: int) -> str:
    """Say where and why the one run in `values` cannot be solved."""
    frame, state = frame.copy(), np.empty(len(machine.plant.states))
    _solve(*_arguments(machine, values, conditions, start), frame, state, values, conditions, np.empty(values.shape))
    return machine.explain(state, frame)


def _arguments(machine: Machine, values: np.ndarray, conditions: np.ndarray, start: int) -> tuple[Compiled, int, int]:
    plant = machine.plant
    expected = len(plant.states) + len(plant.inputs), (len(values), len(plant.spec["conditions"]))
    if (values.shape[2], conditions.shape) != expected or not 0 <= start < values.shape[1]:
        raise InputError(f"runs of shape {values.shape} and conditions of {conditions.shape} do not fit the process")
    return machine.code, len(plant.inputs) + len(plant.disturbances), start


@kernel
def _solve(
    code: Compiled,
    first_condition: int,
    start: int,
    frame: np.ndarray,
    state: np.ndarray,
    values: np.ndarray,
    conditions: np.ndarray,
    solved: np.ndarray,
) -> int:
    """Return how many runs fail, and leave in `state` and `frame` where the last one stopped."""
    states, count, failures = len(state), values.shape[2] - len(state), 0
    trial, inputs, history = np.empty(states + 1), np.empty(count), np.empty((code.history_rows, count))
    for run in range(len(values)):
        for index in range(conditions.shape[1]):
            frame[first_condition + index] = conditions[run, index]
        for index in range(states):
            state[index] = values[run, start, index]
        for row in range(code.history_rows):
            for index in range(count):
                history[row, index] = values[run, 0, states + index]
        wanted = code.dt
        for row in range(values.shape[1]):
            if row and not np.isnan(wanted):
                apply_inputs(code, frame, history, inputs)
            if row > start and not np.isnan(wanted):
                frame[code.clock] = (row - 1) * code.dt
                wanted = advance(code, state, frame, code.dt, wanted, trial)
            for index in range(states):
                solved[run, row, index] = state[index] if row > start else values[run, row, index]
            for index in range(count):
                solved[run, row, states + index] = inputs[index] = values[run, row, states + index]
        if np.isnan(wanted):
            failures += 1
            for row in range(values.shape[1]):
                for index in range(states):
                    solved[run, row, index] = np.nan
    return failures
