"""What the solvers ask of equations, and a way to supply it with no Jacobian written."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

Solve = Callable[[Tensor], Tensor]


class Dynamics(Protocol):
    """The equations at fixed inputs and conditions. States are (state, batch)."""

    def __call__(self, state: Tensor) -> Tensor:
        """Return the time derivative of `state`."""

    def resolvent(self, state: Tensor, shift: Tensor | float, damped: bool = False) -> Solve:
        """Return v -> (shift I - J)^-1 v, for the Jacobian J at `state`.

        With `damped`, J leaves out self-accelerating terms, so that no positive shift meets a pole.
        """


class NumericDynamics:
    """Dynamics whose Jacobian comes from finite differences. `size` (state,) is each state's usual magnitude."""

    def __init__(self, derivative: Callable[[Tensor, Tensor], Tensor], drive: Tensor, size: Tensor) -> None:
        self.derivative, self.drive, self.size = derivative, drive, size.to(drive)[:, None]

    def __call__(self, state: Tensor) -> Tensor:
        return self.derivative(state, self.drive)

    def resolvent(self, state: Tensor, shift: Tensor | float, damped: bool = False) -> Solve:
        count = len(state)
        with torch.no_grad():
            nudge = torch.finfo(state.dtype).eps ** 0.5 * (state.abs() + self.size)
            nudged = state[:, None].repeat(1, count + 1, 1)
            nudged.diagonal().add_(nudge.T)
            rates = self.derivative(nudged.flatten(1), self.drive.repeat(1, count + 1)).unflatten(1, (count + 1, -1))
            matrix = (rates[:, -1:] - rates[:, :-1]).div_(nudge)
            if damped:
                matrix *= matrix.diagonal().T >= 0
            matrix.diagonal().T.add_(shift)
            _invert(matrix)
        return lambda vector: (matrix * vector).sum(1)


def _invert(matrix: Tensor) -> None:
    """Invert (row, column, batch) in place by Gauss-Jordan, which for many tiny matrices outruns LAPACK.

    There is no pivoting: a bad pivot gives a large error estimate, and the solver a shorter step.
    """
    for index in range(len(matrix)):
        column = matrix[:, index].clone()
        matrix[:, index] = 0
        matrix[index, index] = 1
        row = matrix[index] / column[index]
        matrix.addcmul_(column[:, None], row, value=-1)
        matrix[index] = row
