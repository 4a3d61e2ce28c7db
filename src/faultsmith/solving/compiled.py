"""A plant as machine code, and the kernels that carry it from one row to the next."""

import json
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from faultsmith.errors import InputError
from faultsmith.plants.channels import UNLIMITED, negligible
from faultsmith.plants.expressions import (
    ONE,
    ZERO,
    Expression,
    apply,
    finite_or_zero,
    in_order,
    jacobian,
    lift,
    variables,
    where,
)
from faultsmith.plants.plant import Plant
from faultsmith.solving.native import Library, call, inner_kernel
from faultsmith.solving.rosenbrock import rodas4_step
from faultsmith.solving.switches import Softened

SHORTEST = 1e-20  # of a row: a run that needs a shorter step has failed
BRIEFEST = 1e-6  # of a row: a shorter pulse may be stepped over
PUSH = 10  # tolerances in a row, by which equations may press a state against a limit and not be said to pass it
LONGEST_DELAY = 4  # times its given value, for a delay that is fitted or faulty
MOST_DELAYED_ROWS = 100_000


class Compiled(NamedTuple):
    """What a kernel needs of a plant. Its frame has two more slots than the plant's: the step, and the tolerance."""

    step: int  # (state, frame) -> the next state, and its error as a share of what is allowed
    pace: int  # (state, frame) -> the rates, in tolerances a row
    slopes: int  # (state, frame) -> the rates' derivatives (state, state + disturbance)
    outputs: int  # (state, frame) -> the outputs
    sensing: int  # (state, frame) -> the sensors, and their derivatives (sensor, state + disturbance)
    start: int  # (readings and memory, frame) -> the controllers' first memory
    control: int  # (readings and memory, frame) -> the inputs, and the next memory
    memory_size: int
    dt: float
    limits: np.ndarray  # (2, state)
    controlled: np.ndarray  # (input,) whether a controller sets it
    delay_slots: np.ndarray  # (input,) where the frame holds its delay; -1 for none
    history_rows: int
    clock: int  # where the frame holds the time, which `advance` moves on
    most_steps: int  # in one row
    strict: np.ndarray  # (state,) whether a run fails when the state is driven past a limit


class Machine:
    """Owns a plant's code. Plants that differ only in their constants share it.

    A state rests at a limit while its rate points outwards. That breaks its balance, so a `strict` machine, which is
    for runs that must be true, allows it only to states that are declared to saturate.
    """

    def __init__(self, plant: Plant, strict: bool = False) -> None:
        blank = plant.spec | {"constants": dict.fromkeys(plant.spec["constants"], 1.0), "programs": plant.programs}
        firm = tuple((strict and not each.saturates) or each.limits == UNLIMITED for each in plant.states)
        self.plant = plant
        self._library = _library(json.dumps({key: blank.get(key, {}) for key in _STRUCTURE.split()}), firm)
        delays = [plant.delays.get(each.name) for each in plant.inputs]
        given = [np.abs(plant.spec["conditions"].get(name, plant.constants[name])).max() for name in delays if name]
        if (longest := max(given, default=-1)) > MOST_DELAYED_ROWS * plant.dt:
            raise InputError(f"a delay of {longest:g} {plant.time_unit} is more than {MOST_DELAYED_ROWS:,} rows")
        outputs = [controller.output for controller in plant.controllers]
        self.code = Compiled(
            **self._library.addresses,
            memory_size=sum(controller.memory_size for controller in plant.controllers),
            dt=plant.dt,
            limits=np.array([each.limits for each in plant.states], float).T.copy(),
            controlled=np.array([each.name in outputs for each in plant.inputs], bool),
            delay_slots=np.array([plant.slots.index(name) if name else -1 for name in delays], np.int64),
            history_rows=1 if longest < 0 else int(LONGEST_DELAY * longest / plant.dt) + 8,
            clock=plant.slots.index("time"),
            most_steps=int(min(plant.spec["solver"]["max_steps"], 2**31)),
            strict=np.array(firm),
        )

    def frame(self, rtol: float | None = None) -> np.ndarray:
        """Return the healthy frame, with the process's own relative tolerance or another."""
        return np.array([*self.plant.frame(), self.plant.dt, rtol or self.plant.spec["solver"]["rtol"]])

    def moment(self, frame: np.ndarray) -> str:
        """Return a frame's time in words."""
        time = frame[self.code.clock]
        return f"at time {time:.6g} {self.plant.time_unit}" if time >= 0 else "while the plant settles"

    def explain(self, state: np.ndarray, frame: np.ndarray) -> str:
        """Say why `advance` failed, given the state and the frame as it left them."""
        plant, when = self.plant, self.moment(frame)
        given = zip([each.name for each in plant.states] + plant.slots, [*state, *frame], strict=False)
        if missing := [name for name, value in given if not np.isfinite(value)]:
            return f"{missing[0]} has no value {when}"
        pace = self._library.evaluate("pace", state, frame, len(state))
        for each, x, push, strict in zip(plant.states, state, pace, self.code.strict, strict=True):
            if strict and abs(push) > PUSH and (x >= each.limits[1] if push > 0 else x <= each.limits[0]):
                if abs(x) >= UNLIMITED[1]:
                    return f"{each.name} grows without bound {when}"
                return (
                    f"{each.name} passes its {'upper' if push > 0 else 'lower'} limit, {x:g} {each.unit}".rstrip()
                    + f", {when}. Widen its limits, or give it saturates: true if it rests there as a tank's level does"
                )
        if np.isfinite(pace).all():  # the trouble may lie just ahead
            tolerances = frame[-1] * (np.abs(state) + negligible(plant.states, plant.spec["solver"]))
            probe = state + PUSH * tolerances * pace / max(np.abs(pace).max(), 1e-300)
            pace += 0 * self._library.evaluate("pace", probe, frame, len(state))
        worst = int(np.where(np.isfinite(pace), np.abs(pace), np.inf).argmax())
        name, where = plant.states[worst].name, f"{when}, where it is {state[worst]:.6g}"
        if not np.isfinite(pace[worst]):
            return f"the equation of {name} has no finite value {where}"
        return (
            f"{name} changes too fast to follow {where}; a row may take process.solver.max_steps={self.code.most_steps}"
        )


_STRUCTURE = (
    "dt time_unit states inputs outputs disturbances conditions healthy constants uncertain controllers delays "
    "programs correction conserved solver"
)


@lru_cache(maxsize=16)
def _library(structure: str, strict: tuple[bool, ...]) -> Library:
    return Library(lambda: plant_functions(Plant(json.loads(structure)), strict), f"{strict} {structure}")


def plant_functions(plant: Plant, strict: tuple[bool, ...]) -> dict[str, list[Expression]]:
    """Return the functions that `Compiled` lists, as expressions."""
    state, frame = variables(0, len(plant.states)), variables(1, len(plant.slots) + 2)
    uncertain = state + frame[len(plant.inputs) :][: len(plant.disturbances)]
    rates, outputs = plant.rates(state, frame), plant.observe(state, frame)
    sensors = [x for x, each in zip(state, plant.states, strict=True) if each.measured] + outputs
    functions = {
        "slopes": _dense(rates, uncertain),
        "outputs": outputs,
        "sensing": sensors + _dense(sensors, uncertain),
    }
    return _stepping(plant, strict, rates, state, frame) | functions | _controls(plant, frame)


def _dense(results: list[Expression], by: list[Expression]) -> list[Expression]:
    return [finite_or_zero(lift(row.get(at, 0))) for row in jacobian(results, by) for at in range(len(by))]


def _stepping(
    plant: Plant, strict: tuple[bool, ...], rates: list[Expression], state: list[Expression], frame: list[Expression]
) -> dict[str, list[Expression]]:
    step, rtol, clock = frame[-2], frame[-1], frame[plant.slots.index("time")]
    floors = negligible(plant.states, plant.spec["solver"])
    tolerances = [rtol * (apply("abs", x) + floor) for x, floor in zip(state, floors, strict=True)]
    timed = [clock] * (clock in in_order(rates))  # time is then one more state
    soft = Softened(rates, state + timed, tolerances + [lift(BRIEFEST * plant.dt) for _ in timed])

    def resting(point: list[Expression]) -> list[Expression]:
        free = zip(soft(point), state, plant.states, strict, strict=True)
        return [rate if firm else _rest(rate, x, *each.limits) for rate, x, each, firm in free]

    reached, errors = rodas4_step(lambda point: resting(point) + [ONE] * len(timed), state + timed, step)
    # Between two edges a pulse can hide from every stage.
    edges = soft.edges(reached)
    squares = ZERO if edges is ZERO else 100 * apply("le", 2, edges) * apply("lt", BRIEFEST * plant.dt, step)
    for each, after, error, tolerance in zip(plant.states, reached, errors, tolerances, strict=False):
        # At an ignition a step can land on a root with negative concentrations, and its estimate still be small.
        if each.limits != UNLIMITED:
            error = apply("max", apply("abs", error), apply("max", each.limits[0] - after, after - each.limits[1]))
        squares += (error * (1 / tolerance)) ** 2
    return {
        "step": [*reached[: len(state)], apply("sqrt", squares)],
        "pace": [rate * plant.dt / tolerance for rate, tolerance in zip(soft(state + timed), tolerances, strict=True)],
    }


def _rest(rate: Expression, x: Expression, low: float, high: float) -> Expression:
    """Keep a state that begins a step at a limit from moving outwards."""
    least, most = where(apply("le", x, low), 0, -np.inf), where(apply("le", high, x), 0, np.inf)
    return apply("min", apply("max", rate, least), most)


def _controls(plant: Plant, frame: list[Expression]) -> dict[str, list[Expression]]:
    known = variables(0, len(plant.channels) + sum(controller.memory_size for controller in plant.controllers))
    values = plant.named(frame) | dict(zip(plant.names, known, strict=False))
    start = [cell for controller in plant.controllers for cell in controller.start(values)]
    remembered = known[len(plant.channels) :]
    memory: list[Expression] = []
    for controller in plant.controllers:  # in order, so that one can give the next its set-point
        values[controller.output], own = controller.act(values, remembered[len(memory) :][: controller.memory_size])
        memory += own
    return {"start": start, "control": [values[each.name] for each in plant.inputs] + memory}


@inner_kernel
def advance(
    code: Compiled, state: np.ndarray, frame: np.ndarray, span: float, wanted: float, trial: np.ndarray
) -> float:
    """Move `state` on by `span`, trying the step `wanted` first. Return the step to try next, or NaN on failure.

    `trial` (state + 1,) is room to work in.
    """
    left, count, end = span, len(state), frame[code.clock] + span
    for _ in range(code.most_steps):
        # Equal steps leave no sliver at the row's end.
        step = frame[-2] = left if left <= 1.1 * wanted else left / np.ceil(left / wanted - 0.1)
        call(code.step, state, frame, trial)
        error = trial[count]
        wanted = step * min(max(0.85 / np.sqrt(np.sqrt(error)), 0.2), 5.0) if error < np.inf else 0.2 * step
        if not error <= 1:
            if not wanted > SHORTEST * span:
                break
            continue
        left, stopped = left - step, False
        frame[code.clock] = end - left
        for index in range(count):
            state[index] = trial[index]
            if not code.limits[0, index] < state[index] < code.limits[1, index]:
                state[index] = min(max(state[index], code.limits[0, index]), code.limits[1, index])
                stopped |= code.strict[index]
        if stopped:
            call(code.pace, state, frame, trial)
            for index in range(count):
                limit = code.limits[int(trial[index] > 0), index]
                if code.strict[index] and abs(trial[index]) > PUSH and state[index] == limit:
                    return np.nan
        if left <= 0:
            return wanted
    return np.nan


@inner_kernel
def apply_inputs(code: Compiled, frame: np.ndarray, history: np.ndarray, inputs: np.ndarray) -> None:
    """Put this row's `inputs` into `history` (row, input), newest first, and what now acts into the frame.

    A delay that is no whole number of rows blends two, which keeps each input's integral and lets it be fitted.
    """
    for index in range(len(inputs)):
        if code.delay_slots[index] < 0:
            frame[index] = history[0, index] = inputs[index]
            continue
        for row in range(len(history) - 1, 0, -1):
            history[row, index] = history[row - 1, index]
        history[0, index] = inputs[index]
        rows = frame[code.delay_slots[index]] / code.dt
        rows = min(rows, len(history) - 1.001) if rows > 0 else 0.0
        newer, older = history[int(rows), index], history[int(rows) + 1, index]
        frame[index] = newer + (rows - int(rows)) * (older - newer)
