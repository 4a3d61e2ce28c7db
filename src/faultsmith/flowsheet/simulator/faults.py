"""Why a solved sample could not be run in a plant."""

from collections.abc import Iterator

import numpy as np

from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import (
    CH4,
    CO,
    ENTHALPY,
    FLOWS,
    H2,
    VAPOUR,
    P,
    T,
    fractions,
    to_states,
    total,
)
from faultsmith.flowsheet.description.wiring import SIDES, Node
from faultsmith.flowsheet.simulator import thermo
from faultsmith.flowsheet.simulator.loops import Settled

PINCH = 5.0  # K
VACUUM = 1e-3  # bar
CHECKS = 8  # along an exchanger, beside the points where water starts to boil or condense


def find_faults(sheet: Flowsheet, settled: Settled) -> np.ndarray:
    """Return each sample's (sample,) first fault, or ""."""
    found = [fault for node in sheet.order if node.outlets for fault in _faults(sheet, node, settled)]
    faults = np.full(len(settled.converged), "", object)
    for cause, where in reversed(
        [
            *_falling_pressures(sheet, settled),
            *_plain_faults(sheet, settled.states),
            *found,
            ("the loops do not converge", ~settled.converged),
        ]
    ):
        faults[where] = cause
    return faults


def visible_faults(sheet: Flowsheet, streams: np.ndarray) -> dict[str, np.ndarray]:
    """Mark the samples with each fault that a surrogate's streams (sample, stream, property) can show."""
    return dict(_plain_faults(sheet, list(to_states(streams).swapaxes(0, 1))))


def _falling_pressures(sheet: Flowsheet, settled: Settled) -> Iterator[tuple[str, np.ndarray]]:
    """A mixer takes its lowest inlet pressure, so a loop that loses some and regains none runs down to nothing."""
    for recycle in sheet.recycles:
        reached, waiting = (
            set[tuple[int, str]](),
            [(recycle, "")],
        )  # each stream with the last unit that lost pressure before it
        while waiting:
            index, loser = waiting.pop()
            unit = sheet.units[(node := sheet.nodes[sheet.streams[index].target]).unit]
            outlets = [] if "P" in unit else node.outlets[: 1 if "tail_P" in unit else None]
            onward = {(outlet, node.name if unit.get("drop") else loser) for outlet in outlets} - reached
            reached |= onward
            waiting += onward
        if losers := sorted(loser for index, loser in reached if index == recycle and loser):
            state = settled.states[recycle]
            yield (
                f"the pressure falls around the loop through {losers[0]}, which needs a compressor, a pump or drop: 0",
                (~settled.converged | (state[:, P] < VACUUM)) & (total(state[:, FLOWS]) > 0),
            )


def _plain_faults(sheet: Flowsheet, states: list[np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the faults, and the samples that have them, that show without thermodynamics."""
    for node in sheet.order:
        if node.type == "burner":
            flue = states[node.outlets[0]]
            yield f"{node.name} is short of oxygen", flue[:, [H2, CO, CH4]].sum(1) > 0
            for heated in node.follows:
                yield (
                    f"{node.name} is too cool for {heated}",
                    flue[:, T] < states[sheet.nodes[heated].outlets[0]][:, T] + PINCH,
                )
        elif node.type == "exchanger" and node.follows:
            hot_in, hot_out, cold_in, cold_out = (state[:, T] for state in _ends(sheet, node, states))
            yield f"{node.unit} has a pinch under {PINCH:g} K", np.minimum(hot_in - cold_out, hot_out - cold_in) < PINCH


def _ends(sheet: Flowsheet, node: Node, states: list[np.ndarray]) -> list[np.ndarray]:
    sides = (sheet.nodes[f"{node.unit}.{side}"] for side in SIDES)
    return [states[index] for side in sides for index in (*side.inlets, *side.outlets)]


def _faults(sheet: Flowsheet, node: Node, settled: Settled) -> Iterator[tuple[str, np.ndarray]]:
    states, name = settled.states, node.name
    outlet = states[node.outlets[0]]
    inlet = states[node.inlets[0]] if node.inlets else outlet
    flowing = total(outlet[:, FLOWS]) > 0
    if node.type in ("heater", "cooler") or (node.type == "exchanger" and node.sets_T):
        cools = node.type == "cooler" or name.endswith(".hot")
        duty = settled.heats[name][:, 0] * (-1 if cools else 1)
        yield f"{name} would have to {'heat' if cools else 'cool'}", duty < -1e-6 * total(outlet[:, FLOWS])
    if node.type == "burner":
        for heated in node.follows:
            yield f"{name} would have to cool {heated}", settled.heats[heated][:, 0] < -1e-6 * total(outlet[:, FLOWS])
    if node.type in ("compressor", "pump", "turbine"):
        rise = (outlet[:, P] - inlet[:, P]) * (-1 if node.type == "turbine" else 1)
        yield f"the pressure before {name} is past its set-point", flowing & (rise < 0)
    if node.type in ("compressor", "pump"):
        wrong = inlet[:, VAPOUR] if node.type == "pump" else 1 - inlet[:, VAPOUR]
        yield f"{'vapour' if node.type == 'pump' else 'liquid'} enters {name}", flowing & (wrong > 1e-3)
    if node.type == "separator":
        yield f"the pressure before {name} is below tail_P", flowing & (states[node.outlets[1]][:, P] > inlet[:, P])
    if node.type == "exchanger" and node.follows:
        yield f"{node.unit} has a pinch under {PINCH:g} K", _pinched(*_ends(sheet, node, states))
    frozen = (outlet[:, T] <= thermo.FREEZING) & (outlet[:, VAPOUR] < 1)
    beyond = frozen | (outlet[:, T] <= thermo.COLDEST) | (outlet[:, T] >= thermo.HOTTEST)
    yield f"{name} freezes, or leaves {thermo.COLDEST:g} to {thermo.HOTTEST:g} K", flowing & beyond


def _pinched(hot_in: np.ndarray, hot_out: np.ndarray, cold_in: np.ndarray, cold_out: np.ndarray) -> np.ndarray:
    """At every level, the hot side must give above it, plus the pinch, the heat that the cold side needs above it."""
    pinched = np.zeros(len(hot_in), bool)
    hot, cold = fractions(hot_in[:, FLOWS]), fractions(cold_in[:, FLOWS])
    hot_pressure, cold_pressure = (hot_in[:, P] + hot_out[:, P]) / 2, (cold_in[:, P] + cold_out[:, P]) / 2
    kinks = [thermo.dew_point(cold, cold_pressure) - 1e-3, thermo.dew_point(hot, hot_pressure) - PINCH + 1e-3]
    for level in [*np.linspace(cold_in[:, T], cold_out[:, T], CHECKS + 2)[1:-1], *kinks]:
        below = np.maximum(thermo.at_temperature(cold, level, cold_pressure)[0], cold_in[:, ENTHALPY])
        needed = total(cold_in[:, FLOWS]) * (cold_out[:, ENTHALPY] - below)
        given = total(hot_in[:, FLOWS]) * (
            hot_in[:, ENTHALPY] - thermo.at_temperature(hot, level + PINCH, hot_pressure)[0]
        )
        pinched |= (needed > 0) & (needed > given)
    return pinched
