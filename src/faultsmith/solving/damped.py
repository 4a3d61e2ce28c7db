"""A short solve that stays bounded from any state, as a loss on half-formed runs must."""

import torch
from torch import Tensor

from faultsmith.plants.process import Process
from faultsmith.solving.dynamics import DrivenProcess, Dynamics
from faultsmith.solving.increments import increment


def takes_machine_code(process: Process, state: Tensor) -> bool:
    """Whether damped steps can be compiled: on the CPU, and with no gradient wanted of a constant."""
    return state.is_cpu and not any(each.requires_grad for each in process.constants.values())


def damped_euler(system: DrivenProcess, start: Tensor, steps: int) -> Tensor:
    """Return where the states `start` (state, batch) are a row later, with no error control.

    This is linearly implicit Euler, extrapolated from an even number of `steps` and half as many. It does not go
    through torchdiffeq, whose checks of the times would make a GPU wait.
    """
    process, count = system.process, start.shape[1]
    compiled = takes_machine_code(process, start)

    def march(state: Tensor, drive: Tensor, shift: Tensor) -> Tensor:
        dynamics = Dynamics(system.derivative, drive, system.scale)
        for _ in range(steps // 2):
            if compiled:
                change = increment(process, state, drive, shift)
            else:
                change = dynamics.resolvent(state, shift, damped=True)(dynamics(state))
            state = (state + change).clamp(system.floor, system.ceiling)
        return state

    # The fine and the coarse march go side by side while both last, since an operation's cost is mostly fixed.
    start, drive = start.clamp(system.floor, system.ceiling), system.drive[:, 0].T.contiguous()
    fine = start.new_full((count,), steps / process.dt)
    halfway, coarse = march(start.repeat(1, 2), drive.repeat(1, 2), torch.cat([fine, fine / 2])).split(count, dim=1)
    return 2 * march(halfway, drive, fine) - coarse
