"""What every diagnoser has. Each is causal: a row's verdict depends on that row and those before it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from faultsmith.errors import InputError
from faultsmith.plants.hazard import thresholds
from faultsmith.plants.process import Process
from faultsmith.settings.models import DiagnoserSettings

BATCH = 256
LOGISTIC = 1.8  # the slope of a logistic distribution whose standard deviation is 1
MARGIN = 0.1  # of a channel's trained span, by which a run may pass it and not count as extrapolated


class Verdict(NamedTuple):
    """What a diagnoser finds, for each run and row."""

    logits: Tensor  # (run, row, class)
    mean: Tensor  # (run, row, 1 + condition): the hazard score, then each condition
    spread: Tensor  # the same, as standard deviations
    sensors: Tensor  # (run, row, 1 + fault) logits that all are sound, then of each fault that it can tell


class Diagnoser(nn.Module):
    """Judges runs from the channels in `names`. It never sees the conditions."""

    mean: Tensor
    std: Tensor
    span: Tensor
    target_mean: Tensor
    target_std: Tensor
    edges: Tensor

    def __init__(self, process: Process, spec: DiagnoserSettings) -> None:
        super().__init__()
        self.names = spec.channels or process.measured
        if not all(name in process.measured for name in self.names):
            raise InputError(f"model.channels must be a list from {', '.join(process.measured)}, not {self.names!r}")
        self.process, self.columns = process, [process.names.index(name) for name in self.names]
        self.rows, self.ordinal, self.anywhere = process.rows, bool(spec.side_weight), spec.anywhere
        channels, targets = len(self.names), 1 + len(process.conditions)
        self.register_buffer("edges", torch.tensor(thresholds(process)), persistent=False)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))
        self.register_buffer("span", torch.zeros(2, channels))
        self.register_buffer("target_mean", torch.zeros(targets))
        self.register_buffer("target_std", torch.ones(targets))

    def fit_scaling(self, values: Tensor, targets: Tensor) -> None:
        """Set the scaling from training runs (run, time, all channels) and targets (run, 1 + condition)."""
        readings = values[..., self.columns]
        self.mean[:], self.std[:] = readings.mean((0, 1)), readings.std((0, 1)).clamp(min=1e-30)
        self.std[:] = self.std.maximum(1e-6 * self.mean.abs())
        self.span[:] = torch.stack([readings.amin((0, 1)), readings.amax((0, 1))])
        self.target_mean[:], self.target_std[:] = targets.mean(0), targets.std(0).clamp(min=1e-3)

    def forward(self, readings: Tensor, first: Tensor, rows: Tensor) -> Verdict:
        """Judge readings (run, time, channel), in physical units, as they stand at each of `rows` (row,).

        `first` (run,) marks the windows that follow no other, and so may be start-ups.
        """
        raise NotImplementedError

    def conclude(self, logits: Tensor, mean: Tensor, spread: Tensor, sensors: Tensor | None = None) -> Verdict:
        """Turn the head's outputs into physical units and class odds. Without `sensors`, all are taken for sound."""
        mean = mean * self.target_std + self.target_mean
        spread = (nn.functional.softplus(spread) + 0.005) * self.target_std
        if self.ordinal:
            # Each class's odds over the one below rise as the estimated score passes their threshold.
            odds = LOGISTIC * (mean[..., :1] - self.edges) / spread[..., :1]
            logits = logits + nn.functional.pad(odds.cumsum(2), (1, 0))
        return Verdict(logits, mean, spread, torch.zeros_like(logits[..., :1]) if sensors is None else sensors)

    @torch.no_grad()
    def judge(self, readings: Tensor, first: Tensor | None = None, rows: Tensor | None = None) -> Verdict:
        """Judge any number of runs, by default as first windows and at every row."""
        device = self.mean.device
        first = torch.ones(len(readings), dtype=torch.bool) if first is None else first
        rows = (torch.arange(self.rows) if rows is None else rows % self.rows).to(device)
        batches = zip(readings.split(BATCH), first.to(device).split(BATCH), strict=True)
        parts = [self(batch.to(self.mean), flags, rows) for batch, flags in batches]
        return Verdict(*(torch.cat(field).cpu() for field in zip(*parts, strict=True)))

    def outside_span(self, readings: Tensor) -> Tensor:
        """Mark the rows and channels (run, time, channel) by which readings have left the span of those trained on."""
        low, high = self.span.cpu()
        slack = (MARGIN * (high - low)).maximum(5 * self.process.noise()[self.columns])
        return ((readings < low - slack) | (readings > high + slack)).cumsum(1) > 0
