"""How far runs are from the equations."""

import torch
from torch import Tensor
from torchdiffeq import odeint

import faultsmith.solving.stiff  # noqa: F401  (it adds our methods to torchdiffeq's)
from faultsmith.plants.process import Process
from faultsmith.solving.dynamics import DrivenProcess, unpack
from faultsmith.solving.solve import replay


def row_defects(process: Process, values: Tensor, conditions: Tensor, substeps: int = 4) -> Tensor:
    """Return each row's gap (batch, time - 1, state) to a short solve from the row before, in physical units.

    It is cheap, differentiable and bounded on any input. A finite difference would be off by
    thousands of kelvin on true runs of a stiff reactor.
    """
    floor, ceiling = process.bounds("limits").to(values)
    states, drive = unpack(process, values.clamp(floor, ceiling), conditions)
    system, start = DrivenProcess(process, drive.flatten(0, 1)[:, None]), states.flatten(0, 1).T.contiguous()
    times = process.dt * torch.arange(2, device=values.device)
    reached = odeint(system, start, times, method="damped_euler", options={"steps": substeps})[1]
    count = len(process.states)
    return values[:, 1:, :count] - reached[:count].T.unflatten(0, (len(values), -1))


def replay_rmse(process: Process, values: Tensor, conditions: Tensor, tighten: float = 10.0, start: int = 0) -> Tensor:
    """Return the RMSE (batch, state) between runs and their replay from row `start` at tightened tolerances.

    A first row or an input past its physical limits is solved from the limit. NaN marks a failed solve.
    """
    floor, ceiling = process.bounds("limits").to(values)
    errors = values - replay(process, values.clamp(floor, ceiling), conditions, tighten, start=start)
    return errors[:, start:, : len(process.states)].square().mean(1).sqrt()
