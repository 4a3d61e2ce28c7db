"""What faultsmith needs to know of a plant: its channels, regions and equations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.built_in import programs_of
from faultsmith.plants.channels import Channel, interval, is_number, scales
from faultsmith.plants.correction import TAPER, free_directions
from faultsmith.plants.interpreter import TIME, check_programs, interpreter, names_read
from faultsmith.plants.priors import read_priors
from faultsmith.plants.resident import resident
from faultsmith.plants.tensor_correction import Correction
from faultsmith.plants.tensor_operations import OPERATIONS


class Process(ABC):
    """A plant, built from a plain mapping like conf/process/wgs.yaml. Subclasses add the hazard score.

    Runs are (batch, time, channel), states before inputs. A row's inputs act until the next row.
    A *drive* is (input + condition, batch). `constants` are scalar tensors, so gradients can reach them.
    Disturbances stay at their means, and controllers are left out. States with no equation are learned from data.
    """

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.spec, self.programs = dict(spec), programs_of(spec)
        check_programs(self.programs)
        self.rows: int = spec["rows"]
        self.dt = float(spec["dt"])
        self.hold: int = spec["hold"]
        self.states = [Channel.parse(*entry) for entry in spec["states"].items()]
        self.inputs = [Channel.parse(*entry) for entry in spec["inputs"].items()]
        self.channels = self.states + self.inputs
        self.names = [channel.name for channel in self.channels]
        self.measured = [channel.name for channel in self.channels if channel.measured]
        self.conditions = {name: interval(name, span) for name, span in spec["conditions"].items()}
        self.constants = {name: _constant(name, value) for name, value in spec["constants"].items()}
        self.uncertain: dict[str, Any] = spec["uncertain"]
        self.delays: dict[str, str] = spec.get("delays", {})
        self._means = {name: _constant(name, each.get("mean")) for name, each in spec.get("disturbances", {}).items()}
        equations, declared = self.programs["equations"], {*self.names, *self.conditions, *self.constants, *self._means}
        self._equations = interpreter(equations, OPERATIONS)
        self.timed = TIME in names_read(equations) - declared
        self.lawless = [each.name for each in self.states if each.name not in equations["results"]]
        self.correction = Correction.parse(spec["correction"]) if spec.get("correction") else None
        self._bounds = {
            kind: torch.tensor([getattr(channel, kind) for channel in self.channels], dtype=torch.float64).T
            for kind in ("range", "limits")
        }
        self.size = self.bounds("range")[:, : len(self.states)].abs().amax(0).clamp(min=1e-3)
        self._check()
        if self.correction:  # the directions (state, direction) that keep the conservation laws
            self.directions = torch.from_numpy(free_directions(spec["conserved"], self.names[: len(self.states)])[0])
        clock = [(-torch.inf, torch.inf, self.dt, False)] * self.timed
        solved = [
            (*each.limits, scale, each.saturates) for each, scale in zip(self.states, scales(self.states), strict=True)
        ]
        # Each state's floor, ceiling, usual size and whether it saturates (4, state, 1), with any clock last.
        self.state_table = torch.tensor(solved + clock, dtype=torch.float64).T[..., None]

    def rates(self, state: Tensor, drive: Tensor, constants: Mapping[str, Tensor]) -> Tensor:
        """Return the time derivative (state, batch) by the equations. A constant may be a scalar or (batch,)."""
        if self.timed and TIME not in constants:
            raise InputError(f"the equations read the time, v.{TIME}, which is not known here; make it an input")
        values = dict(zip([*self.names, *self.conditions], state.unbind() + drive.unbind(), strict=True))
        results, shape = self._equations({**values, **self._means, **constants}), state.shape[1:]
        rates = [results.get(channel.name, 0.0) for channel in self.states]
        # A rate may be a plain number, or depend on the constants alone.
        whole = [r if getattr(r, "shape", None) == shape else state.new_zeros(shape) + r for r in rates]
        return torch.stack(whole).to(state)

    @abstractmethod
    def hazard(self, values: Tensor) -> dict[str, Tensor]:
        """Return the contributions (batch,) whose sum is each run's hazard score."""

    def indicators(self, values: Tensor) -> dict[str, Tensor]:
        """Return the figures (batch,) by whose distributions generated runs are compared with true ones."""
        return self.hazard(values)

    def derivative(self, state: Tensor, drive: Tensor, time: Tensor | None = None) -> Tensor:
        """Return `rates` with the correction."""
        constants = self.constants | {TIME: time} if self.timed and time is not None else self.constants
        if self.correction is None:
            return self.rates(state, drive, constants)
        logs, sources = self.correction(torch.cat([state, drive])).tensor_split([len(self.uncertain)])
        varied = {name: self.constants[name] * factor for name, factor in zip(self.uncertain, logs.exp(), strict=True)}
        derivative = self.rates(state, drive, constants | varied)
        near = TAPER * resident(self.size, state)[:, None]
        low, high = resident(self.state_table, state)[:2, : len(state)]
        below, above = ((state - low) / near).clamp(0, 1), ((high - state) / near).clamp(0, 1)
        for direction, source in zip(resident(self.directions, state).T, sources, strict=True):
            push = direction[:, None] * source
            derivative = torch.addcmul(derivative, push, below.where(push < 0, above).masked_fill(push == 0, 1).amin(0))
        return derivative

    def replace(self, **changes: Any) -> Self:
        """Return the process with some entries of its spec replaced."""
        return type(self)(self.spec | changes)

    def fill_starts(self, values: Tensor) -> Tensor:
        """Return runs in which each state that starts at another's value does so."""
        values = values.clone()
        for index, channel in enumerate(self.states):
            if channel.starts_at:
                values[:, 0, index] = values[:, 0, self.names.index(channel.starts_at)]
        return values

    def snap(self, values: Tensor) -> Tensor:
        """Return runs in which each channel that has `levels`, such as an on/off valve, is at the nearest."""
        for index, channel in enumerate(self.channels):
            if channel.levels:
                levels, values = values.new_tensor(channel.levels), values.clone()
                values[..., index] = levels[(values[..., index, None] - levels).abs().argmin(-1)]
        return values

    def noise(self) -> Tensor:
        """Return each channel's sensor noise (channel,), as a standard deviation."""
        return torch.tensor([channel.noise for channel in self.channels], dtype=torch.float64)

    def bounds(self, kind: str) -> Tensor:
        """Return each channel's "range" or "limits" as (2, channel)."""
        return self._bounds[kind].clone()

    def limited(self, values: Tensor) -> Tensor:
        """Return runs (..., channel) brought inside their physical limits."""
        return values.clamp(*resident(self._bounds["limits"], values))

    def boxes(self, region: str) -> tuple[Tensor, Tensor]:
        """Return a region's shares (box,) and corners (box, 2, condition)."""
        if region not in self.spec["regions"]:
            raise InputError(f"unknown region {region!r}; choose from {', '.join(self.spec['regions'])}")
        boxes = [dict(box) for box in self.spec["regions"][region]]
        shares = torch.tensor([box.pop("share", 1) for box in boxes], dtype=torch.float64)
        return shares / shares.sum(), torch.stack([self.corners(box) for box in boxes])

    def corners(self, request: Mapping[str, Any]) -> Tensor:
        """Return the box (2, condition) of a number or range for some conditions; the others get their whole range."""
        if unknown := [name for name in request if name not in self.conditions]:
            raise InputError(
                f"unknown condition {unknown[0]!r}; the process has {', '.join(self.conditions) or 'none'}"
            )
        spans = []
        for name, (floor, ceiling) in self.conditions.items():
            low, high = interval(f"conditions.{name}", request.get(name, (floor, ceiling)))
            if low < floor or high > ceiling:
                raise InputError(f"conditions.{name}={request[name]} is outside its range, {floor:g} to {ceiling:g}")
            spans.append((low, high))
        return torch.tensor(spans, dtype=torch.float64).reshape(-1, 2).T

    def _check(self) -> None:
        states = [channel.name for channel in self.states]
        everything = [*self.names, *self.conditions, *self.constants, "run", "time"]
        if self.rows < 2:
            raise InputError("process.rows must be at least 2")
        if not set(states) & set(self.measured) or not all(channel.measured for channel in self.inputs):
            raise InputError("a process needs a measured state, and all its inputs must be measured")
        if repeated := [name for name in everything if everything.count(name) > 1]:
            raise InputError(f"the name {repeated[0]!r} is taken twice in the process")
        if unknown := [name for name in self.programs["equations"]["results"] if name not in states]:
            raise InputError(f"equations returns {unknown[0]!r}, but the states are {', '.join(states)}")
        if hidden := [name for name in self.lawless if name not in self.measured]:
            raise InputError(f"the state {hidden[0]} has neither an equation nor a measurement")
        for key, used, allowed in (
            ("delays", self.delays, [channel.name for channel in self.inputs]),
            ("delays", map(str, self.delays.values()), [*self.conditions, *self.constants]),
            ("conserved", [name for law in self.spec["conserved"] for name in law], states),
            ("headline", [self.spec["headline"]], [name for name in states if name in self.measured]),
            ("states", [each.starts_at for each in self.states if each.starts_at], self.measured),
            ("sensors", self.spec["sensors"], self.measured),
        ):
            if unknown := [name for name in used if name not in allowed]:
                raise InputError(f"process.{key} names {unknown[0]!r}; choose from {', '.join(allowed)}")
        read_priors(self.spec)


def _constant(name: str, value: Any) -> Tensor:
    if not is_number(value):
        raise InputError(f"process.constants.{name} must be a number, not {value!r}")
    return torch.tensor(float(value), dtype=torch.float64)
