"""Solve many states one row on, each apart from the others, in machine code."""

import numpy as np
import torch
from torch import Tensor

from faultsmith.plants.process import Process
from faultsmith.solving.compiled import Compiled, advance
from faultsmith.solving.native import kernel
from faultsmith.solving.solve import machine_of


def next_rows(process: Process, states: Tensor, drive: Tensor) -> Tensor:
    """Return where `states` (batch, state) are a row later under `drive` (batch, input + condition), or NaN.

    Both are as `unpack` gives them. The result has no clock and no gradient.
    """
    machine, frame = machine_of(process)
    names = [*["time"] * process.timed, *(each.name for each in process.inputs), *process.conditions]
    slots = np.array([machine.plant.slots.index(name) for name in names], np.int64)
    given = np.ascontiguousarray(torch.cat([states, drive], dim=1).cpu().numpy(force=True), float)
    reached = given[:, : len(process.states)].copy()
    _advance_each(machine.code, frame, slots, given, reached)
    return torch.from_numpy(reached).to(states)


@kernel
def _advance_each(code: Compiled, frame: np.ndarray, slots: np.ndarray, given: np.ndarray, states: np.ndarray) -> None:
    count = states.shape[1]
    trial = np.empty(count + 1)
    for row in range(len(given)):
        for index in range(len(slots)):
            frame[slots[index]] = given[row, count + index]
        if np.isnan(advance(code, states[row], frame, code.dt, code.dt, trial)):
            for index in range(count):
                states[row, index] = np.nan
