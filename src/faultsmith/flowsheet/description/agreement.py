"""Check that another simulator's streams are those of the flowsheet as it is written, and in the same units."""

from collections.abc import Iterator

import numpy as np

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import (
    ATOMS,
    FLOWS,
    MOLAR_MASS,
    SPECIES,
    P,
    Samples,
    T,
    fractions,
    to_states,
    total,
)
from faultsmith.flowsheet.simulator import set_by_points

SLACK, SHARE_SLACK, BALANCE_SLACK = 0.05, 0.01, 0.02
CHECKED = 1000  # samples
ELEMENTS = "HCON"


def check_agreement(sheet: Flowsheet, samples: Samples) -> None:
    """Refuse a mismatch that most samples share. Another simulator may miss a set-point now and then."""
    points, streams, labels = samples.take(slice(CHECKED))
    for ours, wanted, theirs, found, slack in _pairs(sheet, points, to_states(streams).swapaxes(0, 1)):
        if 2 * (off := np.abs(found - wanted) > slack).sum() > len(off):
            first = off.argmax()
            raise InputError(
                f"in run {labels[first]}, {ours.format(wanted[first])}, but {theirs.format(found[first])}; check the "
                f"table's units, that it has fractions by moles, and that {sheet.name} describes this plant"
            )


def _pairs(
    sheet: Flowsheet, points: np.ndarray, states: np.ndarray
) -> Iterator[tuple[str, np.ndarray, str, np.ndarray, np.ndarray | float]]:
    """Yield what the flowsheet implies and what the table has, each (sample,) after its wording, and their slack."""
    settings = sheet.settings(points)
    for node in (node for node in sheet.order if node.outlets):
        given, outlet, has = settings[node.unit], states[node.outlets[0]], f"what leaves {node.name} has"
        idle = np.where(total(outlet[:, FLOWS]) > 0, 0, np.inf)
        if node.type == "feed":
            mass = given["flow"] * (sheet.composition(node) @ MOLAR_MASS)
            for species, share, x in zip(SPECIES, sheet.composition(node), fractions(outlet[:, FLOWS]).T, strict=True):
                yield f"{node.name} is {{:.3g}} {species}", np.full_like(x, share), f"{has} {{:.3g}}", x, SHARE_SLACK
            found = outlet[:, FLOWS] @ MOLAR_MASS
            yield f"{node.name} is set to {{:.4g}} kg/h", mass, f"{has} {{:.4g}} kg/h", found, SLACK * mass
        else:
            entering, leaving = (states[way][..., FLOWS].sum(0) @ ATOMS for way in (node.inlets, node.outlets))
            for element, before, after in zip(ELEMENTS, entering.T, leaving.T, strict=True):
                wording = f"{{:.4g}} kmol/h of {element} enter {node.name}"
                yield wording, before, "{:.4g} leave", after, BALANCE_SLACK * entering.sum(1)
        if node.sets_T:
            hot = sheet.hot_inlet(node)
            wanted = set_by_points.set_temperature(given, None if hot is None else states[hot])
            yield f"{node.unit} is set to {{:.4g}} K", wanted, f"{has} {{:.4g}} K", outlet[:, T], SLACK * wanted + idle
        if "P" in given:
            wanted, slack = given["P"], SLACK * given["P"] + idle
            yield f"{node.unit} is set to {{:.4g}} bar", wanted, f"{has} {{:.4g}} bar", outlet[:, P], slack
