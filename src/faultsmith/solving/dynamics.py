"""A process's equations as torchdiffeq's methods see them."""

from collections.abc import Callable

import torch
from torch import Tensor

from faultsmith.plants.process import Process
from faultsmith.plants.resident import resident

Solve = Callable[[Tensor], Tensor]


class DrivenProcess:
    """A process and its drive (batch, interval, input + condition).

    If the equations read the time, it is one more state, the last.
    """

    def __init__(self, process: Process, drive: Tensor) -> None:
        self.process, self.drive = process, drive
        self.floor, self.ceiling, self.scale, saturates = resident(process.state_table, drive)
        self.saturates = saturates > 0

    def derivative(self, state: Tensor, drive: Tensor) -> Tensor:
        """Return the time derivative of `state` (state, batch), which is within its limits."""
        if not self.process.timed:
            return self.process.derivative(state, drive)
        return torch.cat([self.process.derivative(state[:-1], drive, state[-1]), torch.ones_like(state[-1:])])

    def limited(self, state: Tensor, drive: Tensor) -> Tensor:
        """As `derivative`, for a trial point that may pass a limit. A state that saturates rests there."""
        rates = self.derivative(state.clamp(self.floor, self.ceiling), drive)
        if not any(each.saturates for each in self.process.states):
            return rates
        outwards = torch.where(rates > 0, state >= self.ceiling, state <= self.floor)
        return rates.masked_fill(outwards & self.saturates, 0)


def unpack(process: Process, values: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
    """Turn runs into what each interval between rows starts from (batch, interval, state) and its drive."""
    count, rows = len(process.states), torch.arange(values.shape[1] - 1, device=values.device)
    states, inputs = values[:, :-1, :count], values[:, :-1, count:]
    if process.timed:
        states = torch.cat([states, (process.dt * rows.to(values)).expand(len(values), -1)[..., None]], dim=2)
    if process.delays:
        known = dict(zip(process.conditions, conditions.T[..., None], strict=True)) | process.constants
        columns = list(inputs.unbind(2))
        for index, channel in enumerate(process.inputs):
            if channel.name in process.delays:
                late = (known[process.delays[channel.name]] / process.dt).clamp(min=0).to(values)
                source = (rows - late).clamp(min=0).expand_as(columns[index])
                older, newer = (columns[index].gather(1, row.long()) for row in (source.floor(), source.ceil()))
                columns[index] = older.lerp(newer, source - source.detach().floor())
        inputs = torch.stack(columns, dim=2)
    return states, torch.cat([inputs, conditions[:, None].expand(-1, len(rows), -1)], dim=2)


class Dynamics:
    """Equations at a fixed drive. States are (state, batch), and `scale` (state, 1) is their usual size."""

    def __init__(self, derivative: Callable[[Tensor, Tensor], Tensor], drive: Tensor, scale: Tensor) -> None:
        self.derivative, self.drive, self.scale = derivative, drive, scale

    def __call__(self, state: Tensor) -> Tensor:
        return self.derivative(state, self.drive)

    def resolvent(self, state: Tensor, shift: Tensor | float, damped: bool = False) -> Solve:
        """Return v -> (shift I - J)^-1 v, for the Jacobian J at `state` by finite differences.

        With `damped`, J leaves out self-accelerating terms, so that no positive shift meets a pole.
        """
        count = len(state)
        # A method of high order needs the gradient of its Jacobian too.
        with torch.set_grad_enabled(tracked := torch.is_grad_enabled() and not damped):
            nudge = torch.finfo(state.dtype).eps ** 0.5 * (state.detach().abs() + self.scale)
            nudged = state[:, None].repeat(1, count + 1, 1)
            nudged.flatten(0, 1)[:: count + 2].add_(nudge)
            rates = self.derivative(nudged.flatten(1), self.drive.repeat(1, count + 1)).unflatten(1, (count + 1, -1))
            matrix = (rates[:, -1:] - rates[:, :-1]).div_(nudge)
            if damped:
                matrix *= (matrix.flatten(0, 1)[:: count + 1] >= 0).to(matrix)
            matrix.flatten(0, 1)[:: count + 1].add_(shift)
            inverse = torch.linalg.inv_ex(matrix.permute(2, 0, 1))[0].permute(1, 2, 0) if tracked else _invert(matrix)
        return lambda vector: (inverse * vector).sum(1)


def _invert(matrix: Tensor) -> Tensor:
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
    return matrix
