"""Solve a flowsheet unit by unit, and go round its loops of heat and material until nothing changes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import FLOWS, VAPOUR, P, T, total
from faultsmith.flowsheet.description.wiring import Node

MEMORY = 7  # past sweeps that Anderson's method combines: as many as a recycle has species
LARGEST_RECYCLE = 1e4  # times all the feeds
# (node, its inlets, a hot inlet that it approaches, the heat that its partners took up) -> outlets, and its own heat
Solve = Callable[
    [Node, list[np.ndarray], np.ndarray | None, np.ndarray | float], tuple[list[np.ndarray], np.ndarray | None]
]


class Settled(NamedTuple):
    """Each stream's state (sample, state), the heat that nodes took up, and the samples that converged."""

    states: list[np.ndarray]
    heats: dict[str, np.ndarray]
    converged: np.ndarray


def blank(sheet: Flowsheet, count: int, width: int) -> list[np.ndarray]:
    """Return empty streams to start from."""
    state = np.zeros((count, width))
    state[:, [T, P, VAPOUR]] = 300, 1, 1
    return [state] * len(sheet.streams)


def settle(sheet: Flowsheet, solve: Solve, start: list[np.ndarray], tolerance: float, sweeps: int) -> Settled:
    """Sweep the nodes, passing over those whose inputs have not changed by the relative `tolerance`."""
    states, stale = list(start), set(sheet.nodes)
    heats: dict[str, np.ndarray] = {}
    readers = [{stream.target} for stream in sheet.streams]
    followers = {name: node.name for node in sheet.order for name in node.follows}
    for node in sheet.order:
        if (hot := sheet.hot_inlet(node)) is not None:
            readers[hot].add(node.name)
    history: list[tuple[np.ndarray, np.ndarray]] = []
    for sweep in range(sweeps):
        before, moved, pending = [states[index] for index in sheet.recycles], np.zeros(len(start[0]), bool), set()
        for node in sheet.order:
            pending.add(node.name)  # a change that reaches any of these comes too late for this sweep
            wanted = node.name in stale and node.type != "outlet"
            stale.discard(node.name)
            if not wanted:
                continue
            hot = sheet.hot_inlet(node)
            heat = sum((heats[name] for name in node.follows if name in heats), 0.0)
            outlets, own = solve(node, [states[i] for i in node.inlets], None if hot is None else states[hot], heat)
            changes = []
            for index, outlet in zip(node.outlets, outlets, strict=True):
                if sweep or readers[index] & pending:
                    changes.append((readers[index], np.abs(outlet - states[index]) > tolerance * _scale(outlet)))
                states[index] = outlet
            if own is not None:
                size = np.abs(own).max(1, keepdims=True)
                changes.append(
                    ({followers.get(node.name, "")} - {""}, np.abs(own - heats.get(node.name, 0)) > tolerance * size)
                )
                heats[node.name] = own
            for affected, changed in changes:
                if changed.any():
                    stale |= affected
                    moved |= changed.any(1) & bool(affected & pending)
        if not stale:
            break
        if stale & {sheet.streams[index].target for index in sheet.recycles} and 0 < sweep < sweeps - 1:
            after = [states[index] for index in sheet.recycles]
            history = [*history[-MEMORY:], (np.hstack(before), np.hstack(after))]
            guesses = np.hsplit(_anderson(history, np.hstack([_scale(state) for state in after])), len(after))
            for index, guess, plain in zip(sheet.recycles, guesses, after, strict=True):
                sound = (guess[:, :VAPOUR] >= 0.2 * plain[:, :VAPOUR]).all(1, keepdims=True)
                states[index] = np.where(sound, guess, plain)
                stale.add(sheet.streams[index].target)
    return Settled(states, heats, ~moved & _bounded(sheet, states))


def _bounded(sheet: Flowsheet, states: list[np.ndarray]) -> np.ndarray:
    """A trapped species can be guessed so high that a sweep adds nothing to it, which looks like convergence."""
    fed = sum(total(states[node.outlets[0]][:, FLOWS]) for node in sheet.order if node.type == "feed")
    small = [total(states[index][:, FLOWS]) <= LARGEST_RECYCLE * fed for index in sheet.recycles]
    return np.all([*small, *(np.isfinite(state).all(1) for state in states)], axis=0)


def _scale(state: np.ndarray) -> np.ndarray:
    scale = np.abs(state) + 1e-300
    scale[:, FLOWS] += 1e-3 * total(state[:, FLOWS])[:, None]
    scale[:, VAPOUR:] += np.array([1, 1e4])[: state.shape[1] - VAPOUR]
    return scale


def _anderson(history: list[tuple[np.ndarray, np.ndarray]], scale: np.ndarray) -> np.ndarray:
    """Return the mix of past results whose mix of residuals is least, for each sample apart."""
    guesses, results = (np.stack(part, axis=1) for part in zip(*history, strict=True))
    residuals = np.nan_to_num((results - guesses) / scale[:, None]).clip(-1e6, 1e6)
    steps = np.diff(residuals, axis=1)
    gram = steps @ steps.mT
    ridge = np.eye(gram.shape[1]) * (1e-9 * gram + 1e-32)
    weights = np.linalg.solve(gram + ridge, steps @ residuals[:, -1, :, None])
    return results[:, -1] - (weights * np.diff(results, axis=1)).sum(1)
