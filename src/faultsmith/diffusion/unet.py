"""The conditional 1D U-Net."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

FREQUENCIES = 8


def _convolution(channels_in: int, channels_out: int, size: int = 3) -> nn.Conv2d:
    # As (batch, channel, 1, time) in channels-last memory, which is much the fastest layout on a CPU.
    return nn.Conv2d(channels_in, channels_out, (1, size), padding=(0, size // 2))


def _perceptron(width_in: int, width: int, width_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width_in, width), nn.SiLU(), nn.Linear(width, width_out))


class ResBlock(nn.Module):
    """Two convolutions and a skip. The context scales and shifts the features between them."""

    def __init__(self, channels_in: int, channels_out: int, context: int) -> None:
        super().__init__()
        self.first = _convolution(channels_in, channels_out)
        self.second = _convolution(channels_out, channels_out)
        self.film = nn.Linear(context, 2 * channels_out)
        self.skip = nn.Identity() if channels_in == channels_out else _convolution(channels_in, channels_out, 1)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        scale, shift = self.film(context)[..., None, None].chunk(2, dim=1)
        return self.skip(x) + self.second(functional.silu(torch.addcmul(shift, self.first(x), 1 + scale)))


class Memory(nn.Module):
    """An LSTM that starts from the first row and reads each row to predict the next, as the plant does."""

    def __init__(self, columns: int, features: int, width: int, channels_out: int) -> None:
        super().__init__()
        self.start = _perceptron(columns, width, 2 * width)
        self.read = _perceptron(columns + features, width // 2, width // 2)
        self.cell = nn.LSTM(width // 2, width, batch_first=True)
        self.write = _perceptron(width, width, channels_out)

    def forward(self, rows: Tensor, features: Tensor) -> Tensor:
        """Map rows (batch, time, column) and their features to (batch, time - 1, channels_out)."""
        hidden, cell = (part.contiguous() for part in self.start(rows[None, :, 0]).chunk(2, dim=2))
        outputs, _ = self.cell(self.read(torch.cat([rows[:, :-1], features[:, 1:]], dim=2)), (hidden, cell))
        return self.write(outputs)


class UNet(nn.Module):
    """Maps channels and conditions to channels, halving time between `widths`.

    With `memory`, an LSTM of that width writes the first `states` channels from the second row on, in `last_stage`.
    """

    def __init__(
        self,
        channels: int,
        states: int,
        conditions: int,
        rows: int,
        widths: Sequence[int],
        memory: int,
        last_stage: int = 0,
    ) -> None:
        super().__init__()
        columns, context, top = channels + conditions, 2 * widths[0], widths[0]
        self.context = nn.Sequential(_perceptron(2 * FREQUENCIES + 1 + conditions, context, context), nn.SiLU())
        self.position = nn.Parameter(torch.zeros(top, 1, rows))
        self.stem = _convolution(columns, top)
        self.down = nn.ModuleList(ResBlock(a, b, context) for a, b in zip([top, *widths], widths, strict=False))
        self.up = nn.ModuleList(ResBlock(a + b, b, context) for a, b in zip(widths[1:], widths, strict=False))
        self.head = nn.Linear(top, channels)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.memory = Memory(columns, top, memory, states) if memory else None
        self.last_stage = last_stage

    def forward(self, x: Tensor, conditions: Tensor, time: Tensor, stage: int) -> Tensor:
        """Map x (batch, time, channel), conditions (batch, condition), and time (batch,) to x's shape."""
        angles = time[:, None] * torch.logspace(0, 2, FREQUENCIES, device=x.device)
        context = self.context(
            torch.cat([angles.sin(), angles.cos(), torch.full_like(angles[:, :1], stage), conditions], dim=1)
        )
        rows = torch.cat([x, conditions[:, None].expand(-1, x.shape[1], -1)], dim=2)
        h = self.stem(rows[:, None].permute(0, 3, 1, 2)) + self.position
        skips: list[Tensor] = []
        for block in self.down:
            h = block(functional.max_pool2d(h, (1, 2), ceil_mode=True) if skips else h, context)
            skips.append(h)
        for block, skip in zip(self.up[::-1], skips[-2::-1], strict=True):
            h = block(torch.cat([functional.interpolate(h, size=skip.shape[2:]), skip], dim=1), context)
        features = h.squeeze(2).transpose(1, 2)
        out = self.head(features)
        if self.memory is not None and stage == self.last_stage:
            states = self.memory(rows, features)
            out[:, 1:, : states.shape[2]] = states
        return out
