"""Roots of many scalar equations at once, with gradients."""

from collections.abc import Callable

import torch
from torch import Tensor

STEPS = {torch.float32: (3, 4), torch.float64: (12, 10)}  # of bisection, then of the Illinois method


def increasing_root(function: Callable[[Tensor], Tensor], low: Tensor, high: Tensor) -> Tensor:
    """Solve a smooth, rising, elementwise `function` for 0 between `low` and `high`, on a scale of about 1.

    The number of steps is fixed, so nothing waits for a device. The last is a Newton step,
    whose gradient is that of the implicit function theorem.
    """
    with torch.no_grad():
        kept, root = high, low
        kept_value, value = function(kept), function(root).clamp(max=0)
        halvings, secants = STEPS[low.dtype]
        for step in range(-halvings, secants):
            trial = root.lerp(kept, 0.5 if step < 0 else (value / (value - kept_value)).nan_to_num(0).clamp(0, 1))
            trial_value = function(trial)
            crossed = (trial_value > 0) != (value > 0)
            kept, kept_value = (
                root.where(crossed, kept),
                value.where(crossed, kept_value if step < 0 else kept_value / 2),
            )
            root, value = trial, trial_value
        nudge = torch.finfo(low.dtype).eps ** (1 / 3)
        slope = (function(root + nudge) - function(root - nudge)) / (2 * nudge)
        reach = (kept - root).abs()
    step = function(root) / slope.clamp(min=nudge)
    return root - step + (step - step.clamp(-reach, reach)).detach()
