"""A named fault: what it acts on, how, and at what sizes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.plants.channels import Interval, interval

HEALTHY, UNKNOWN = "healthy", "unknown"
# What a fault can act on, and in which ways. The first is the default.
KINDS = {
    "constant": ("loss", "gain", "bias"),
    "sensor": ("bias", "gain", "drift", "frozen"),
    "actuator": ("stuck", "weak"),
    "balance": ("bias",),
}
HELD = ("frozen", "stuck")  # these have no size


@dataclass(frozen=True)
class Fault:
    """A `loss` or `weak` takes a share away, a `gain` adds one, a `bias` adds an amount, a `drift` that much a time."""

    name: str
    place: str  # a key of KINDS
    target: str
    kind: str
    size: Interval = (1.0, 1.0)
    either_sign: bool = False

    @classmethod
    def parse(cls, name: str, spec: Any, targets: Mapping[str, Collection[str]]) -> "Fault":
        """Build a fault from its entry in a process's YAML. `targets` are the names that each place offers."""
        if name in (HEALTHY, UNKNOWN):
            raise InputError(f"a fault cannot be called {name}")
        places = [place for place in KINDS if isinstance(spec, Mapping) and place in spec]
        if len(places) != 1 or set(spec) - {*places, "kind", "size", "either_sign"}:
            raise InputError(
                f"fault {name} needs one of {', '.join(KINDS)}, and may have kind, size and either_sign, "
                f"as in {{constant: UA, kind: loss, size: [0.05, 0.3]}}; it has {spec!r}"
            )
        place = places[0]
        target, kind = str(spec[place]), spec.get("kind", KINDS[place][0])
        if target not in targets[place]:
            raise InputError(
                f"fault {name} acts on nothing: there is no {place} {target!r}; "
                f"choose from {', '.join(targets[place]) or 'none'}"
            )
        if kind not in KINDS[place]:
            raise InputError(f"fault {name} has the kind {kind!r}; choose from {', '.join(KINDS[place])}")
        if kind in HELD:
            return cls(name, place, target, kind)
        size = interval(f"the size of fault {name}", spec.get("size"))
        fault = cls(name, place, target, kind, size, bool(spec.get("either_sign")))
        for end in [each for each in size if each] or [0]:
            fault.checked(end)
            fault.checked(-end if fault.either_sign else end)
        return fault

    def checked(self, size: float) -> float:
        """Return a size that a user gave, unless it has no meaning."""
        if size == 0:
            raise InputError(f"fault {self.name} acts on nothing: its size is 0")
        if self.kind in ("loss", "weak") and size > 1:
            raise InputError(f"the size of fault {self.name} is the share that is lost, so at most 1, not {size:g}")
        if self.kind == "gain" and size < -1:
            raise InputError(f"the size of fault {self.name} is a share, and {size:g} would turn {self.target}'s sign")
        return size

    def draw_size(self, rng: np.random.Generator) -> float:
        """Return a size from the declared range."""
        return float(rng.uniform(*self.size) * (rng.choice([-1, 1]) if self.either_sign else 1))

    def course(self, times: np.ndarray, size: float, onset: float, ramp: float = 0.0) -> np.ndarray:
        """Return the size (row,) at each time: 0 before `onset`, then at once or over `ramp`, the whole."""
        since = times - onset
        if self.kind == "drift":
            return size * since.clip(min=0)
        if self.kind in HELD or ramp <= 0:
            return np.where(since >= 0, size, 0.0)
        step = times[1] - times[0] if len(times) > 1 else 0
        return size * np.where(since >= 0, (since + step) / ramp, 0).clip(max=1)

    def action(self, course: np.ndarray) -> np.ndarray:
        """Return (row, 3): the factor on the target, the amount added, and 1 where it keeps its last value."""
        action = np.zeros((len(course), 3))
        action[:, 0] = 1 + {"loss": -1, "weak": -1, "gain": 1}.get(self.kind, 0) * course
        action[:, 1] = course * (self.kind in ("bias", "drift"))
        action[:, 2] = (course != 0) * (self.kind in HELD)
        return action
