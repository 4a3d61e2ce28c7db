"""The learning rate's schedule."""

from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

WARM_UP = 0.02  # of the steps


class WarmUpAndDecay(LRScheduler):
    """Rises linearly and then falls linearly, to zero at `steps`. Without `steps` the rate is constant.

    It keeps no state in checkpoints, since a training may be resumed with more steps or another rate.
    """

    def __init__(self, optimizer: Optimizer, steps: int | None) -> None:
        self.steps = steps
        super().__init__(optimizer)

    def get_lr(self) -> list[float | Tensor]:
        step, steps = self.last_epoch, self.steps
        factor = max(min((step + 1) / (WARM_UP * steps), 1 - step / steps), 0) if steps else 1
        return [factor * rate for rate in self.base_lrs]

    def go_to(self, step: int) -> None:
        """Set the rate for the step at which a training starts or resumes."""
        self.last_epoch = step
        self._last_lr = self.get_lr()
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        return {}
