"""A process's channels, and the checks on the numbers that describe it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from faultsmith.errors import InputError

Interval = tuple[float, float]
UNLIMITED = (-1e12, 1e12)
NOISE_ALLOWANCE = 10  # standard deviations
KEYS = ("unit", "range", "limits", "noise", "measured", "starts_at", "levels", "moves_every", "saturates")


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
    saturates: bool = False  # whether a state rests at its limits, as a tank's level does when it is empty or full

    @property
    def slack(self) -> float:
        """How far a reading may pass the physical limits."""
        return max(NOISE_ALLOWANCE * self.noise, (self.range[1] - self.range[0]) / 20)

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
        if not isinstance(saturates := spec.get("saturates", False), bool):
            raise InputError(f"saturates of {name} must be true or false, not {saturates!r}")
        limits = floor, ceiling
        return cls(name, unit, (low, high), limits, noise, measured, starts_at, tuple(levels), pace, saturates)


def scales(states: Sequence[Channel]) -> list[float]:
    """Return each state's usual size, from its range. One that starts at 0 may stay small beside its peers."""
    sizes = {each: max(map(abs, each.range)) for each in states}

    def guess(state: Channel) -> float:
        peers = [size for each, size in sizes.items() if size and each.unit == state.unit]
        return 0.01 * min(*peers or [1.0, *filter(None, sizes.values())], max(map(abs, state.limits)) or 1.0)

    return [size or guess(each) for each, size in sizes.items()]


def negligible(states: Sequence[Channel], solver: Mapping[str, Any]) -> list[float]:
    """Return the size below which each state's tolerance, rtol (|x| + size), turns from relative to absolute."""
    rtol, atol, steps = solver["rtol"], solver["atol"], solver["max_steps"]
    if not all(is_number(each) and each > 0 for each in (rtol, rtol if atol is None else atol, steps)):
        raise InputError("process.solver.rtol, atol and max_steps must be positive")
    return [0.01 * size if atol is None else atol / rtol for size in scales(states)]


def interval(name: str, value: Any) -> Interval:
    """Read a number or a [low, high] pair."""
    ends = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value, value]
    if len(ends) != 2 or not all(map(is_number, ends)) or ends[0] > ends[1]:
        raise InputError(f"{name} must be a number or a range [low,high], not {value!r}")
    return float(ends[0]), float(ends[1])


def is_number(value: Any) -> bool:
    """Whether `value` is a finite number."""
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
