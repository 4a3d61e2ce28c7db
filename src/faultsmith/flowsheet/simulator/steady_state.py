"""The steady state of a flowsheet, for many set-points at once."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import qmc

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.sheet import Flowsheet, Settings
from faultsmith.flowsheet.description.streams import (
    ENTHALPY,
    FLOWS,
    O2,
    VAPOUR,
    P,
    Samples,
    T,
    burn,
    fractions,
    to_rows,
    total,
)
from faultsmith.flowsheet.description.wiring import Node
from faultsmith.flowsheet.simulator import equilibrium, set_by_points, thermo
from faultsmith.flowsheet.simulator.faults import find_faults
from faultsmith.flowsheet.simulator.loops import blank, settle

TOLERANCE, SWEEPS = 1e-11, 120
CHUNK = 2048
FEWEST_FEASIBLE = 0.02


class Solution(NamedTuple):
    """Streams (sample, stream, COLUMNS), why each sample is infeasible or "", and nodes' heat or work in kJ/h."""

    streams: np.ndarray
    faults: np.ndarray
    duties: dict[str, np.ndarray]


def simulate(sheet: Flowsheet, points: np.ndarray) -> Solution:
    """Solve for set-points (sample, set-point)."""
    for node in sheet.order:
        if node.type in ("reformer", "shift") and sheet.present[node.inlets[0], O2]:
            raise InputError(f"flowsheet {sheet.name}: oxygen reaches {node.name}; burn it first")
    settings = sheet.settings(points)
    settled = settle(
        sheet, partial(_solve, sheet, settings), blank(sheet, len(points), ENTHALPY + 1), TOLERANCE, SWEEPS
    )
    duties = {name: heat[:, 0] for name, heat in settled.heats.items()}
    return Solution(to_rows(np.stack(settled.states, axis=1)), find_faults(sheet, settled), duties)


def feasible_samples(
    sheet: Flowsheet, count: int, seed: int, left_out: Counter[str], box: tuple[ArrayLike, ArrayLike] = (0, 1)
) -> Iterator[Samples]:
    """Yield `count` samples of a scrambled Sobol sequence in pieces, counting the infeasible ones by their cause.

    `box` holds the lowest and the highest places within the set-points' ranges.
    """
    sobol, (low, high), kept, drawn = qmc.Sobol(len(sheet.set_points), rng=seed), np.array(box), 0, 0
    while kept < count:
        size = min(CHUNK, max(2 ** (count - kept - 1).bit_length(), drawn // 4 + 16 * bool(drawn)))
        points = sheet.at(low + (high - low) * sobol.random(size))
        streams, faults, _ = simulate(sheet, points)
        good = np.flatnonzero(faults == "")[: count - kept]
        left_out.update(filter(None, faults[: good[-1]] if kept + len(good) == count else faults))
        if len(good):
            yield Samples(points[good], streams[good], 1 + kept + np.arange(len(good)))
        kept, drawn = kept + len(good), drawn + len(points)
        if drawn >= 256 and kept < min(FEWEST_FEASIBLE * drawn, count):
            raise InputError(f"flowsheet {sheet.name}: only {kept} of {drawn} samples are feasible; {causes(left_out)}")


def causes(left_out: Counter[str]) -> str:
    """Say why samples were left out."""
    return "; ".join(f"{cause} ({count})" for cause, count in left_out.most_common(4))


def _at_temperature(flows: np.ndarray, temperature: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    enthalpy, vapour = thermo.at_temperature(fractions(flows), temperature, pressure)
    return np.column_stack([flows, temperature, pressure, vapour, enthalpy])


def _holding(flows: np.ndarray, heat: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    """Return the state with an enthalpy of `heat` in kJ/h."""
    flowing = total(flows) > 0
    enthalpy = np.divide(heat, total(flows), out=np.zeros_like(heat), where=flowing)
    temperature, vapour = thermo.at_enthalpy(fractions(flows), enthalpy, pressure)
    return np.column_stack([flows, np.where(flowing, temperature, 300), pressure, vapour, enthalpy])


def _heat(states: list[np.ndarray]) -> np.ndarray:
    return sum(total(state[:, FLOWS]) * state[:, ENTHALPY] for state in states)  # type: ignore[return-value]


def _solve(
    sheet: Flowsheet,
    settings: Settings,
    node: Node,
    inlets: list[np.ndarray],
    hot: np.ndarray | None,
    taken: np.ndarray | float,
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """Return a node's outlets, and the heat or work (sample, 1) that it takes up."""
    given = settings[node.unit]
    if node.type == "splitter":
        return set_by_points.split(sheet, node, given, inlets[0]), None
    flows, inlet_pressure = set_by_points.inflow(sheet, node, given, inlets)
    pressures = set_by_points.outlet_pressures(node, given, inlet_pressure)
    pressure, heat = pressures[0], _heat(inlets) - np.ravel(taken)
    temperature = set_by_points.set_temperature(given, hot) if node.sets_T else None

    if node.type in ("reformer", "shift"):
        reactor = equilibrium.reform if node.type == "reformer" else equilibrium.shift
        approach = given.get("approach", np.zeros_like(pressure))
        if temperature is None:
            flows = equilibrium.adiabatic(reactor, flows, heat, pressure, approach)
        else:
            flows = reactor(flows, temperature, pressure, approach)
    elif node.type == "burner":
        flows = burn(flows)
    elif "efficiency" in given:
        heat = heat + total(flows) * _work(node, inlets[0], inlet_pressure, pressure, given["efficiency"])

    if node.type == "separator":
        main = flows * set_by_points.recoveries(given)
        outlets = [
            _at_temperature(part, inlets[0][:, T], each)
            for part, each in zip((main, flows - main), pressures, strict=True)
        ]
    else:
        outlets = [
            _holding(flows, heat, pressure) if temperature is None else _at_temperature(flows, temperature, pressure)
        ]
        if len(node.outlets) > 1:
            outlets = _part(outlets[0])
    return outlets, (_heat(outlets) - _heat(inlets))[:, None] if node.sets_T or "efficiency" in given else None


def _work(node: Node, inlet: np.ndarray, before: np.ndarray, after: np.ndarray, efficiency: np.ndarray) -> np.ndarray:
    """Return the work put into a mole."""
    if node.type == "pump":
        return thermo.liquid_volume(inlet[:, T]) * (after - before) / efficiency
    x = fractions(inlet[:, FLOWS])
    ideal = thermo.isentropic(x, inlet[:, T], before, inlet[:, VAPOUR], after) - inlet[:, ENTHALPY]
    return ideal * efficiency if node.type == "turbine" else ideal / efficiency


def _part(state: np.ndarray) -> list[np.ndarray]:
    """Part a stream into its vapour and its liquid water."""
    vapour, liquid = state.copy(), state.copy()
    liquid[:, FLOWS] = np.minimum(
        thermo.WATER * (total(state[:, FLOWS]) * (1 - state[:, VAPOUR]))[:, None], state[:, FLOWS]
    )
    vapour[:, FLOWS] -= liquid[:, FLOWS]
    vapour[:, VAPOUR], liquid[:, VAPOUR] = 1, 0
    vapour[:, ENTHALPY] = thermo.Gas(fractions(vapour[:, FLOWS])).enthalpy(state[:, T])
    liquid[:, ENTHALPY] = thermo.liquid_enthalpy(state[:, T], state[:, P])
    return [vapour, liquid]
