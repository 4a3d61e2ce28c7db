"""The diagnoser of start-ups alone, as in the paper's cases."""

import torch
from torch import Tensor, nn

from faultsmith.diagnosis.network import Diagnoser, Verdict
from faultsmith.plants.hazard import CLASSES
from faultsmith.plants.process import Process
from faultsmith.settings.models import DiagnoserSettings

HIDDEN = 64


class StartUpGRU(Diagnoser):
    """A GRU that steps through every row. It takes every run for a start-up, and every sensor for sound."""

    def __init__(self, process: Process, spec: DiagnoserSettings) -> None:
        super().__init__(process, spec)
        channels, width, self.pooling = len(self.names), spec.width, spec.pooling
        if self.pooling:
            self.features = nn.Sequential(nn.Linear(2 * channels + 1, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, width))
            hidden = [nn.Linear(3 * width + 4 * channels + 1, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, HIDDEN), nn.SiLU()]
        else:
            hidden = [nn.Linear(width, HIDDEN), nn.ReLU()]
        self.gru = nn.GRU(width if self.pooling else channels, width, spec.layers, batch_first=True)
        self.head = nn.Sequential(*hidden, nn.Linear(HIDDEN, len(CLASSES) + 2 * len(self.target_mean)))

    def forward(self, readings: Tensor, first: Tensor, rows: Tensor) -> Verdict:
        x = ((readings - self.mean) / self.std).float()
        summary = self._pool(x, rows) if self.pooling else self.gru(x)[0][:, rows]
        logits, mean, spread = self.head(summary).float().tensor_split([len(CLASSES), -len(self.target_mean)], dim=2)
        return self.conclude(logits, mean, spread)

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
