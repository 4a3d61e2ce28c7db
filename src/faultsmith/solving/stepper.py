"""Run a plant in closed loop, row by row: sensors are read, controllers act, and the equations move on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faultsmith.errors import InputError
from faultsmith.plants.faults import Fault
from faultsmith.solving.compiled import Compiled, Machine, advance, apply_inputs
from faultsmith.solving.mending import UNMENDED, Following, mend_readings, mend_state
from faultsmith.solving.native import call, inner_kernel, kernel

NOWHERE, IN_FRAME, IN_SENSOR, IN_ACTUATOR = range(4)


@dataclass(frozen=True)
class Scenario:
    """What is done to a plant over time. A controlled input needs only its first row, from which it carries on.

    With a `tether`, each state is drawn by the share `pull` towards it in each row, as by a controller that nobody has
    described. While it is `following` a record, the controlled inputs too are taken as they are given.
    """

    start: np.ndarray  # (state,)
    inputs: np.ndarray  # (row, input)
    disturbances: np.ndarray  # (row, disturbance)
    spans: np.ndarray  # (row,) time since the row before
    noise: np.ndarray | None = None  # (row, channel), added to the readings
    fault: Fault | None = None
    course: np.ndarray | None = None  # (row,) the fault's size
    tether: np.ndarray | None = None  # (row, state)
    pull: float = 0.0
    following: Following = UNMENDED


class Run(NamedTuple):
    """Rows from the first that could not be solved are NaN."""

    truth: np.ndarray  # (row, channel), with the inputs as they act
    readings: np.ndarray  # (row, channel), with the inputs as they were asked for
    pulls: np.ndarray  # (row, state) what the tether added after each row was read


def run_scenario(machine: Machine, scenario: Scenario, frame: np.ndarray | None = None) -> Run:
    """Solve a scenario, by default with the plant's own constants."""
    return _solve(machine, scenario, frame)[0]


def explain_scenario(machine: Machine, scenario: Scenario, frame: np.ndarray | None = None) -> str:
    """Say where and why a scenario cannot be solved."""
    run, state, frame = _solve(machine, scenario, frame)
    reached = run.truth[np.isfinite(run.truth[:, 0])][-1:]
    if missing := [
        name for name, column in zip(machine.plant.names, reached.T, strict=True) if not np.isfinite(column).all()
    ]:
        return f"{missing[0]} has no value {machine.moment(frame)}"
    return machine.explain(state, frame)


def _solve(machine: Machine, scenario: Scenario, frame: np.ndarray | None) -> tuple[Run, np.ndarray, np.ndarray]:
    """Return the run, and the state and the frame where it stopped."""
    plant, fault, rows = machine.plant, scenario.fault, len(scenario.spans)
    place, target, action = NOWHERE, 0, np.empty((0, 3))
    if fault and scenario.course is not None:
        place = {"sensor": IN_SENSOR, "actuator": IN_ACTUATOR}.get(fault.place, IN_FRAME)
        name = f"source of {fault.target}" if fault.place == "balance" else fault.target
        target, action = (plant.names if place == IN_SENSOR else plant.slots).index(name), fault.action(scenario.course)
    truth, readings = np.full((2, rows, len(plant.channels)), np.nan)
    run = Run(truth, readings, np.zeros((rows, len(plant.states))))
    given = (scenario.inputs, scenario.disturbances, scenario.noise, scenario.tether)
    tables = [np.empty((0, 0)) if table is None else np.ascontiguousarray(table, float) for table in given]
    frame = machine.frame() if frame is None else frame.copy()
    state, spans = np.array(scenario.start, float), np.ascontiguousarray(scenario.spans, float)
    widths = len(plant.inputs), len(plant.disturbances), len(plant.channels), len(plant.states)
    shapes: list[tuple[object, object]]
    shapes = [(table.shape, (rows, width)) for table, width in zip(given, widths, strict=True) if table is not None]
    shapes += [(state.shape, widths[-1:]), (frame.shape, (len(plant.slots) + 2,)), (len(action), rows * bool(place))]
    if not rows or any(found != wanted for found, wanted in shapes):  # the kernel checks no index
        raise InputError("the scenario's tables do not fit the plant, or each other")
    _run(
        machine.code,
        frame,
        state,
        spans,
        *tables,
        float(scenario.pull),
        place,
        target,
        action,
        scenario.following,
        *run,
    )
    return run, state, frame


@inner_kernel
def _distort(value: float, last: float, action: np.ndarray, row: int) -> float:
    return last if action[row, 2] and row else value * action[row, 0] + action[row, 1]


@kernel
def _run(
    code: Compiled,
    frame: np.ndarray,
    state: np.ndarray,
    spans: np.ndarray,
    inputs: np.ndarray,
    disturbances: np.ndarray,
    noise: np.ndarray,
    tether: np.ndarray,
    pull: float,
    place: int,
    target: int,
    action: np.ndarray,
    following: Following,
    truth: np.ndarray,
    readings: np.ndarray,
    pulls: np.ndarray,
) -> None:
    states, count, channels = len(state), inputs.shape[1], truth.shape[1]
    trial, outputs = np.empty(states + 1), np.empty(channels - states - count)
    known, decided = np.empty(channels + code.memory_size), np.empty(count + code.memory_size)
    memory, acting, history = known[channels:], inputs[0].copy(), np.empty((code.history_rows, count))
    for index in range(count):
        history[:, index] = frame[index] = inputs[0, index]
    healthy, wanted = frame[target] if place == IN_FRAME else 0.0, code.dt
    for row in range(len(spans)):
        if row:
            wanted = advance(code, state, frame, spans[row], wanted, trial)
            if np.isnan(wanted):
                return
        for index in range(disturbances.shape[1]):
            frame[count + index] = disturbances[row, index]
        if place == IN_FRAME:
            usual = frame[target] if target < count + disturbances.shape[1] else healthy
            frame[target] = _distort(usual, usual, action, row)
        # Sensors see this row's free inputs, but a controlled one as it stood: its controller has yet to act.
        for index in range(count):
            if not code.controlled[index]:
                known[states + index] = value = inputs[row, index]
                stuck = place == IN_ACTUATOR and index == target
                acting[index] = _distort(value, acting[index], action, row) if stuck else value
                if code.delay_slots[index] < 0:
                    frame[index] = acting[index]
            else:
                known[states + index] = decided[index] if row else inputs[0, index]
        call(code.outputs, state, frame, outputs)
        for index in range(states):
            truth[row, index] = known[index] = state[index]
        for index in range(len(outputs)):
            truth[row, states + count + index] = known[states + count + index] = outputs[index]
        if len(following.errors):
            mend_readings(following, row, states, acting, known)
        if place == IN_SENSOR and not action[row, 2]:
            known[target] = _distort(known[target], 0.0, action, row)
        for index in range(noise.shape[1]):
            known[index] += noise[row, index]
        if place == IN_SENSOR and action[row, 2] and row:
            known[target] = readings[row - 1, target]

        if row == 0:
            call(code.start, known, frame, memory)
        call(code.control, known, frame, decided)
        for index in range(code.memory_size):
            memory[index] = decided[count + index]
        for index in range(count):
            if code.controlled[index]:
                known[states + index] = value = inputs[row, index] if len(following.recorded) else decided[index]
                if place == IN_SENSOR and target == states + index:
                    known[target] = _distort(value, readings[row - 1, target], action, row)
                stuck = place == IN_ACTUATOR and index == target
                acting[index] = _distort(value, acting[index], action, row) if stuck else value
            truth[row, states + index] = acting[index]
        for index in range(channels):
            readings[row, index] = known[index]
        apply_inputs(code, frame, history, acting)
        if len(following.errors):
            mend_state(following, code.limits, state)
        for index in range(tether.shape[1]):
            pulls[row, index] = pull * (tether[row, index] - state[index])
            state[index] += pulls[row, index]
