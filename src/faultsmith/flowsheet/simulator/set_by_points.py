"""What a unit's set-points fix by themselves. The simulator and the balanced surrogate both start from this."""

from collections.abc import Mapping, Sequence

import numpy as np

from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import FLOWS, SPECIES, P, T, total
from faultsmith.flowsheet.description.wiring import Node, share_key

Numbers = Mapping[str, np.ndarray]


def inflow(sheet: Flowsheet, node: Node, given: Numbers, inlets: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the flows (sample, species) into a node, and the lowest pressure among the inlets that carry any."""
    if node.type == "feed":
        return given["flow"][:, None] * sheet.composition(node), given["P"]
    if len(inlets) == 1:
        return inlets[0][:, FLOWS], inlets[0][:, P]
    pressure = np.minimum.reduce([np.where(total(inlet[:, FLOWS]) > 0, inlet[:, P], np.inf) for inlet in inlets])
    return np.sum(inlets, axis=0)[:, FLOWS], np.where(pressure < np.inf, pressure, inlets[0][:, P])


def outlet_pressures(node: Node, given: Numbers, pressure: np.ndarray) -> list[np.ndarray]:
    """Return each outlet's pressure, given the inlet's."""
    main = given["P"] if "P" in given else pressure * (1 - given.get("drop", 0))
    return [main, *[given.get("tail_P", main)] * (len(node.outlets) - 1)]


def set_temperature(given: Numbers, hot_inlet: np.ndarray | None) -> np.ndarray:
    """Return the outlet temperature of a node that sets it."""
    if hot_inlet is not None:
        return np.maximum(hot_inlet[:, T] - given["approach"], 200)
    return next(given[key] for key in ("T", "hot_T", "cold_T") if key in given)


def recoveries(given: Numbers) -> np.ndarray:
    """Return the share (sample, species) of each species that a separator sends to its main outlet."""
    return np.stack([given.get(name, given["others"]) for name in SPECIES], axis=1)


def split(sheet: Flowsheet, node: Node, given: Numbers, inlet: np.ndarray) -> list[np.ndarray]:
    """Return a splitter's outlets."""
    outlets = [inlet.copy() for _ in node.outlets]
    for outlet, index in zip(outlets, node.outlets, strict=True):
        outlet[:, FLOWS] *= given[share_key(sheet.streams[index])][:, None]
    return outlets
