"""Controllers: readings in, a manipulated input out, once a row, with a memory of their own."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from faultsmith.errors import InputError
from faultsmith.plants.channels import Channel, Interval, interval, is_number
from faultsmith.plants.expressions import OPERATIONS, Expression, Term, clamp, lift
from faultsmith.plants.interpreter import Program, interpreter

Values = Mapping[str, Expression]
PID_KEYS = ("measures", "setpoint", "gain", "integral", "derivative", "limits")


@dataclass(frozen=True)
class PID:
    """With e = reading - setpoint: I = clip(I + integral e dt), output = clip(I + gain e + derivative d reading/dt)."""

    output: str
    measures: str
    setpoint: str | float
    gain: float
    integral: float
    derivative: float
    limits: Interval
    dt: float
    memory_size = 2

    def _error(self, values: Values) -> Expression:
        return values[self.measures] - (values[self.setpoint] if isinstance(self.setpoint, str) else self.setpoint)

    def start(self, values: Values) -> list[Expression]:
        """Return the memory with which the output carries on from its present value without a bump."""
        taken = (self.gain + self.integral * self.dt) * self._error(values)
        return [clamp(values[self.output] - taken, *self.limits), values[self.measures]]

    def act(self, values: Values, memory: list[Expression]) -> tuple[Expression, list[Expression]]:
        """Return the output and the next memory."""
        error, reading = self._error(values), values[self.measures]
        integral = clamp(memory[0] + self.integral * self.dt * error, *self.limits)
        output = integral + self.gain * error + self.derivative / self.dt * (reading - memory[1])
        return clamp(output, *self.limits), [integral, reading]


@dataclass(frozen=True)
class OwnController:
    """A user's function of the readings, constants and `memory`, which returns the output and the next memory."""

    output: str
    program: Program
    memory: Mapping[str, float]

    @property
    def memory_size(self) -> int:
        return len(self.memory)

    def start(self, values: Values) -> list[Expression]:
        """Return the memory as declared."""
        return [lift(value) for value in self.memory.values()]

    def act(self, values: Values, memory: list[Expression]) -> tuple[Expression, list[Expression]]:
        """Return the output and the next memory."""
        remembered: dict[str, Term] = dict(zip(self.memory, memory, strict=True))
        results = remembered | interpreter(self.program, OPERATIONS)({**values, **remembered})
        return lift(results[self.output]), [lift(results[name]) for name in self.memory]


Controller = PID | OwnController


def parse_controller(
    output: Channel, spec: Any, readings: Collection[str], dt: float, programs: Mapping[str, Program]
) -> Controller:
    """Build the controller of the input `output` from its entry in a process's YAML."""
    place = f"the controller of {output.name}"
    if isinstance(spec, Mapping) and "function" in spec and not set(spec) - {"function", "memory"}:
        memory, program = spec.get("memory", {}), programs.get(f"controller {output.name}", {"results": {}})
        if not isinstance(memory, Mapping) or not all(map(is_number, memory.values())):
            raise InputError(f"the memory of {place} must map names to their first values")
        if not {output.name} <= set(program["results"]) <= {output.name, *memory}:
            raise InputError(f"{place} must return {', '.join([output.name, *memory])} and nothing else")
        return OwnController(output.name, program, memory)
    if not isinstance(spec, Mapping) or not {"measures", "setpoint"} <= set(spec) <= set(PID_KEYS):
        raise InputError(
            f"{place} needs measures and setpoint, and may have {', '.join(PID_KEYS[2:])}; "
            f"or else function and memory. It has {spec!r}"
        )
    for name in (spec["measures"], *([] if is_number(spec["setpoint"]) else [spec["setpoint"]])):
        if not isinstance(name, str) or name not in readings:
            raise InputError(f"{place} reads {name!r}; choose from {', '.join(readings)}")
    gains = [spec.get(key, 0) for key in ("gain", "integral", "derivative")]
    if not all(map(is_number, gains)) or not any(gains):
        raise InputError(f"{place} needs a number for gain, integral or derivative")
    limits = interval(f"the limits of {place}", spec.get("limits", output.limits))
    return PID(output.name, spec["measures"], spec["setpoint"], gains[0], gains[1], gains[2], limits, dt)
