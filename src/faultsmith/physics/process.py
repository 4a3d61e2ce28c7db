"""What faultsmith needs to know of a plant: its channels, regions and equations."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from faultsmith.errors import InputError

Interval = tuple[float, float]


class Dynamics(Protocol):
    """The equations at fixed inputs and conditions. States are (state, batch)."""

    def __call__(self, state: Tensor) -> Tensor:
        """Return the time derivative of `state`."""

    def resolvent(self, state: Tensor, shift: Tensor | float, damped: bool = False) -> Callable[[Tensor], Tensor]:
        """Return v -> (shift I - J)^-1 v, for the Jacobian J at `state`.

        With `damped`, J leaves out self-accelerating terms, so no positive shift meets a pole.
        """


@dataclass(frozen=True)
class Channel:
    """A state or an input: the range it is drawn from, its physical limits and its sensor's noise."""

    name: str
    unit: str
    range: Interval
    limits: Interval
    noise: float


class Process(ABC):
    """A plant, built from a plain mapping like conf/process/wgs.yaml. Subclasses add the equations.

    Runs are (batch, time, channel), states before inputs. A row's inputs act until the next row.
    `constants` are scalar tensors, so gradients can reach them.
    """

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.spec = dict(spec)
        self.rows: int = spec["rows"]
        self.dt: float = spec["dt"]
        self.hold: int = spec["hold"]
        if self.rows < 2 or self.hold < 1 or not self.dt > 0:
            raise InputError("process.rows must be at least 2, process.hold at least 1 and process.dt positive")
        self.states = _channels(spec["states"])
        self.inputs = _channels(spec["inputs"])
        self.channels = self.states + self.inputs
        self.names = [channel.name for channel in self.channels]
        self.conditions = {name: interval(name, span) for name, span in spec["conditions"].items()}
        self.constants = {name: _constant(name, value) for name, value in spec["constants"].items()}

    @abstractmethod
    def dynamics(self, drive: Tensor) -> Dynamics:
        """Return the equations for `drive`: inputs, then conditions, as (input + condition, batch)."""

    @abstractmethod
    def hazard(self, values: Tensor) -> dict[str, Tensor]:
        """Return the contributions (batch,) whose sum is each run's hazard score."""

    def indicators(self, values: Tensor) -> dict[str, Tensor]:
        """Return the figures (batch,) by whose distributions generated runs are compared with true ones."""
        return self.hazard(values)

    def noise(self) -> Tensor:
        """Return each channel's sensor noise (channel,), as a standard deviation."""
        return torch.tensor([channel.noise for channel in self.channels], dtype=torch.float64)

    def bounds(self, kind: str) -> Tensor:
        """Return each channel's "range" or "limits" as (2, channel)."""
        return torch.tensor([getattr(channel, kind) for channel in self.channels], dtype=torch.float64).T

    def boxes(self, region: str) -> tuple[Tensor, Tensor]:
        """Return a region's shares (box,) and corners (box, 2, condition)."""
        if region not in self.spec["regions"]:
            raise InputError(f"unknown region {region!r}; choose from {', '.join(self.spec['regions'])}")
        boxes = self.spec["regions"][region]
        shares = torch.tensor([box["share"] for box in boxes], dtype=torch.float64)
        corners = [self.corners({name: box[name] for name in self.conditions}) for box in boxes]
        return shares / shares.sum(), torch.stack(corners)

    def corners(self, request: Mapping[str, Any]) -> Tensor:
        """Return the box (2, condition) of a number or range for each condition, if it is allowed."""
        spans = []
        for name, (floor, ceiling) in self.conditions.items():
            low, high = interval(f"conditions.{name}", request[name])
            if low < floor or high > ceiling:
                raise InputError(f"conditions.{name}={request[name]} is outside its range, {floor:g} to {ceiling:g}")
            spans.append((low, high))
        return torch.tensor(spans, dtype=torch.float64).T


def interval(name: str, value: Any) -> Interval:
    """Read a number or a [low, high] pair."""
    ends = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value, value]
    if len(ends) != 2 or not all(map(_is_number, ends)) or ends[0] > ends[1]:
        raise InputError(f"{name} must be a number or a range [low,high], not {value!r}")
    return float(ends[0]), float(ends[1])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _constant(name: str, value: Any) -> Tensor:
    if not _is_number(value):
        raise InputError(f"process.constants.{name} must be a number, not {value!r}")
    return torch.tensor(float(value), dtype=torch.float64)


def _channels(specs: Mapping[str, Mapping[str, Any]]) -> list[Channel]:
    channels = []
    for name, spec in specs.items():
        low, high = interval(f"the range of {name}", spec["range"])
        floor, ceiling = interval(f"the limits of {name}", spec["limits"])
        if low < floor or high > ceiling:
            raise InputError(
                f"the range of {name}, {low:g} to {high:g} {spec['unit']}, "
                f"passes its physical limits, {floor:g} to {ceiling:g}"
            )
        channels.append(Channel(name, spec["unit"], (low, high), (floor, ceiling), spec["noise"]))
    return channels
