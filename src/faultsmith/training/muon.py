"""Muon: momentum whose update of each weight matrix is made nearly orthogonal."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
SMALLEST_SIDE = 16  # thinner matrices, and vectors, are left to Adam


class Muon(torch.optim.Adam):
    """Muon for weight matrices and Adam for the rest, at one learning rate.

    torch.optim.Muon takes no convolutions and works in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float) -> None:
        everything = list(parameters)
        super().__init__(everything, lr=lr, betas=(0.9, 0.99), foreach=True)
        self.by_shape: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
        for weight in everything:
            if weight.ndim > 1 and min(weight.flatten(1).shape) >= SMALLEST_SIDE:
                self.by_shape[weight.flatten(1).shape].append(weight)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, after calling `closure` for the gradients if there is one."""
        loss = closure() if closure else None
        with torch.no_grad():
            for shape, weights in self.by_shape.items():
                gradients = torch.stack([_take_gradient(weight).flatten(1) for weight in weights])
                state = self.state[weights[0]]
                state.setdefault("step", torch.zeros(()))  # Adam looks for one when it loads a checkpoint
                momentum = state.setdefault("momentum", torch.zeros_like(gradients)).lerp_(gradients, 1 - MOMENTUM)
                updates = orthogonalise(gradients.lerp_(momentum, MOMENTUM))
                # This size matches Adam's typical step.
                rate = 0.2 * max(shape) ** 0.5 * self.param_groups[0]["lr"]
                for weight, update in zip(weights, updates, strict=True):
                    weight.sub_(update.reshape(weight.shape), alpha=rate)
        super().step()
        return loss


def _take_gradient(weight: nn.Parameter) -> Tensor:
    """Remove the gradient, so that Adam passes this weight over."""
    gradient, weight.grad = weight.grad, None
    return torch.zeros_like(weight) if gradient is None else gradient


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of (batch, rows, columns) towards 1 by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
