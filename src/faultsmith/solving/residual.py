"""How far runs are from the equations."""

import torch
from torch import Tensor

from faultsmith.plants.process import Process
from faultsmith.solving.damped import damped_euler
from faultsmith.solving.dynamics import DrivenProcess, unpack
from faultsmith.solving.single_rows import next_rows
from faultsmith.solving.solve import replay

LARGEST_DRIFT = 2.0  # in spreads; a linearised ignition would grow without bound


def row_defects(process: Process, values: Tensor, conditions: Tensor, substeps: int = 4) -> Tensor:
    """Return each row's gap (batch, time - 1, state) to a short solve from the row before, in physical units.

    It is cheap, differentiable and bounded on any input. A finite difference would be off by
    thousands of kelvin on true runs of a stiff reactor.
    """
    states, drive = unpack(process, process.limited(values), conditions)
    system, start = DrivenProcess(process, drive.flatten(0, 1)[:, None]), states.flatten(0, 1).T.contiguous()
    reached, count = damped_euler(system, start, substeps), len(process.states)
    return values[:, 1:, :count] - reached[:count].T.unflatten(0, (len(values), -1))


@torch.no_grad()
def carried_defects(process: Process, values: Tensor, conditions: Tensor, spread: Tensor) -> Tensor:
    """Return the drift (batch, time - 1, state) that runs' row defects add up to, in units of `spread` (state,).

    Each defect is carried on by the later rows' sensitivities, so this is a Newton step on all the defects at once. It
    is zero only where they are. Every solve is one row long and starts from a row of `values`.
    """
    count, limited = len(process.states), process.limited(values)
    with torch.enable_grad():
        given = limited.clone().requires_grad_()
        rough = given[:, 1:, :count] - row_defects(process, given, conditions, substeps=2)
        pulls = [torch.autograd.grad(each.sum(), given, retain_graph=True)[0] for each in rough.unbind(2)]
    slopes = (torch.stack(pulls, dim=2)[:, :-1, :, :count] * spread / spread[:, None]).nan_to_num(0, 0, 0)
    # Rough slopes only slow the learning, but a rough defect would be learned. It stands in where a solve fails.
    exact = next_rows(process, *(each.flatten(0, 1) for each in unpack(process, limited, conditions))).view_as(rough)
    defects = (values[:, 1:, :count] - exact.where(exact.isfinite(), rough)) / spread
    drifts = [torch.zeros_like(defects[:, 0, :, None])]
    for slope, defect in zip(slopes.unbind(1), defects[..., None].unbind(1), strict=True):
        drifts.append(torch.baddbmm(defect, slope, drifts[-1]).renorm(2, 0, LARGEST_DRIFT))
    return torch.stack(drifts[1:], dim=1).squeeze(3)


def replay_rmse(process: Process, values: Tensor, conditions: Tensor, tighten: float = 10.0, start: int = 0) -> Tensor:
    """Return the RMSE (batch, state) between runs and their replay from row `start` at tightened tolerances.

    A first row or an input past its physical limits is solved from the limit. NaN marks a failed solve.
    """
    errors = values - replay(process, process.limited(values), conditions, tighten, start=start)
    return errors[:, start:, : len(process.states)].square().mean(1).sqrt()
