"""Layers that hold separate weights for each member, on tensors (member, feature, point)."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Linear(nn.Module):
    """Starts as torch.nn.Linear does, or within `bound`."""

    def __init__(self, members: int, inputs: int, outputs: int, bound: float | None = None) -> None:
        super().__init__()
        bound = bound or inputs**-0.5
        self.weight = nn.Parameter(torch.empty(members, outputs, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(members, outputs, 1).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, x)


def perceptron(members: int, *sizes: int) -> nn.Sequential:
    """Return linear layers of these sizes, with tanh between them."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [Linear(members, inputs, outputs), nn.Tanh()]
    return nn.Sequential(*layers[:-1])


class Cell(nn.Module):
    """One step of torch.nn.RNN, GRU or LSTM, with their order of gates."""

    def __init__(self, members: int, kind: str, inputs: int, width: int) -> None:
        super().__init__()
        self.kind, gates = kind, {"rnn": 1, "gru": 3, "lstm": 4}[kind]
        self.read = Linear(members, inputs, gates * width, width**-0.5)
        self.recall = Linear(members, width, gates * width, width**-0.5)

    def forward(self, x: Tensor, hidden: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        read, recalled = self.read(x), self.recall(hidden)
        if self.kind == "rnn":
            return (read + recalled).tanh(), memory
        if self.kind == "gru":
            (reset, keep, new), (old_reset, old_keep, old) = read.chunk(3, 1), recalled.chunk(3, 1)
            fresh = (new + (reset + old_reset).sigmoid() * old).tanh()
            return fresh + (keep + old_keep).sigmoid() * (hidden - fresh), memory
        admit, keep, new, show = (read + recalled).chunk(4, 1)
        memory = keep.sigmoid() * memory + admit.sigmoid() * new.tanh()
        return show.sigmoid() * memory.tanh(), memory
