"""The faults that a monitor is taught: those it can name, and stand-ins for all that it cannot."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from faultsmith.errors import InputError
from faultsmith.monitoring.effects import Effects
from faultsmith.plants.faults import UNKNOWN, Fault

VISIBLE = (0.6, 15.0)  # root mean square of the residuals: the span of sizes for a fault with none declared
PILOT_STEPS = 150


def declared_faults(effects: Effects, rng: np.random.Generator) -> list[Fault]:
    """Return the process's own faults, unless one of them could never show."""
    faults = list(effects.usual.plant.faults.values()) if effects.usual.plant else []
    for fault in faults:
        if not _strength(effects, fault, max(fault.size, key=abs), rng, len(effects.healthy.steps) // 4):
            raise InputError(f"fault {fault.name} acts on nothing: it changes no reading along the healthy record")
    return faults


def sensor_biases(effects: Effects, rng: np.random.Generator) -> list[Fault]:
    """Return a bias for each tag that something checks. A drift or a wrong gain looks like one."""
    model, plant = effects.usual.regression, effects.usual.plant
    switches = [each.name for each in plant.inputs if each.levels] if plant else []
    probes = [
        Fault(f"{name}_bias", "sensor", name, "bias", (size, size), either_sign=True)
        for name, size in zip(effects.names, np.minimum(model.pace, 0.05 * model.reach), strict=True)
        if name not in switches
    ]
    largest = dict(zip(effects.names, 10 * model.reach, strict=True))
    return [fault for fault in _sized(effects, probes, rng) if fault.size[0] < largest[fault.target]]


def unforeseen_faults(effects: Effects, rng: np.random.Generator) -> list[Fault]:
    """Return a source in each balance: what any cause that the equations lack comes down to."""
    if not (plant := effects.usual.plant):
        return []
    sizes = [1e-3 * (np.ptp(each.range) or 1e-3) / effects.dt for each in plant.states]
    probes = [
        Fault(UNKNOWN, "balance", each.name, "bias", (size, size), either_sign=True)
        for each, size in zip(plant.states, sizes, strict=True)
    ]
    return list(_sized(effects, probes, rng))


def _sized(effects: Effects, probes: list[Fault], rng: np.random.Generator) -> Iterator[Fault]:
    """Give each the range of sizes from barely visible to gross."""
    for fault in probes:
        if strength := _strength(effects, fault, fault.size[0], rng, PILOT_STEPS):
            low, high = fault.size[0] * np.array(VISIBLE) / strength
            yield replace(fault, size=(float(low), float(high)))


def _strength(effects: Effects, fault: Fault, size: float, rng: np.random.Generator, steps: int) -> float:
    """Return the root mean square length of the change in the residuals, on four stretches."""
    steps = min(steps, len(effects.healthy.steps) // 4)
    firsts = np.linspace(0, len(effects.healthy.steps) - steps, 4).astype(int)
    changes = [effects.add(fault, size, slice(first, first + steps), 5, 0, rng).change[10:] for first in firsts]
    squares = np.square(np.concatenate(changes)).sum(1)
    return float(np.sqrt(squares.mean())) if len(squares) and squares.max() > 1e-18 else 0.0
