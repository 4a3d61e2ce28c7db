"""Draw how a plant is operated and disturbed, and solve that into a record."""

from dataclasses import replace

import numpy as np

from faultsmith.errors import NumericalError
from faultsmith.plants.channels import Channel
from faultsmith.plants.faults import Fault
from faultsmith.plants.plant import Plant
from faultsmith.solving.compiled import Machine
from faultsmith.solving.native import kernel
from faultsmith.solving.stepper import Run, Scenario, explain_scenario, run_scenario

SETTLING = 200  # rows that are solved before a record begins
SLEW = 0.1  # of the time between moves: how long an input with `moves_every` takes to cross its range


def simulate_record(
    machine: Machine,
    rows: int,
    rng: np.random.Generator,
    noise: bool = True,
    fault: Fault | None = None,
    course: np.ndarray | None = None,
) -> Run:
    """Return `rows` rows of the plant in operation, under a fault whose size is `course` (row,)."""
    plant = machine.plant
    scenario = draw_scenario(plant, SETTLING + rows, rng)
    scenario = replace(scenario, fault=fault, course=None if course is None else np.r_[np.zeros(SETTLING), course])
    scenario, frame = scenario if noise else replace(scenario, noise=None), machine.frame()
    frame[machine.code.clock] = -SETTLING * plant.dt
    run = run_scenario(machine, scenario, frame)
    if not np.isfinite(run.truth[-1]).all():
        raise NumericalError(f"the equations cannot be solved: {explain_scenario(machine, scenario, frame)}")
    return Run(*(part[SETTLING:] for part in run))


def draw_scenario(plant: Plant, rows: int, rng: np.random.Generator) -> Scenario:
    """Start in the middle of the states' ranges, with inputs that move at random within theirs."""
    start = {each.name: np.mean(each.range) for each in plant.channels}
    inputs, disturbances = np.empty((rows, len(plant.inputs))), np.empty((rows, len(plant.disturbances)))
    controlled = [controller.output for controller in plant.controllers]
    for index, channel in enumerate(plant.inputs):
        inputs[:, index] = start[channel.name] if channel.name in controlled else _moves(plant, channel, rows, rng)
    for index, each in enumerate(plant.disturbances):
        disturbances[:, index] = each.mean + each.spread * wander(rng.standard_normal(rows), each.time / plant.dt)
    noise = rng.standard_normal((rows, len(plant.channels))) * [each.noise for each in plant.channels]
    first = np.array([start[each.starts_at or each.name] for each in plant.states])
    return Scenario(first, inputs, disturbances, np.full(rows, plant.dt), noise)


def _moves(plant: Plant, channel: Channel, rows: int, rng: np.random.Generator) -> np.ndarray:
    between = channel.moves_every / plant.dt if channel.moves_every else plant.spec["hold"]
    move = np.cumsum(rng.random(rows) < 1 / between)
    if channel.levels:
        return rng.choice(channel.levels, move[-1] + 1)[move]
    targets = rng.uniform(*channel.range, move[-1] + 1)[move]
    targets[: SETTLING // 4] = np.mean(channel.range)
    return _slewed(targets, np.ptp(channel.range) / (SLEW * between)) if channel.moves_every else targets


@kernel
def _slewed(targets: np.ndarray, most: float) -> np.ndarray:
    for row in range(1, len(targets)):
        targets[row] = min(max(targets[row], targets[row - 1] - most), targets[row - 1] + most)
    return targets


@kernel
def wander(shocks: np.ndarray, rows: float) -> np.ndarray:
    """Turn standard normal `shocks` (row,), in place, into a first-order drift of sd 1 that forgets in `rows`."""
    kept = np.exp(-1 / rows)
    for row in range(1, len(shocks)):
        shocks[row] = kept * shocks[row - 1] + np.sqrt(1 - kept**2) * shocks[row]
    return shocks
