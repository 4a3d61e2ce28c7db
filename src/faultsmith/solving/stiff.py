"""A linearly implicit method, which joins torchdiffeq's table of solvers on import."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchdiffeq._impl.odeint import SOLVERS

from faultsmith.solving.dynamics import DrivenProcess, Dynamics
from faultsmith.solving.rosenbrock import COUPLING_WEIGHTS, GAMMA, STAGE_WEIGHTS

SMALLEST_STEP = 1e-13  # of the time between rows


def rodas4_step(dynamics: Dynamics, state: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    """Advance `state` (state, batch) by `step` (batch,). Return the new state and its error estimate."""
    rate = step.reciprocal()
    solve = dynamics.resolvent(state, rate / GAMMA)
    stages = [solve(dynamics(state))]
    point = state
    for index, coupling in enumerate(COUPLING_WEIGHTS):
        last = index == len(STAGE_WEIGHTS)
        point = point + stages[-1] if last else _combine(STAGE_WEIGHTS[index], stages).add_(state)
        stages.append(solve(torch.addcmul(dynamics(point), _combine(coupling, stages), rate)))
    return point + stages[-1], stages[-1]


def _combine(weights: Sequence[float], stages: Sequence[Tensor]) -> Tensor:
    total = stages[0] * weights[0]
    for weight, stage in zip(weights[1:], stages[1:], strict=True):
        total.add_(stage, alpha=weight)
    return total


class Rodas4:
    """An L-stable Rosenbrock method of order 4. Each run has its own step size and stops at every row.

    A run that needs more than `steps` steps, or a vanishing one, comes back as NaN.
    """

    def __init__(self, func: Any, y0: Tensor, rtol: float, atol: Tensor, steps: int, norm: Any) -> None:
        self.system: DrivenProcess = func.base_func
        self.start = y0
        self.rtol, self.atol, self.steps = rtol, atol, steps
        self.floor, self.ceiling = self.system.floor, self.system.ceiling

    @classmethod
    def valid_callbacks(cls) -> set[str]:
        return set()

    def integrate(self, times: Tensor) -> Tensor:
        """Return the states (time, state, batch) at evenly spaced `times`."""
        state, (count, intervals, _) = self.start, self.system.drive.shape
        drive = self.system.drive.flatten(0, 1)
        dt = float(times[-1] - times[0]) / intervals
        solution = state.new_full((count * intervals, len(state)), torch.nan)
        # One index says both which run this is and which interval it has reached.
        cell = torch.arange(count, device=state.device) * intervals
        end = cell + intervals
        left = state.new_full((count,), dt)
        wanted = left / (16 if intervals > 1 else 1)
        held = drive[:0]
        for _ in range(self.steps):
            # Equal steps to the next row avoid a sliver at its end.
            step = left / (left / wanted).sub_(0.1).ceil_().clamp_(min=1)
            # Inputs are held for many rows, so a few runs seldom need new dynamics.
            if not (now := drive.index_select(0, cell)).equal(held) or now.requires_grad:
                held, dynamics = now, Dynamics(self.system.limited, now.T.contiguous(), self.system.scale)
            state, error = self._attempt(dynamics, state, step)
            left = torch.where(error <= 1, left - step, left)
            wanted = error.rsqrt_().sqrt_().mul_(0.85).clamp_(0.2, 5).mul_(step)
            solution.index_copy_(0, cell, state.T)
            arrived = left <= 0
            cell = cell + arrived
            left.masked_fill_(arrived, dt)
            active = (cell < end) & (wanted > SMALLEST_STEP * dt)
            if not active.all():
                solution.index_fill_(0, end[~active & (cell < end)] - 1, torch.nan)
                kept = active.nonzero().squeeze(1)
                state = state.gather(1, kept.expand(len(state), -1))
                cell, end, left, wanted = cell[kept], end[kept], left[kept], wanted[kept]
                if not len(kept):
                    break
        solution.index_fill_(0, end - 1, torch.nan)
        solution = torch.cat([self.start.T[:, None], solution.unflatten(0, (count, intervals))], dim=1)
        solution[solution[:, -1].isnan().any(1)] = torch.nan
        return solution.permute(1, 2, 0).clamp(self.floor, self.ceiling)

    def _attempt(self, dynamics: Dynamics, state: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        """Return the state, advanced only where the scaled error is at most 1, and that error."""
        with torch.no_grad():
            trial, estimate = rodas4_step(dynamics, state, step)
            tolerance = state.abs().mul_(self.rtol).add_(self.atol)
            # At ignition a step can land on a root with negative concentrations, and its estimate still be small.
            outside = torch.maximum(self.floor - trial, trial - self.ceiling) > tolerance
            error = estimate.abs_().div_(tolerance).masked_fill_(outside, torch.inf).amax(0).nan_to_num_(torch.inf)
        accepted = error <= 1
        if torch.is_grad_enabled():
            # A rejected trial may have overflowed, which would poison the gradient.
            trial, _ = rodas4_step(dynamics, state, torch.where(accepted, step, step * SMALLEST_STEP))
        return torch.where(accepted, trial, state), error


SOLVERS.update(rodas4=Rodas4)
