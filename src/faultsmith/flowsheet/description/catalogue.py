"""The types of unit, their settings, and the check of one unit's entry in a flowsheet's file."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.streams import SPECIES


class Quantity(NamedTuple):
    """A setting's unit, and the values that it can take."""

    unit: str
    limits: tuple[float, float]

    @property
    def shown(self) -> str:
        """The unit as people write it."""
        return self.unit.replace("delta_degC", "K")


class UnitType(NamedTuple):
    """A unit needs one setting from each group of `needs`, and may have `may`. `port` is its second outlet."""

    needs: tuple[str, ...] = ()
    may: str = ""
    port: str | None = None


TEMPERATURE, PRESSURE, SHARE = Quantity("K", (273.16, 3000)), Quantity("bar", (0.01, 200)), Quantity("", (0, 1))
QUANTITIES = {
    **dict.fromkeys(("T", "hot_T", "cold_T"), TEMPERATURE),
    **dict.fromkeys(("P", "tail_P"), PRESSURE),
    **dict.fromkeys((*SPECIES, "others"), SHARE),
    "flow": Quantity("kmol/h", (0, 1e7)),
    "ratio": Quantity("", (0, 1e3)),
    "approach": Quantity("delta_degC", (0, 1000)),
    "efficiency": Quantity("", (0.05, 1)),
    "drop": Quantity("", (0, 0.9)),
}
TYPES = {
    "feed": UnitType(("composition", "flow ratio"), "per T P"),
    "outlet": UnitType(),
    "mixer": UnitType(),
    "splitter": UnitType(),
    "reformer": UnitType(may="T approach drop"),
    "shift": UnitType(may="T approach drop", port="liquid"),
    "burner": UnitType(may="heats drop"),
    "exchanger": UnitType(("hot_T cold_T approach",), "drop"),
    "heater": UnitType(("T",), "drop"),
    "cooler": UnitType(("T",), "drop"),
    "compressor": UnitType(("P",), "efficiency"),
    "pump": UnitType(("P",), "efficiency"),
    "turbine": UnitType(("P",), "efficiency"),
    "flash": UnitType(may="T drop", port="liquid"),
    "separator": UnitType(("others",), f"{' '.join(SPECIES)} tail_P drop", port="tail"),
}
REACTIVE = ("reformer", "shift", "burner")
NOT_NUMBERS = ("type", "composition", "per", "heats")
LINK = re.compile(r"[\w-]+\.[A-Za-z]\w*")  # another unit's setting
DEFAULTS = {
    "feed": {"T": 298.15, "P": 1.01325},
    **{kind: {"efficiency": 0.75} for kind in ("compressor", "pump", "turbine")},
}


def quantity(key: str) -> Quantity:
    """Describe a setting. A splitter's are called to_NAME."""
    return QUANTITIES.get(key, SHARE)


def checked_unit(name: str, entry: Any, drop: Any) -> dict[str, Any]:
    """Return a unit's settings with its defaults filled in. `drop` is the flowsheet's usual loss of pressure."""
    entry = entry if isinstance(entry, Mapping) else {}
    if cramped := [key for key in entry if ":" in str(key)]:
        raise InputError(f"{cramped[0]} in unit {name} needs a space after its colon")
    kind = entry.get("type")
    if not isinstance(kind, str) or kind not in TYPES:
        raise InputError(f"unit {name} has the unknown type {kind!r}; choose from {', '.join(TYPES)}")
    allowed = " ".join([*TYPES[kind].needs, TYPES[kind].may]).split()
    for group in TYPES[kind].needs:
        if len(entry.keys() & group.split()) != 1:
            raise InputError(f"the {kind} {name} needs {'exactly one of ' * (' ' in group)}{group.replace(' ', ', ')}")
    unit = DEFAULTS.get(kind, {}) | ({"drop": drop} if "drop" in allowed else {}) | dict(entry)
    for key, value in unit.items():
        if key != "type" and key not in allowed and not (kind == "splitter" and str(key).startswith("to_")):
            raise InputError(f"the {kind} {name} has no setting {key!r}; choose from {', '.join(allowed) or 'none'}")
        if key not in NOT_NUMBERS and not (isinstance(value, str) and LINK.fullmatch(value)):
            check_range(f"{name}.{key}", value, quantity(key))
    if kind == "feed":
        unit["composition"] = _composition(name, unit["composition"])
        if ("ratio" in unit) != isinstance(unit.get("per"), str):
            raise InputError(f"the feed {name} needs ratio and per together, as in ratio: 3, per: CH4")
    if kind == "burner":
        heated = unit.get("heats", [])
        unit["heats"] = list(dict.fromkeys(map(str, heated if isinstance(heated, list) else [heated])))
    return unit


def check_range(name: str, value: Any, allowed: Quantity) -> None:
    """Refuse a value that is neither a possible number nor a range of them."""
    ends = value if isinstance(value, list) and len(value) == 2 else [value]
    low, high = allowed.limits
    if not all(type(end) in (int, float) and low <= end <= high for end in ends) or ends != sorted(set(ends)):
        span = f"{low:g} to {high:g} {allowed.shown}".strip()
        raise InputError(f"{name} must be a number or a rising range [low, high] within {span}, not {value!r}")


def _composition(name: str, shares: Any) -> dict[str, float]:
    if not isinstance(shares, Mapping) or not all(type(x) in (int, float) and x >= 0 for x in shares.values()):
        raise InputError(f"the composition of {name} must give mole fractions, as in {{O2: 0.21, N2: 0.79}}")
    if unknown := [str(species) for species in shares if species not in SPECIES]:
        raise InputError(f"{name} holds the unknown species {unknown[0]}; choose from {', '.join(SPECIES)}")
    if not math.isclose(whole := sum(shares.values()), 1, abs_tol=1e-3):
        raise InputError(f"the mole fractions of {name} add up to {whole:g}, not 1")
    return {species: share / whole for species, share in shares.items()}
