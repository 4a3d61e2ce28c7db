"""What is known of an uncertain constant before it is fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.plants.channels import Interval, interval, is_number

UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Prior:
    """Log-normal about `given` if `relative`, and else normal. A *shift* is a distance from it, in `spread`s."""

    given: float
    spread: float
    relative: bool
    bounds: Interval = UNBOUNDED

    @classmethod
    def parse(cls, name: str, given: float, spec: Any, floor: float = -np.inf) -> "Prior":
        """Build a prior from its entry under `uncertain` in a process's YAML."""
        entry = spec if isinstance(spec, Mapping) else {"spread": spec}
        sizes = [entry[key] for key in ("spread", "sd") if key in entry]
        low, high = interval(f"the bounds of {name}", entry["bounds"]) if "bounds" in entry else UNBOUNDED
        spread = sizes[0] if sizes else (high - low) / 2
        if set(entry) - {"spread", "sd", "bounds"} or len(sizes) > 1 or not (is_number(spread) and spread > 0):
            raise InputError(
                f"process.uncertain.{name} must be a relative spread above 0, or have a spread or an sd, or bounds, "
                f"as in {{sd: 2, bounds: [0, 10]}}; it is {spec!r}"
            )
        low = max(low, floor)
        if not low <= given <= high:
            raise InputError(f"process.constants.{name}={given:g} lies outside its bounds, {low:g} to {high:g}")
        # No share of 0 is a spread, so there the number counts in the constant's own unit.
        return cls(float(given), float(spread), "spread" in entry and given != 0, (low, high))

    def value(self, shift: Any) -> Any:
        """Return the constant at one shift or many."""
        moved = self.given * np.exp(self.spread * shift) if self.relative else self.given + self.spread * shift
        return np.clip(moved, *self.bounds)

    def slope(self, shift: float) -> float:
        """Return the constant's derivative by the shift."""
        return float(self.spread * (self.value(shift) if self.relative else 1))

    def shift(self, value: float) -> float:
        """Return the shift at which the constant has a value; infinite if it never has."""
        if not self.relative:
            return (value - self.given) / self.spread
        return float(np.log(value / self.given) / self.spread) if value / self.given > 0 else -np.inf


def read_priors(spec: Mapping[str, Any]) -> dict[str, Prior]:
    """Return the priors of a process's uncertain constants. A delay is never below 0."""
    constants, delays = spec["constants"], spec.get("delays", {}).values()
    if unknown := [name for name in spec["uncertain"] if name not in constants]:
        raise InputError(f"process.uncertain names {unknown[0]!r}; choose from {', '.join(constants)}")
    return {
        name: Prior.parse(name, constants[name], entry, 0.0 if name in delays else -np.inf)
        for name, entry in spec["uncertain"].items()
    }
