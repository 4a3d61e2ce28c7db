"""Linearise the step from each row to the next. This is multiple shooting with a node at every row."""

from dataclasses import dataclass

import torch
from torch import Tensor

from faultsmith.plants.process import Process
from faultsmith.solving.solve import CHUNK, replay

NUDGE = 1e-4  # of a state's or an outlet's scale


@dataclass(frozen=True)
class Linearised:
    """next deviation = by_state @ deviation + by_outlet @ outlets + defect, scaled, as (run, time - 1, ...)."""

    defect: Tensor  # (..., state)
    by_state: Tensor  # (..., state, state)
    by_outlet: Tensor  # (..., state, outlet)
    failed: Tensor  # rows that could not be solved, and so say nothing


def linearise(process: Process, values: Tensor, conditions: Tensor, scale: Tensor, outlet_scale: Tensor) -> Linearised:
    """Linearise about runs (run, time, channel), in units of `scale` (state,) and `outlet_scale` (outlet,)."""
    states, outlets = len(scale), len(outlet_scale)
    copies = 1 + states + outlets
    nudges = torch.cat([scale.new_zeros(1, copies - 1), torch.diag(NUDGE * torch.cat([scale, outlet_scale]))])
    starts = values[:, :-1].flatten(0, 1)
    settings = conditions.repeat_interleave(values.shape[1] - 1, dim=0)
    reached = []
    for start, setting in zip(starts.split(4 * CHUNK // copies), settings.split(4 * CHUNK // copies), strict=True):
        pairs = start[:, None, None].repeat(1, copies, 2, 1)
        pairs[:, :, 0, :states] += nudges[:, :states]
        drive = torch.cat([setting[:, None].expand(-1, copies, -1), nudges[:, states:].expand(len(start), -1, -1)], 2)
        solved = replay(process, pairs.flatten(0, 1), drive.flatten(0, 1), together=copies)
        reached.append(solved[:, 1, :states].unflatten(0, (-1, copies)) / scale)
    ends = torch.cat(reached).unflatten(0, (len(values), -1))
    slopes = ((ends[:, :, 1:] - ends[:, :, :1]) / NUDGE).mT.nan_to_num(0)
    defect = ends[:, :, 0] - values[:, 1:, :states] / scale
    return Linearised(defect.nan_to_num(0), slopes[..., :states], slopes[..., states:], defect.isnan().any(2))
