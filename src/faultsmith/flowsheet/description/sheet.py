"""A flowsheet: its units and streams, its set-points, and which species can be where."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.catalogue import NOT_NUMBERS, checked_unit, quantity
from faultsmith.flowsheet.description.streams import CH4, CO, CO2, H2, H2O, SPECIES
from faultsmith.flowsheet.description.wiring import Node, connect, flow_order, share_key

KEYS = ("name", "drop", "units", "streams")
MOST_UNITS = 200
NO_FLOW = 1e-9  # kmol/h; stands for 0 on a logarithmic scale
Settings = dict[str, dict[str, np.ndarray]]  # by unit and key, each (sample,)


class SetPoint(NamedTuple):
    """A setting that is given as a range. A feed's flow is spread evenly in its logarithm, unless it starts at 0."""

    unit: str
    key: str
    low: float
    high: float

    @property
    def name(self) -> str:
        """As in SMR.T."""
        return f"{self.unit}.{self.key}"


class Flowsheet:
    """Built from the content of a flowsheet's file, which it checks."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.spec, self.name = dict(spec), str(spec.get("name"))
        try:
            self._read(spec)
        except InputError as error:
            raise InputError(f"flowsheet {self.name}: {error}") from None

    def _read(self, spec: Mapping[str, Any]) -> None:
        if unknown := [key for key in spec if key not in KEYS]:
            raise InputError(f"unknown key {unknown[0]!r}; choose from {', '.join(KEYS)}")
        if not isinstance(units := spec.get("units"), Mapping) or not 0 < len(units) <= MOST_UNITS:
            raise InputError(f"units must map 1 to {MOST_UNITS} names to their settings")
        if odd := [
            name for name in (self.name, *units) if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name))
        ]:
            raise InputError(f"the name {odd[0]!r} must be text of letters, digits, _ and -; put quotes around NO or 1")
        self.units = {name: checked_unit(name, entry, spec.get("drop", 0.0)) for name, entry in units.items()}
        self.nodes, self.streams = connect(self.units, spec.get("streams"))
        self.order, self.recycles = flow_order(self.nodes, self.streams)
        self.set_points = [
            SetPoint(name, key, *value)
            for name, unit in self.units.items()
            for key, value in unit.items()
            if key not in NOT_NUMBERS and isinstance(value, list)
        ]
        self.outlets = [node.inlets[0] for node in self.nodes.values() if node.type == "outlet"]
        if not self.outlets:
            raise InputError("there is no outlet")
        self.settings(self.at(np.ones((1, len(self.set_points)))))  # finds broken links, and shares past 1

    def at(self, places: np.ndarray) -> np.ndarray:
        """Return the set-points (sample, set-point) at `places` from 0 to 1 within their ranges."""
        low, high, logarithmic = self._ranges
        spread = low + (high - low) * places
        points = np.exp(spread, out=spread, where=logarithmic)
        return np.where(logarithmic & (points < 2 * NO_FLOW), 0, points)

    def places(self, points: np.ndarray) -> np.ndarray:
        """Undo `at`."""
        low, high, logarithmic = self._ranges
        return (np.log(np.maximum(points, NO_FLOW), out=points.astype(float), where=logarithmic) - low) / (high - low)

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        logarithmic = np.array([point.key == "flow" and point.low > 0 for point in self.set_points], bool)
        ends = np.array([[point.low, point.high] for point in self.set_points], float).reshape(-1, 2).T
        low, high = np.log(ends, out=ends, where=logarithmic)
        return low, high, logarithmic

    def settings(self, points: np.ndarray) -> Settings:
        """Return every unit's numbers for set-points (sample, set-point), with each feed's flow and each share."""
        varied = {(point.unit, point.key): column for point, column in zip(self.set_points, points.T, strict=True)}

        def value(name: str, key: str, asked: tuple[str, ...] = ()) -> np.ndarray:
            unit, label = self.units.get(name, {}), f"{name}.{key}"
            if label in asked:
                raise InputError(f"{label} is given in terms of itself")
            if key == "flow" and "per" in unit:
                return value(name, "ratio", (*asked, label)) * value(unit["per"], key, (*asked, label))
            if (
                key not in unit
                or key in NOT_NUMBERS
                or (asked and asked[-1].endswith("flow") and key not in ("flow", "ratio"))
            ):
                raise InputError(f"{asked[-1]} refers to {label.rstrip('.')}, which is not a number of this flowsheet")
            if isinstance(link := unit[key], str):
                other, _, other_key = link.partition(".")
                found = value(other, other_key, (*asked, label))
                if quantity(other_key) != quantity(key):
                    raise InputError(f"{label} refers to {link}, which is another kind of quantity")
                return found
            return varied[name, key] if (name, key) in varied else np.full(len(points), float(unit[key]))

        settings = {
            name: {key: value(name, key) for key in [*unit, *["flow"] * ("per" in unit)] if key not in NOT_NUMBERS}
            for name, unit in self.units.items()
        }
        for node in (node for node in self.order if node.type == "splitter"):
            rest = np.ones(len(points)) - sum(settings[node.unit].values())
            if (rest < -1e-12).any():
                raise InputError(f"the shares of {node.name} add up to more than 1")
            for outlet in node.outlets:
                settings[node.unit].setdefault(share_key(self.streams[outlet]), np.maximum(rest, 0))
        return settings

    def composition(self, feed: Node) -> np.ndarray:
        """Return a feed's mole fractions (species,)."""
        return np.array([self.units[feed.unit]["composition"].get(name, 0.0) for name in SPECIES])

    def hot_inlet(self, node: Node) -> int | None:
        """Return the stream whose temperature a side must approach, if that is how its exchanger is set."""
        approaching = node.type == "exchanger" and node.sets_T and "approach" in self.units[node.unit]
        return self.nodes[f"{node.unit}.hot"].inlets[0] if approaching else None

    @cached_property
    def present(self) -> np.ndarray:
        """Mark the species (stream, species) that can reach each stream. Every model is told this."""
        present = np.zeros((len(self.streams), len(SPECIES)), bool)
        for node in self.order * (1 + 3 * len(self.recycles)):
            entering = self.composition(node) > 0 if node.type == "feed" else present[node.inlets].any(0)
            here = _after_reactions(node.type, np.array(entering))
            present[node.outlets] = here
            if node.type == "separator":
                shares = [self.units[node.unit].get(name, self.units[node.unit]["others"]) for name in SPECIES]
                present[node.outlets] &= [[share != end for share in shares] for end in (0, 1)]
            elif node.type in ("flash", "shift"):
                present[node.outlets[1:]] &= np.arange(len(SPECIES)) == H2O
        return present


def _after_reactions(kind: str, here: np.ndarray) -> np.ndarray:
    """Change a mark (species,) of what enters a unit into one of what can leave it."""
    if kind == "burner":
        here[[H2O, CO2]] |= here[[H2, CO]] | here[CH4]
        here[[H2, CO, CH4]] = False
    elif kind in ("reformer", "shift"):
        starts = [[CO, H2O], [CO2, H2], *[[CH4, H2O], [CH4, CO2], [CO, H2]] * (kind == "reformer")]
        if here[starts].all(1).any():
            here[[H2O, H2, CO2, CO, *[CH4] * (kind == "reformer")]] = True
    return here
