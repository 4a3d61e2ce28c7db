"""Carry species through one node, so that its balances hold and no flow is negative whatever the parameters are.

Parameters (sample, 15) are each outlet's T and P as logarithms over a base and its vapour, then the logits of the
extents of reforming and shift between their limits, then those of each species' share in the main outlet.
"""

import numpy as np
from scipy.special import expit

from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import (
    CH4,
    CO2,
    FLOWS,
    H2O,
    REFORMING,
    SHIFT,
    VAPOUR,
    P,
    T,
    burn,
    extent_limits,
    react,
    total,
)
from faultsmith.flowsheet.description.wiring import Node
from faultsmith.flowsheet.simulator import set_by_points
from faultsmith.flowsheet.surrogates import learned_heat

PARAMETERS, EXTENTS, SHARES = 15, 6, 8
# Each reaction, its place among the parameters, and a species that shows its extent.
REACTIONS = {"reformer": [(REFORMING, EXTENTS, CH4), (SHIFT, EXTENTS + 1, CO2)], "shift": [(SHIFT, EXTENTS + 1, CO2)]}


class Passage:
    """What enters a node, and the values that its set-points suggest for its outlets."""

    def __init__(
        self,
        sheet: Flowsheet,
        node: Node,
        given: set_by_points.Numbers,
        inlets: list[np.ndarray],
        hot: np.ndarray | None,
    ) -> None:
        self.node, self.given = node, given
        self.flows, self.inlet_pressure = set_by_points.inflow(sheet, node, given, inlets)
        self.pressures = set_by_points.outlet_pressures(node, given, self.inlet_pressure)
        self.flows = burn(self.flows) if node.type == "burner" else self.flows
        self.moles = np.maximum(total(self.flows), 1e-300)
        self.temperature = set_by_points.set_temperature(given, hot) if node.sets_T else inlets[0][:, T]

    def warm(self, weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Return the warmth that the enthalpy's `terms` give the flows. Where it decides T, it becomes the base."""
        if self.node.sets_T:
            return np.zeros(len(self.moles))
        warmth = learned_heat.warmth(weights, self.flows, terms @ weights)
        if self.node.type in ("mixer", "exchanger", "burner"):
            self.temperature = 400 + 100 * np.logaddexp(0, 5 * warmth + 1)  # water that condenses keeps it warm
        return warmth

    def outlets(self, parameters: np.ndarray) -> list[np.ndarray]:
        """Return the outlets' states."""
        flows = self.flows
        for reaction, place, _ in REACTIONS.get(self.node.type, []):
            low, high = extent_limits(flows, reaction)
            flows = react(flows, reaction, low + (high - low) * expit(parameters[:, place]))
        parts = [flows]
        if self.node.type == "separator":
            odds, share = np.exp(parameters[:, SHARES:]), set_by_points.recoveries(self.given)
            main = flows * (share * odds / (share * odds + 1 - share)).clip(0, 1)
            parts = [main, flows - main]
        elif len(self.node.outlets) > 1:
            main = flows.copy()
            main[:, H2O] *= np.exp(np.minimum(parameters[:, SHARES + H2O], 0))
            parts = [main, flows - main]
        states = []
        for index, (part, pressure) in enumerate(zip(parts, self.pressures, strict=True)):
            hotter, higher, vapour = parameters[:, 3 * index : 3 * index + 3].T
            states.append(
                np.column_stack([part, self.temperature * np.exp(hotter), pressure * np.exp(higher), vapour.clip(0, 1)])
            )
        return states

    def parameters(self, outlets: list[np.ndarray]) -> np.ndarray:
        """Return the parameters that give these outlets, with NaN for those that have no effect."""
        found = np.full((len(self.moles), PARAMETERS), np.nan)
        leaving, flows = np.sum(outlets, axis=0)[:, FLOWS], self.flows
        with np.errstate(all="ignore"):
            for index, (outlet, pressure) in enumerate(zip(outlets, self.pressures, strict=True)):
                state = [np.log(outlet[:, T] / self.temperature), np.log(outlet[:, P] / pressure), outlet[:, VAPOUR]]
                found[:, 3 * index : 3 * index + 3] = np.column_stack(state)
            for reaction, place, marker in REACTIONS.get(self.node.type, []):
                low, high = extent_limits(flows, reaction)
                extent = ((leaving - flows)[:, marker] / reaction[marker]).clip(low, high)
                found[:, place], flows = (
                    np.log((extent - low) / (high - extent)).clip(-12, 12),
                    react(flows, reaction, extent),
                )
            if self.node.type == "separator":
                share = set_by_points.recoveries(self.given)
                found[:, SHARES:] = np.log(outlets[0][:, FLOWS] / outlets[1][:, FLOWS] * (1 - share) / share).clip(
                    -12, 12
                )
            elif len(outlets) > 1:
                found[:, SHARES + H2O] = np.log(outlets[0][:, H2O] / leaving[:, H2O]).clip(-12)
        found[(self.moles < 1e-12)[:, None] | ~np.isfinite(found)] = np.nan
        return found
