"""A plant as it runs: rates and sensors as functions of its states, inputs, disturbances and constants."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.plants.built_in import programs_of
from faultsmith.plants.channels import UNLIMITED, Channel, interval, is_number
from faultsmith.plants.controllers import parse_controller
from faultsmith.plants.correction import added_rates, entry_values, free_directions
from faultsmith.plants.expressions import (
    OPERATIONS,
    ZERO,
    Expression,
    apply,
    clamp,
    in_order,
    lift,
    singular_at,
    variables,
)
from faultsmith.plants.faults import HEALTHY, Fault
from faultsmith.plants.interpreter import TIME, check_programs, interpreter
from faultsmith.plants.recording import record_file

RESERVED = ("fault", "fault_size")  # columns of a record


@dataclass(frozen=True)
class Disturbance:
    """An unmeasured quantity that wanders about `mean` with the sd `spread`, and forgets in about `time`."""

    name: str
    mean: float
    spread: float
    time: float

    @classmethod
    def parse(cls, name: str, spec: Any) -> "Disturbance":
        """Build a disturbance from its entry in a process's YAML."""
        keys = ("mean", "spread", "time")
        whole = isinstance(spec, Mapping) and set(spec) == set(keys) and all(map(is_number, spec.values()))
        if not whole or min(spec["spread"], spec["time"]) <= 0:
            raise InputError(f"disturbance {name} needs a mean, and a spread and a time above 0; it has {spec!r}")
        return cls(name, *(float(spec[key]) for key in keys))


class Plant:
    """Built from a process's spec with its recorded programs. It imports no torch, and knows nothing of hazard.

    `channels` are the states, the inputs and then the outputs. `tags` are those that are measured, and `sensors` the
    tags that the equations predict. The equations see a state and a *frame*: the inputs, the disturbances, the
    constants, the time, and a source for each state's balance. Conditions count as constants, at their healthy values.
    """

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.programs = programs_of(spec)
        self.spec, self.dt, self.time_unit = dict(spec), float(spec["dt"]), spec["time_unit"]
        self.states, self.inputs, self.outputs = (
            [Channel.parse(*entry) for entry in spec.get(key, {}).items()] for key in ("states", "inputs", "outputs")
        )
        self.channels = self.states + self.inputs + self.outputs
        self.names = [channel.name for channel in self.channels]
        self.tags = [channel for channel in self.channels if channel.measured]
        self.sensors = [channel for channel in self.tags if channel not in self.inputs]
        self.disturbances = [Disturbance.parse(*entry) for entry in spec.get("disturbances", {}).items()]
        conditions = spec["conditions"] | spec["healthy"]
        self.constants = {name: float(np.mean(interval(name, span))) for name, span in conditions.items()}
        self.constants |= spec["constants"]
        self.delays: dict[str, str] = spec.get("delays", {})
        self._check()
        self.slots = [each.name for each in self.inputs] + [each.name for each in self.disturbances]
        self.slots += [*self.constants, "time", *(f"source of {each.name}" for each in self.states)]

        inputs, readings = {each.name: each for each in self.inputs}, [each.name for each in self.tags]
        self.controllers = [
            parse_controller(inputs[name], entry, [*readings, *self.constants], self.dt, self.programs)
            for name, entry in spec.get("controllers", {}).items()
        ]
        targets = {
            "constant": [*self.constants, *(each.name for each in self.disturbances)],
            "sensor": readings,
            "actuator": list(inputs),
            "balance": [each.name for each in self.states],
        }
        self.faults = {name: Fault.parse(name, entry, targets) for name, entry in spec.get("faults", {}).items()}
        self._check_faults()

    @property
    def free_inputs(self) -> np.ndarray:
        """Mark the tags (tag,) that are inputs, and that no declared controller moves."""
        controlled = [controller.output for controller in self.controllers]
        return np.array([each in self.inputs and each.name not in controlled for each in self.tags])

    def replace(self, **changes: Any) -> "Plant":
        """Return the plant with some entries of its spec replaced."""
        return Plant(self.spec | changes)

    def fault(self, name: Any) -> Fault | None:
        """Return the declared fault that a setting names, or None for none."""
        if name not in (None, HEALTHY) and str(name) not in self.faults:
            raise InputError(f"unknown fault {name!r}; the process declares {', '.join(self.faults) or 'none'}")
        return self.faults.get(str(name))

    def frame(self) -> np.ndarray:
        """Return the frame (slot,) of the healthy plant, with each input in the middle of its range."""
        values = [np.mean(each.range) for each in self.inputs] + [each.mean for each in self.disturbances]
        return np.array([*values, *self.constants.values(), 0, *[0] * len(self.states)], float)

    def columns(self, channels: list[Channel]) -> np.ndarray:
        """Return the positions of some channels among all."""
        return np.array([self.names.index(channel.name) for channel in channels], np.int64)

    def rates(self, state: list[Expression], frame: list[Expression]) -> list[Expression]:
        """Return each state's time derivative. A state with no equation has none but its source."""
        results, sources = self._run("equations", state, frame), frame[len(self.slots) - len(self.states) :]
        rates = [source + results.get(each.name, 0) for each, source in zip(self.states, sources, strict=False)]
        if not (entries := self._corrections(state, frame)):
            return rates
        directions, _ = free_directions(self.spec["conserved"], self.names[: len(state)])
        added = added_rates(self.states, state, directions, entries[len(self.spec["uncertain"]) :])
        return list(map(Expression.__add__, rates, added))

    def observe(self, state: list[Expression], frame: list[Expression]) -> list[Expression]:
        """Return each output's true value."""
        results = self._run("outputs", state, frame) if self.outputs else {}
        return [lift(results[each.name]) for each in self.outputs]

    def dependencies(self) -> list[set[str]]:
        """Return for each state's rate, and then each output, the names of the states and slots that it reads."""
        state, frame = variables(0, len(self.states)), variables(1, len(self.slots))
        names = dict(zip([*state, *frame], [*self.names[: len(state)], *self.slots], strict=True))
        results = [*self.rates(state, frame), *self.observe(state, frame)]
        return [{names[node] for node in in_order([each]) if node in names} for each in results]

    def named(self, frame: list[Expression]) -> dict[str, Expression]:
        """Return a frame's slots as programs name them. Time stands at 0 while a plant settles."""
        values = dict(zip(self.slots, frame, strict=False))
        return {TIME: clamp(values["time"], min=0)} | values

    def _run(self, program: str, state: list[Expression], frame: list[Expression]) -> dict[str, Any]:
        values = self.named(frame) | {each.name: x for each, x in zip(self.states, state, strict=True)}
        for name, shift in zip(self.spec["uncertain"], self._corrections(state, frame), strict=False):
            values[name] = values[name] if shift is ZERO else values[name] * apply("exp", shift)
        run = interpreter(self.programs[program], OPERATIONS)
        # A solver's trial points may pass a limit, where a root, a logarithm or a quotient has no value.
        delicate = singular_at(map(lift, run(values).values()))
        for each, x in zip(self.states, state, strict=True):
            if x in delicate and each.limits != UNLIMITED:
                values[each.name] = clamp(x, *each.limits)
        return run(values)

    def _corrections(self, state: list[Expression], frame: list[Expression]) -> list[Expression]:
        if not self.spec.get("correction"):
            return []
        named = self.named(frame)
        known = [*state, *frame[: len(self.inputs)], *(named[name] for name in self.spec["conditions"])]
        return entry_values(self.spec["correction"], known, named)

    def _check(self) -> None:
        everything = [*self.names, *(each.name for each in self.disturbances), *self.spec["conditions"]]
        everything += [*self.spec["constants"], "run", "time"]
        if repeated := [name for name in everything if everything.count(name) > 1]:
            raise InputError(f"the name {repeated[0]!r} is taken twice in the process")
        if wrong := [name for name, value in self.constants.items() if not is_number(value)]:
            raise InputError(f"process.constants.{wrong[0]} must be a number, not {self.constants[wrong[0]]!r}")
        if not self.sensors or not all(each.measured for each in self.inputs + self.outputs):
            raise InputError("a process needs a measured state or an output, and only a state can be unmeasured")
        if not 0 < self.dt < np.inf:
            raise InputError(f"process.dt must be a number above 0, not {self.dt!r}")
        programs, inputs = self.programs, [each.name for each in self.inputs]
        check_programs(programs)
        outputs, computed = [each.name for each in self.outputs], programs.get("outputs", {}).get("results", {})
        for what, used, allowed in (
            ("equations returns", programs["equations"]["results"], [each.name for each in self.states]),
            ("outputs returns", computed, outputs),
            ("the function outputs does not return", outputs, computed),
            ("process.controllers names", self.spec.get("controllers", {}), inputs),
            ("process.delays names", self.delays, inputs),
            ("process.delays names", map(str, self.delays.values()), self.constants),
            ("process.uncertain names", self.spec["uncertain"], self.constants),
            ("starts_at names", [each.starts_at for each in self.states if each.starts_at], self.names),
        ):
            if unknown := [name for name in used if name not in allowed]:
                raise InputError(f"{what} {unknown[0]!r}; there is {', '.join(allowed) or 'none'}")

    def _check_faults(self) -> None:
        used = set().union(*self.dependencies())
        healthy = dict(zip(self.slots, self.frame(), strict=True))
        for fault in self.faults.values():
            if fault.place not in ("constant", "actuator") or fault.target in self.delays.values():
                continue
            if fault.target not in used:
                raise InputError(f"fault {fault.name} acts on nothing: no equation or output uses {fault.target}")
            if fault.place == "constant" and fault.kind != "bias" and healthy[fault.target] == 0:
                raise InputError(f"fault {fault.name} acts on nothing: {fault.target} is 0, so give it kind: bias")


def load_plant(spec: Mapping[str, Any]) -> Plant:
    """Build a plant from the user's own settings, which may name a Python file to run."""
    plant = Plant(record_file(spec) if "file" in spec else spec)
    if taken := [name for name in RESERVED if name in plant.names]:
        raise InputError(f"a channel cannot be called {taken[0]}: records have a column of that name")
    return plant
