"""The report's neural ODEs and recurrent baselines."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torchdiffeq._impl.rk_common import rk4_alt_step_func

from faultsmith.absorber.column import Absorber
from faultsmith.absorber.networks.ensemble import Ensemble
from faultsmith.absorber.networks.layers import Cell, Linear, perceptron
from faultsmith.settings.models import NeuralOdeSettings, RecurrentSettings


def runge_kutta(rates: Callable[[Tensor, Tensor], Tensor], start: Tensor, times: Tensor) -> list[Tensor]:
    """Return the states of `odeint(..., method="rk4")`, without its checks of `times`, which make a GPU wait."""
    states = [start]
    for now, then in pairwise(times):
        change = rk4_alt_step_func(lambda time, state, **_: rates(time, state), now, then - now, then, states[-1])
        states.append(states[-1] + change)
    return states


class Flow(nn.Module):
    """d state / dt = MLP(state, context, t), solved by one RK4 step between output times."""

    def __init__(self, members: int, state: int, context: int, spec: NeuralOdeSettings) -> None:
        super().__init__()
        hidden = [spec.width] * max(spec.layers - 1, 1)
        self.field: Any = perceptron(members, state + context + 1, *hidden, state)

    def forward(self, start: Tensor, times: Tensor, context: Tensor | None = None) -> list[Tensor]:
        """Return the state (member, state, run) at each time, from `start` at the first of `times`."""
        first, *between, last = self.field
        on_state, on_context, on_time = first.weight.tensor_split([start.shape[1], -1], dim=2)
        fixed = first.bias if context is None else first.bias + on_context @ context

        def solve(state: Tensor, weight: Tensor, fixed: Tensor, drift: Tensor, layers: list[nn.Module]) -> list[Tensor]:
            def rates(time: Tensor, state: Tensor) -> Tensor:
                x = torch.baddbmm(fixed + time * drift, weight, state)
                for layer in layers:
                    x = layer(x)
                return x

            return runge_kutta(rates, state, times - times[0])

        fixed = fixed + times[0] * on_time
        if start.shape[1] <= on_state.shape[1]:
            return solve(start, on_state.contiguous(), fixed, on_time, [*between, last])
        # The state is linear in the integral of the last hidden layer, which is smaller. RK4 gives the same on both.
        fixed = fixed + on_state @ start
        integrals = solve(
            torch.zeros_like(fixed), on_state @ last.weight, fixed, on_time + on_state @ last.bias, between
        )
        later = zip(times[1:] - times[0], integrals[1:], strict=True)
        return [start, *(torch.baddbmm(start + time * last.bias, last.weight, integral) for time, integral in later)]


class EncoderDecoder(Ensemble):
    """NODE-ED: the inputs become a latent state at the first sample, which flows on. Uncoupled, a species each."""

    def __init__(self, column: Absorber, spec: NeuralOdeSettings, members: int) -> None:
        super().__init__(column, spec, members)
        self.copies = 2 if spec.uncoupled else 1
        count, latent = members * self.copies, spec.latent
        self.encoder = perceptron(count, 4, latent, latent)
        self.flow = Flow(count, latent, 0, spec)
        self.decoder = perceptron(count, latent, spec.width, 2 // self.copies)

    def standardised(self, inputs: Tensor) -> Tensor:
        states = self.flow(self.encoder(inputs.repeat_interleave(self.copies, dim=0)), self.times)
        return torch.stack([self.decoder(state).view(self.members, 2, -1) for state in states])


class Context(Ensemble):
    """NODE-Context: the outlets flow from their readings at the step, under a context made of the inputs."""

    def __init__(self, column: Absorber, spec: NeuralOdeSettings, members: int) -> None:
        super().__init__(column, spec, members)
        self.copies = 2 if spec.uncoupled else 1
        self.encoder = perceptron(members, 4, spec.width, spec.latent)
        self.flow = Flow(members * self.copies, 2 // self.copies, spec.latent, spec)

    def standardised(self, inputs: Tensor) -> Tensor:
        readings = inputs[:, :2] * self.input_std[..., :2].mT + self.input_mean[..., :2].mT
        start = (readings - self.outlet_mean[:, 0].mT) / self.outlet_std[:, 0].mT
        context = self.encoder(inputs).tanh().repeat_interleave(self.copies, dim=0)
        times = nn.functional.pad(self.times, (1, 0))
        states = self.flow(start.reshape(len(context), 2 // self.copies, -1), times, context)[1:]
        return torch.stack(states).view(len(states), self.members, 2, -1)


class Recurrent(Ensemble):
    """An RNN, GRU or LSTM that reads the inputs and the time at every sample."""

    spec: RecurrentSettings

    def __init__(self, column: Absorber, spec: RecurrentSettings, members: int) -> None:
        super().__init__(column, spec, members)
        width = spec.width
        self.cells = nn.ModuleList(Cell(members, spec.cell, width if i else 5, width) for i in range(spec.layers))
        self.gain, self.offset = (nn.Parameter(torch.full((members, width, 1), start)) for start in (1.0, 0.0))
        self.head = Linear(members, width, 2)

    def standardised(self, inputs: Tensor) -> Tensor:
        blank = inputs.new_zeros(self.members, self.spec.width, inputs.shape[2])
        states, outlets = [(blank, blank)] * len(self.cells), []
        for step in range(len(self.times)):
            x = nn.functional.pad(inputs, (0, 0, 0, 1), value=step / max(len(self.times) - 1, 1))
            for index, cell in enumerate(self.cells):
                states[index] = cell(self._drop(x) if index else x, *states[index])
                x = states[index][0]
            x = x - x.mean(1, keepdim=True)
            x = x * (x.square().mean(1, keepdim=True) + 1e-5).rsqrt()
            outlets.append(self.head(self._drop(x * self.gain + self.offset)))
        return torch.stack(outlets)

    def _drop(self, x: Tensor) -> Tensor:
        """Dropout. A uniform draw is several times quicker on a CPU than torch's Bernoulli one."""
        rate = self.spec.dropout
        return x * ((torch.rand_like(x) >= rate) / (1 - rate)) if self.training and rate else x
