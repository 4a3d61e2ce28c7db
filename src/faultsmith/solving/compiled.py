"""A plant as machine code, and the kernels that carry it from one row to the next."""

import json
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from faultsmith.plants.expressions import Expression, apply, finite_or_zero, jacobian, lift, variables, where
from faultsmith.plants.plant import Plant
from faultsmith.solving.native import Library, call, kernel
from faultsmith.solving.rosenbrock import rodas4_step

SHORTEST = 1e-7  # of a row: a step this short is taken whatever its error, which carries a run across a switch
MOST_STEPS = 2000  # in one row
LONGEST_DELAY = 4  # times its given value, for a delay that is fitted or faulty


class Compiled(NamedTuple):
    """What a kernel needs of a plant. Its frame has two more slots than the plant's: the step, and the tolerance."""

    step: int  # (state, frame) -> the next state, and its error as a share of what is allowed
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


class Machine:
    """Owns a plant's code. Plants that differ only in their constants share it."""

    def __init__(self, plant: Plant) -> None:
        blank = plant.spec | {"constants": dict.fromkeys(plant.spec["constants"], 1.0), "faults": {}}
        self.plant, self._library = plant, _library(json.dumps({key: blank.get(key, {}) for key in _STRUCTURE.split()}))
        delays = [plant.delays.get(each.name) for each in plant.inputs]
        longest = max((abs(plant.constants[name]) for name in delays if name), default=-1)
        outputs = [controller.output for controller in plant.controllers]
        self.code = Compiled(
            **self._library.addresses,
            memory_size=sum(controller.memory_size for controller in plant.controllers),
            dt=plant.dt,
            limits=np.array([each.limits for each in plant.states], float).T.copy(),
            controlled=np.array([each.name in outputs for each in plant.inputs], bool),
            delay_slots=np.array([plant.slots.index(name) if name else -1 for name in delays], np.int64),
            history_rows=1 if longest < 0 else int(LONGEST_DELAY * longest / plant.dt) + 8,
        )

    def frame(self, rtol: float | None = None) -> np.ndarray:
        """Return the healthy frame, with the process's own relative tolerance or another."""
        return np.array([*self.plant.frame(), self.plant.dt, rtol or self.plant.spec["solver"]["rtol"]])


_STRUCTURE = (
    "dt time_unit states inputs outputs disturbances conditions healthy constants uncertain controllers delays "
    "programs correction conserved"
)


@lru_cache(maxsize=16)
def _library(structure: str) -> Library:
    plant = Plant(json.loads(structure))
    state, frame = variables(0, len(plant.states)), variables(1, len(plant.slots) + 2)
    uncertain = state + frame[len(plant.inputs) :][: len(plant.disturbances)]
    outputs = plant.observe(state, frame)
    sensors = [x for x, each in zip(state, plant.states, strict=True) if each.measured] + outputs
    functions = {
        "step": _step(plant, state, frame),
        "slopes": _dense(plant.rates(state, frame), uncertain),
        "outputs": outputs,
        "sensing": sensors + _dense(sensors, uncertain),
    }
    return Library(functions | _controls(plant, frame))


def _dense(results: list[Expression], by: list[Expression]) -> list[Expression]:
    return [finite_or_zero(lift(row.get(at, 0))) for row in jacobian(results, by) for at in range(len(by))]


def _step(plant: Plant, state: list[Expression], frame: list[Expression]) -> list[Expression]:
    def rates(point: list[Expression]) -> list[Expression]:
        """A state rests at a limit while its rate points outwards, as a tank does when empty or full."""
        free = zip(plant.rates(point, frame), state, plant.states, strict=True)
        return [
            where(
                apply("le", x, each.limits[0]),
                apply("max", rate, 0),
                where(apply("le", each.limits[1], x), apply("min", rate, 0), rate),
            )
            for rate, x, each in free
        ]

    reached, errors = rodas4_step(rates, state, frame[-2])
    shares = []
    for each, before, error in zip(plant.states, state, errors, strict=True):
        size = max(map(abs, each.range)) or min(max(map(abs, each.limits)), 1)
        shares.append((error / (apply("abs", before) + 0.01 * size)) ** 2)
    return [*reached, apply("sqrt", reduce(Expression.__add__, shares)) / frame[-1]]


def _controls(plant: Plant, frame: list[Expression]) -> dict[str, list[Expression]]:
    known = variables(0, len(plant.channels) + sum(controller.memory_size for controller in plant.controllers))
    values = dict(zip(plant.slots, frame, strict=False)) | dict(zip(plant.names, known, strict=False))
    start = [cell for controller in plant.controllers for cell in controller.start(values)]
    remembered = known[len(plant.channels) :]
    memory: list[Expression] = []
    for controller in plant.controllers:  # in order, so that one can give the next its set-point
        values[controller.output], own = controller.act(values, remembered[len(memory) :][: controller.memory_size])
        memory += own
    return {"start": start, "control": [values[each.name] for each in plant.inputs] + memory}


@kernel
def advance(
    code: Compiled, state: np.ndarray, frame: np.ndarray, span: float, wanted: float, trial: np.ndarray
) -> float:
    """Move `state` on by `span`, trying the step `wanted` first. Return the step to try next, or NaN on failure.

    `trial` (state + 1,) is room to work in.
    """
    left, count = span, len(state)
    for _ in range(MOST_STEPS):
        step = left / max(np.ceil(left / wanted - 0.1), 1.0)  # equal steps leave no sliver at the row's end
        frame[-2] = step
        call(code.step, state, frame, trial)
        error = trial[count]
        if not error < np.inf:
            if step <= SHORTEST * span:
                break
            wanted = 0.2 * step
            continue
        wanted = max(step * min(max(0.85 / np.sqrt(np.sqrt(error)), 0.2), 5.0), SHORTEST * span)
        if error <= 1 or step <= 1.2 * SHORTEST * span:
            for index in range(count):
                state[index] = min(max(trial[index], code.limits[0, index]), code.limits[1, index])
            left -= step
            if left <= 1e-12 * span:
                return wanted
    return np.nan


@kernel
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
        rows = min(max(frame[code.delay_slots[index]] / code.dt, 0.0), len(history) - 1.001)
        newer, older = history[int(rows), index], history[int(rows) + 1, index]
        frame[index] = newer + (rows - int(rows)) * (older - newer)
