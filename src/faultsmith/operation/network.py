"""The network that writes a record's next row.

It first gives the odds of each resting tag's mode: standing still, a habitual move, or a free one. It then denoises the
normal scores of all free moves together. With x_t = alpha x_0 + sigma noise it predicts x_0 = alpha x_t + sigma out,
which is exact for independent scores at out = 0, so it learns only how the plant departs from the autoregression.
"""

import numpy as np
import torch
from torch import Tensor, nn

from faultsmith.diffusion.schedule import cosine
from faultsmith.operation.habits import MOVES
from faultsmith.operation.past import FEATURES, HABIT_FEATURES

MODES, CLOCK = MOVES + 1, 4  # the second counts the features of a diffusion time
OWN_WIDTH = 32
STEEPNESS = 4.0  # of the linear odds, which must reach those of rare events in few steps


def clock(time: Tensor) -> Tensor:
    """Return the features (..., CLOCK) of diffusion times."""
    return torch.stack([*cosine(time), torch.sin(2 * torch.pi * time), torch.cos(2 * torch.pi * time)], -1)


class Perceptrons(nn.Module):
    """Perceptrons side by side, of a context that is fixed for a row and of inputs that change as it is denoised."""

    def __init__(self, groups: int, context: int, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.context = nn.Parameter(torch.randn(groups, context, width) / context**0.5 / 2)
        self.first = nn.Parameter(torch.randn(groups, inputs, width) / max(inputs, 1) ** 0.5)
        self.second = nn.Parameter(torch.randn(groups, width, width) / width**0.5)
        self.last = nn.Parameter(torch.zeros(groups, width, outputs))
        self.biases = nn.Parameter(torch.zeros(2, groups, 1, width))

    def forward(self, context: Tensor, inputs: Tensor) -> Tensor:
        """Map both (group, row, feature) to (group, row, output)."""
        hidden = torch.baddbmm(self.biases[0], context, self.context).baddbmm(inputs, self.first).relu()
        return torch.baddbmm(self.biases[1], hidden, self.second).relu() @ self.last

    def size(self) -> Tensor:
        """Return a penalty that drives the weights of a useless feature to zero together."""
        return (self.context.square().sum(2) + 1e-8).sqrt().sum() + (
            self.second.square().sum() + self.last.square().sum()
        ) / 4


class RowDenoiser(nn.Module):
    """Each tag has a part that sees its own past alone, and a shared part that sees every tag's.

    A short record lets the shared parts learn chance, so `say` (3, tag) scales what each part gives a tag: the shared
    odds, the own denoiser and the shared denoiser.
    """

    resting: Tensor
    earlier: Tensor
    scaling: Tensor
    say: Tensor
    mirror: Tensor
    rows: Tensor

    def __init__(self, tags: int, resting: np.ndarray, width: int) -> None:
        super().__init__()
        count = len(resting) * MODES
        self.habits = nn.Parameter(torch.zeros(len(resting), HABIT_FEATURES, MODES))
        self.together = nn.Parameter(torch.zeros(count, count))
        self.odds = Perceptrons(1, tags * FEATURES, 0, width, count)
        self.own = Perceptrons(tags, FEATURES, 1 + CLOCK, OWN_WIDTH, 2)
        self.shared = Perceptrons(1, tags * FEATURES + count, tags + CLOCK, width, 2 * tags)
        self.register_buffer("resting", torch.tensor(resting, dtype=torch.int64), persistent=False)
        owner = torch.arange(count) // MODES
        self.register_buffer("earlier", STEEPNESS * (owner[:, None] < owner), persistent=False)
        self.register_buffer("scaling", torch.zeros(4, tags, FEATURES))  # least, most, mean and unit of the features
        self.register_buffer("say", torch.ones(3, tags))
        self.register_buffer("mirror", torch.eye(MODES).repeat(len(resting), 1, 1))
        self.register_buffer("rows", torch.ones(()))  # that it learns from

    @torch.no_grad()
    def prepare(self, features: Tensor, leeway: Tensor, modes: Tensor, known: Tensor, mirrors: Tensor) -> None:
        """Take the scaling from training rows, and start the odds at how often each mode follows each."""
        self.mirror[:] = torch.eye(MODES)[mirrors]
        self.rows.fill_(len(features))
        self.scaling[:] = torch.stack([features.amin(0), features.amax(0), features.mean(0), features.std(0) + 0.01])
        self.scaling[2, :, :HABIT_FEATURES], self.scaling[3, :, :HABIT_FEATURES] = 0, 1
        last, room = (features[..., :MODES] * known[..., None])[:, self.resting], leeway[:, self.resting].exp()
        counts = torch.einsum("rtl,rtm->tlm", last, self._marks(modes).view(last.shape))
        self.habits[:, :MODES] = ((counts + 0.02) / (torch.einsum("rtl,rtm->tlm", last, room) + 1)).log() / STEEPNESS

    def habit_weights(self) -> Tensor:
        """Return the own odds' weights (resting tag, feature, mode). Ramps up and down share theirs, or the chance
        difference between a few of each would crowd the tag into one end of its range."""
        mirrored = torch.cat([self.mirror @ self.habits[:, :MODES], self.habits[:, MODES:]], 1) @ self.mirror
        return STEEPNESS * (self.habits + mirrored) / 2

    def scaled(self, features: Tensor) -> Tensor:
        return (features.clamp(self.scaling[0], self.scaling[1]) - self.scaling[2]) / self.scaling[3]

    def _marks(self, modes: Tensor) -> Tensor:
        return (modes[:, self.resting, None] == torch.arange(MODES, device=modes.device)).flatten(1).float()

    def mode_logits(self, features: Tensor, modes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the own and the shared logits (row, resting tag, mode). Each tag sees the modes of earlier ones."""
        own = torch.einsum("rtf,tfm->rtm", features[:, self.resting, :HABIT_FEATURES], self.habit_weights())
        context = features.flatten(1)[None]
        shared = self.odds(context, context[..., :0])[0] + self._marks(modes) @ (self.together * self.earlier)
        return own, shared.view(own.shape)

    def forward(self, features: Tensor, modes: Tensor, x: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """Return the own and the shared part of `out` (row, tag), for noisy scores x that are 0 where none is free."""
        times = clock(time)
        inputs = torch.cat([x.T[..., None], times.expand(x.shape[1], -1, -1)], 2)
        own = self.own(features.transpose(0, 1), inputs).transpose(0, 1)
        context = torch.cat([features.flatten(1), self._marks(modes)], 1)
        shared = self.shared(context[None], torch.cat([x, times], 1)[None]).view(own.shape)
        return own[..., 0] + own[..., 1] * x, shared[..., 0] + shared[..., 1] * x
