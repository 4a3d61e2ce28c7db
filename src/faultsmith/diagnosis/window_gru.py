"""The diagnoser of windows from anywhere in a record."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from faultsmith.diagnosis.network import Diagnoser, Verdict
from faultsmith.diagnosis.sensors import KINDS, sensor_noise
from faultsmith.plants.hazard import CLASSES, both_scores
from faultsmith.plants.process import Process
from faultsmith.settings.models import DiagnoserSettings

FEATURES, HIDDEN, HEAD = 32, 64, 96
UNSEEN_WIDTH = 4  # further units of the GRU for each channel that it must track without seeing
PATCHES = 20  # the fewest steps that the GRU takes through a window
FURTHEST = 8  # standard deviations, past which a reading tells no more
STILL = 0.01  # of a channel's standard deviation: a step from row to row that is half way to none
SCALING_RUNS = 4096


class Findings(NamedTuple):
    """A verdict, and two things on the way to it that training teaches too."""

    verdict: Verdict
    start_up: Tensor  # (run, row) logits
    tracked: Tensor  # (run, patch, all channels) each channel's mean over a patch of rows, scaled


class WindowGRU(Diagnoser):
    """Reads pairs of rows, and sums them up in patches, through which a GRU tracks every channel, seen or not.

    At a window's last row, the hazard rule is applied to the readings and the tracked channels, and the head mends it.
    """

    whitening: Tensor
    channel_mean: Tensor
    channel_std: Tensor
    patches: Tensor
    patch_of: Tensor
    places: Tensor
    bounds: Tensor

    def __init__(self, process: Process, spec: DiagnoserSettings) -> None:
        super().__init__(process, spec)
        seen, targets = len(self.names), len(self.target_mean)
        width = spec.width + UNSEEN_WIDTH * (len(process.names) - seen)
        self.outputs = [len(CLASSES), targets, targets, 1 + len(KINDS) * seen, 1]
        self.hidden = nn.Sequential(nn.Linear(4 * seen + 2, HIDDEN), nn.Hardswish())
        self.features = nn.Linear(HIDDEN, FEATURES)
        self.gru = nn.GRU(FEATURES, width, spec.layers, batch_first=True)
        self.tracker = nn.Linear(width, len(process.names))
        self.head = nn.Sequential(
            nn.Linear(3 * width + 2 * FEATURES + 8 * seen + 5, HEAD),
            nn.Hardswish(),
            nn.Linear(HEAD, HEAD),
            nn.Hardswish(),
            last := nn.Linear(HEAD, sum(self.outputs)),
        )
        with torch.no_grad():  # until it learns otherwise, it trusts the sensors
            last.bias[sum(self.outputs[:3])] = math.log(10 * len(KINDS) * seen)
        self.register_buffer("whitening", torch.eye(2 * seen))
        self.register_buffer("channel_mean", torch.zeros(len(process.names)))
        self.register_buffer("channel_std", torch.ones(len(process.names)))
        # The last row ends a patch, so the first patch may be short.
        stride = max(self.rows // PATCHES, 1)
        patch_of = (torch.arange(self.rows) + -self.rows % stride) // stride
        members = functional.one_hot(patch_of).T.float()
        self.register_buffer("patch_of", patch_of, persistent=False)
        self.register_buffer("patches", members / members.sum(1, keepdim=True), persistent=False)
        self.register_buffer("places", torch.tensor(self.columns), persistent=False)
        bounds = torch.cat([torch.tensor([[-torch.inf], [torch.inf]]), process.corners({})], dim=1)
        self.register_buffer("bounds", bounds.float(), persistent=False)

    def fit_scaling(self, values: Tensor, targets: Tensor) -> None:
        super().fit_scaling(values, targets)
        values = values[:: -(-len(values) // SCALING_RUNS)].double()
        self.channel_mean[:] = values.mean((0, 1))
        self.channel_std[:] = values.std((0, 1)).maximum(1e-6 * self.channel_mean.abs()).clamp(min=1e-30)
        # Whitening brings the small departures from a plant's usual dynamics, in which faults show, to full size.
        pairs = _with_previous((values[..., self.columns] - self.mean) / self.std)[:, 1:].flatten(0, 1)
        noise = (sensor_noise(self.process.noise()[self.columns], self.std) / self.std).square().repeat(2)
        variances, directions = torch.linalg.eigh(pairs.T.cov() + (noise + 1e-5).diag())
        self.whitening[:] = directions * variances.rsqrt()

    def forward(self, readings: Tensor, first: Tensor, rows: Tensor) -> Verdict:
        verdict = self.find(readings, first, rows).verdict
        return verdict._replace(mean=verdict.mean.clamp(*self.bounds))

    def find(self, readings: Tensor, first: Tensor, rows: Tensor) -> Findings:
        """As `forward`, with estimates that may pass the conditions' ranges."""
        count = torch.arange(1, self.rows + 1, device=readings.device)[:, None]
        x = ((readings - self.mean) / self.std).float().clamp(-FURTHEST, FURTHEST)
        described = self._describe(x)
        context = torch.cat(torch.broadcast_tensors(4 * count / self.rows - 2, 2.0 * first[:, None, None] - 1), dim=2)
        so_far = (count[rows] >= count.T) / count[rows]
        # Averaging before the last, linear layer spares most of its work.
        averages = torch.cat([self.patches, so_far, (count[rows] == count.T).float()])
        features = self.features(averages @ self.hidden(torch.cat([described, context], dim=2)))
        patched, running, latest = features.split([len(self.patches), len(rows), len(rows)], dim=1)
        memory = self.gru(patched)[0]
        tracked = self.tracker(memory).float()

        series = x.mT.contiguous()
        # A start-up would hide later peaks.
        extremes = torch.cat([series, -series, series.masked_fill(self.rows // 10 >= count.T, -3)], dim=1)
        ended = (rows == self.rows - 1).float()[:, None]
        ruled = self._apply_rules(readings, tracked.detach())[:, None] * ended
        summary = [self._recall(memory, rows), running, latest, so_far @ described, x[:, rows], context[:, rows]]
        summary += [extremes.cummax(2).values[..., rows].mT, ruled, ended.expand(len(x), -1, 1)]
        logits, mean, spread, sensors, start_up = self.head(torch.cat(summary, dim=2)).float().split(self.outputs, 2)

        score = ruled[..., 1:].lerp(ruled[..., :1], start_up.sigmoid() * first[:, None, None])
        mean = torch.cat([score + mean[..., :1] * (1 - 0.7 * ended), mean[..., 1:]], dim=2)
        return Findings(self.conclude(logits, mean, spread, sensors), start_up[..., 0], tracked)

    def to_track(self, values: Tensor) -> Tensor:
        """Return what `tracked` should be for runs (run, time, all channels)."""
        return self.patches @ ((values - self.channel_mean) / self.channel_std)

    def _describe(self, x: Tensor) -> Tensor:
        """Return each row, its whitened pair with the row before, and how far from still it is."""
        pairs = _with_previous(x)
        with torch.autocast(x.device.type, enabled=False):
            white = pairs @ self.whitening
        step = (x - pairs[..., : x.shape[2]]).abs()
        return torch.cat([x, white * (1 + white.square() / 9).rsqrt(), (step - STILL) / (step + STILL)], dim=2)

    def _recall(self, memory: Tensor, rows: Tensor) -> Tensor:
        """Return the GRU's latest, mean and largest state over the patches that have ended by each of `rows`."""
        ended = functional.pad(self.patch_of, (0, 1), value=len(self.patches))[rows + 1]
        weights = (torch.arange(len(self.patches), device=rows.device) < ended[:, None]) / ended[:, None].clamp(min=1)
        latest = functional.pad(torch.cat([memory, memory.mT.contiguous().cummax(2).values.mT], dim=2), (0, 0, 1, 0))
        return torch.cat([latest[:, ended], weights @ memory], dim=2)

    def _apply_rules(self, readings: Tensor, tracked: Tensor) -> Tensor:
        """Return the scaled hazard score (run, 2) of each window as a start-up, and as a later one."""
        values = (tracked * self.channel_std + self.channel_mean)[:, self.patch_of].index_copy(
            2, self.places, readings.float()
        )
        scores = both_scores(self.process, values)
        # Noise can take a reading to where a user's rule has no value.
        return ((scores.float() - self.target_mean[0]) / self.target_std[0]).nan_to_num().clamp(-100, 100)


def _with_previous(x: Tensor) -> Tensor:
    """Put before each row of (run, time, channel) the one before it, or for the first, itself."""
    return torch.cat([torch.cat([x[:, :1], x[:, :-1]], dim=1), x], dim=2)
