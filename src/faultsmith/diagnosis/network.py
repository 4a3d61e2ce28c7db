"""The GRU diagnoser. It is causal: a row's verdict depends on that row and those before it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from faultsmith.errors import InputError
from faultsmith.plants.hazard import CLASSES, thresholds
from faultsmith.plants.process import Process
from faultsmith.training.checkpoints import Checkpoint

BATCH = 512
HIDDEN = 64
LOGISTIC = 1.8  # the slope of a logistic distribution whose standard deviation is 1
MARGIN = 0.1  # of a channel's trained span, by which a run may pass it and not count as extrapolated


class Verdict(NamedTuple):
    """For each run and row: class logits, then the mean and spread of the hazard score and of each condition."""

    logits: Tensor  # (run, row, class)
    mean: Tensor  # (run, row, 1 + condition)
    spread: Tensor  # the same, as standard deviations


class Diagnoser(nn.Module):
    """Judges runs from the channels in `names`. It never sees the conditions."""

    mean: Tensor
    std: Tensor
    span: Tensor
    target_mean: Tensor
    target_std: Tensor
    edges: Tensor

    def __init__(self, process: Process, spec: Mapping[str, Any]) -> None:
        super().__init__()
        self.names = spec["channels"] or process.measured
        if not isinstance(self.names, list) or not all(name in process.measured for name in self.names):
            raise InputError(f"model.channels must be a list from {', '.join(process.measured)}, not {self.names!r}")
        self.columns = [process.names.index(name) for name in self.names]
        self.rows, self.pooling, self.ordinal = process.rows, spec["pooling"], bool(spec["side_weight"])
        channels, width, targets = len(self.names), spec["width"], 1 + len(process.conditions)
        if self.pooling:
            self.features = nn.Sequential(nn.Linear(2 * channels + 1, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, width))
            hidden = [nn.Linear(3 * width + 4 * channels + 1, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU()]
        else:
            hidden = [nn.Linear(width, HIDDEN), nn.ReLU()]
        self.gru = nn.GRU(width if self.pooling else channels, width, spec["layers"], batch_first=True)
        self.head = nn.Sequential(*hidden, nn.Linear(HIDDEN, len(CLASSES) + 2 * targets))
        self.register_buffer("edges", torch.tensor(thresholds(process)), persistent=False)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))
        self.register_buffer("span", torch.zeros(2, channels))
        self.register_buffer("target_mean", torch.zeros(targets))
        self.register_buffer("target_std", torch.ones(targets))

    def fit_scaling(self, readings: Tensor, targets: Tensor) -> None:
        """Set the scaling from training readings (run, time, channel) and targets (run, 1 + condition)."""
        self.mean[:], self.std[:] = readings.mean((0, 1)), readings.std((0, 1)).clamp(min=1e-6)
        self.span[:] = torch.stack([readings.amin((0, 1)), readings.amax((0, 1))])
        self.target_mean[:], self.target_std[:] = targets.mean(0), targets.std(0).clamp(min=1e-3)

    def forward(self, readings: Tensor, rows: Tensor) -> Verdict:
        """Judge readings (run, time, channel), in physical units, as they stand at each of `rows` (row,)."""
        x = ((readings - self.mean) / self.std).float()
        summary = self._pool(x, rows) if self.pooling else self.gru(x)[0][:, rows]
        logits, mean, spread = self.head(summary).float().tensor_split([len(CLASSES), -len(self.target_mean)], dim=2)
        mean = mean * self.target_std + self.target_mean
        spread = (nn.functional.softplus(spread) + 0.005) * self.target_std
        if self.ordinal:
            # Each class's odds over the one below rise as the estimated score passes their threshold.
            odds = LOGISTIC * (mean[..., :1] - self.edges) / spread[..., :1]
            logits = logits + nn.functional.pad(odds.cumsum(2), (1, 0))
        return Verdict(logits, mean, spread)

    def _pool(self, x: Tensor, rows: Tensor) -> Tensor:
        """Summarise the run so far at each of `rows`. Running means and extremes spare the GRU a long memory."""
        count = torch.arange(1, x.shape[1] + 1, device=x.device)[:, None]
        clock = (4 * count / self.rows - 2).expand(len(x), -1, 1)
        features = self.features(torch.cat([x, 4 * x.diff(dim=1, prepend=x[:, :1]), clock], dim=2))
        memory = self.gru(features)[0]
        means = (count[rows] >= count.T) / count[rows] @ torch.cat([memory, features, x], dim=2)
        # Start-up would hide later peaks.
        peaks = x.masked_fill(count <= self.rows // 10, -3).cummax(1).values
        return torch.cat([means, *(part[:, rows] for part in (memory, x, peaks, x.cummin(1).values, clock))], dim=2)

    @torch.no_grad()
    def judge(self, readings: Tensor) -> Verdict:
        """Judge any number of runs at every row."""
        rows = torch.arange(readings.shape[1], device=self.mean.device)
        parts = [self(batch.to(self.mean), rows) for batch in readings.split(BATCH)]
        return Verdict(*(torch.cat(field).cpu() for field in zip(*parts, strict=True)))

    def is_unfamiliar(self, readings: Tensor) -> Tensor:
        """Mark the rows (run, time) by which a run has left the span of the training readings."""
        low, high = self.span.cpu()
        outside = (readings < low - MARGIN * (high - low)) | (readings > high + MARGIN * (high - low))
        return outside.any(2).cumsum(1) > 0


def open_diagnoser(checkpoint: Checkpoint) -> Diagnoser:
    """Build a checkpoint's diagnoser."""
    return checkpoint.fill(Diagnoser(checkpoint.process, checkpoint.model))
