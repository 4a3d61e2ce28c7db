"""The mass, component and atom balances of stream tables."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from faultsmith.flowsheet.description.catalogue import REACTIVE
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import ATOMS, FRACTIONS, MASS, MOLAR_MASS

KINDS = ("mass", "component", "atom")


class Balances:
    """Of each unit, and each side of an exchanger, in flowsheets whose streams are laid end to end.

    Mass is balanced everywhere, species where nothing reacts, and atoms where something does.
    """

    def __init__(self, sheets: Sequence[Flowsheet], like: Tensor) -> None:
        blocks, reacts = [], []
        for sheet in sheets:
            inner = [node for node in sheet.order if node.inlets and node.outlets]
            ends = [[np.isin(range(len(sheet.streams)), way) for way in (node.inlets, node.outlets)] for node in inner]
            blocks.append(torch.from_numpy(np.array(ends).reshape(len(inner), 2, len(sheet.streams))))
            reacts += [node.type in REACTIVE for node in inner]
        ways = torch.stack([torch.block_diag(*(block[:, way] for block in blocks)) for way in (0, 1)]).to(like)
        self.ways = {
            "mass": ways,
            "component": ways[:, ~np.array(reacts, bool)],
            "atom": ways[:, np.array(reacts, bool)],
        }
        self.atoms, self.molar_mass = like.new_tensor(ATOMS), like.new_tensor(MOLAR_MASS)

    def totals(self, rows: Tensor) -> dict[str, Tensor]:
        """Return what goes in and out (2, sample, unit, quantity) by kind, for rows (sample, stream, COLUMNS)."""
        mass, x = rows[..., MASS, None], rows[..., FRACTIONS]
        flows = mass * x / (x @ self.molar_mass).clamp(min=1e-30)[..., None]
        amounts = {"mass": mass, "component": flows, "atom": flows @ self.atoms}
        return {kind: torch.einsum("wue,seq->wsuq", self.ways[kind], amounts[kind]) for kind in KINDS}

    def residuals(self, rows: Tensor) -> dict[str, Tensor]:
        """Return |in - out| over the larger of the two, by kind, for every balance that has anything in it."""
        found = {}
        for kind, (inflow, outflow) in self.totals(rows).items():
            larger = torch.maximum(inflow, outflow)
            found[kind] = ((inflow - outflow).abs() / larger)[larger > 0]
        return found
