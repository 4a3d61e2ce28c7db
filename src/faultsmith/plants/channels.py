"""A process's channels, and the checks on the numbers that describe it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from faultsmith.errors import InputError

Interval = tuple[float, float]
UNLIMITED = (-1e12, 1e12)
KEYS = ("unit", "range", "limits", "noise", "measured", "starts_at", "levels", "moves_every")


@dataclass(frozen=True)
class Channel:
    """A state, an input or an output: the range it is drawn from, its physical limits and its sensor's noise."""

    name: str
    unit: str
    range: Interval
    limits: Interval
    noise: float
    measured: bool
    starts_at: str | None  # the measured state that an unmeasured one equals when a run begins
    levels: tuple[float, ...] = ()  # the only values of an input such as an on/off valve
    moves_every: float | None = None  # the mean time between changes of a simulated input

    @classmethod
    def parse(cls, name: str, spec: Any) -> "Channel":
        """Build a channel from its entry in a process's YAML."""
        if not isinstance(spec, Mapping) or "range" not in spec or set(spec) - set(KEYS):
            raise InputError(f"channel {name} needs a range, and may have {', '.join(KEYS)}; it has {spec!r}")
        unit, noise = spec.get("unit", ""), spec.get("noise", 0)
        low, high = interval(f"the range of {name}", spec["range"])
        floor, ceiling = interval(f"the limits of {name}", spec.get("limits", UNLIMITED))
        if low < floor or high > ceiling:
            raise InputError(
                f"the range of {name}, {low:g} to {high:g} {unit}, passes its physical limits, {floor:g} to {ceiling:g}"
            )
        if not is_number(noise) or noise < 0:
            raise InputError(f"the noise of {name} must be a number, 0 or more, not {noise!r}")
        levels, pace = spec.get("levels", ()), spec.get("moves_every")
        if not isinstance(levels, list | tuple) or not all(is_number(each) and low <= each <= high for each in levels):
            raise InputError(f"the levels of {name} must be a list of numbers within its range, not {levels!r}")
        if pace is not None and not (is_number(pace) and pace > 0):
            raise InputError(f"moves_every of {name} must be a time above 0, not {pace!r}")
        measured, starts_at = spec.get("measured", True), spec.get("starts_at")
        return cls(name, unit, (low, high), (floor, ceiling), noise, measured, starts_at, tuple(levels), pace)


def interval(name: str, value: Any) -> Interval:
    """Read a number or a [low, high] pair."""
    ends = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value, value]
    if len(ends) != 2 or not all(map(is_number, ends)) or ends[0] > ends[1]:
        raise InputError(f"{name} must be a number or a range [low,high], not {value!r}")
    return float(ends[0]), float(ends[1])


def is_number(value: Any) -> bool:
    """Whether `value` is a finite number."""
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
