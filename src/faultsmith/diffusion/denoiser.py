"""The network with its scaling, schedule and stages: everything that defines a trained generator."""

import torch
from torch import Tensor, nn

from faultsmith.diffusion.schedule import build_schedule
from faultsmith.diffusion.unet import UNet
from faultsmith.errors import InputError
from faultsmith.plants.process import Process
from faultsmith.plugins import own_class
from faultsmith.settings.models import CddpmSettings

EDGE = 1e-4  # of a range, kept clear at each end, where the probit is infinite


class Denoiser(nn.Module):
    """Predicts clean runs from noisy ones, in the units of `encode`.

    A run's *drivers* are its first row and its inputs. With `drivers_first` they are diffused in one
    stage and the other states in a second, which sees them clean. Otherwise one stage covers everything.
    """

    mean: Tensor
    std: Tensor
    middle: Tensor
    reach: Tensor
    low: Tensor
    width: Tensor
    stage_of: Tensor
    hold_average: Tensor

    def __init__(self, process: Process, spec: CddpmSettings) -> None:
        super().__init__()
        self.states, channels, rows = len(process.states), len(process.channels), process.rows
        self.prediction = spec.prediction
        if self.prediction == "noise" and spec.schedule.name == "cosine":
            raise InputError("model.prediction=noise needs model.schedule.name=linear: cosine ends with no signal")
        self.schedule = build_schedule(spec.schedule)
        self.stages = 2 if spec.drivers_first else 1
        self.network: nn.Module = (
            own_class(spec.network, nn.Module)(process, spec)
            if spec.network
            else UNet(channels, self.states, len(process.conditions), rows, spec.widths, spec.memory, self.stages - 1)
        )

        self.register_buffer("mean", torch.zeros(rows, channels))
        self.register_buffer("std", torch.ones(rows, channels))
        self.register_buffer("middle", torch.zeros(len(process.conditions)))
        self.register_buffer("reach", torch.ones(len(process.conditions)))
        drivers = (torch.arange(rows) == 0)[:, None] | (torch.arange(channels) >= self.states)
        low, high = process.bounds("range").float()
        self.register_buffer("low", low, persistent=False)
        self.register_buffer("width", high - low, persistent=False)
        # A driver whose range is one value needs no stage.
        stage_of = torch.where(drivers, -(high == low).long(), 1) * (self.stages - 1)
        self.register_buffer("stage_of", stage_of, persistent=False)
        holds = torch.arange(rows) // process.hold
        together = (holds[:, None] == holds).float()
        self.register_buffer("hold_average", together / together.sum(1, keepdim=True), persistent=False)

    def fit_scaling(self, values: Tensor, conditions: Tensor) -> None:
        """Set the scaling from training runs. First rows vary little, so they get their own."""
        spread = values.std((0, 1)).clamp(min=1e-6)
        self.mean[:], self.std[:] = values.mean((0, 1)), spread
        first = values[:, 0, : self.states]
        self.mean[0, : self.states] = first.mean(0)
        self.std[0, : self.states] = torch.maximum(first.std(0, correction=0), spread[: self.states] / 10)
        if conditions.numel():
            self.middle[:], self.reach[:] = conditions.mean(0), conditions.std(0, correction=0).clamp(min=0.05)

    def encode(self, values: Tensor, stage: int) -> Tensor:
        """Turn physical units into those of a stage.

        The drivers' stage works on the probit of a value's place in its range, so whatever it
        generates is inside that range, and evenly spread values are normal.
        """
        if stage == self.stages - 1:
            return ((values - self.mean) / self.std).float()
        place = (values - self.low) / self.width.clamp(min=1e-30)
        return torch.special.ndtri(torch.where(self.width > 0, place, 0.5).clamp(EDGE, 1 - EDGE)).float()

    def decode(self, x: Tensor, stage: int) -> Tensor:
        """Turn a stage's units into physical ones."""
        if stage == self.stages - 1:
            return x * self.std + self.mean
        return self.low + self.width * torch.special.ndtr(x)

    def hold_inputs(self, x: Tensor) -> Tensor:
        """Replace each input by its mean over the rows for which it is held."""
        with torch.autocast(x.device.type, enabled=False):
            return torch.cat([x[..., : self.states], self.hold_average.to(x) @ x[..., self.states :]], dim=2)

    def tie(self, noise: Tensor) -> Tensor:
        """Give each hold of an input one unit normal draw, since a held input is one unknown."""
        if self.stages == 1:
            return noise
        tied = self.hold_inputs(noise)
        tied[..., self.states :] *= self.hold_average.diagonal().rsqrt()[:, None]
        return tied

    def forward(self, x: Tensor, conditions: Tensor, time: Tensor, stage: int) -> Tensor:
        """Predict the entries of `stage` in clean runs (batch, time, channel), from noisy ones at `time` (batch,).

        Entries of earlier stages are taken as clean and returned as they are; those of later ones are ignored.
        `conditions` (batch, condition) are in physical units.
        """
        settings, last = ((conditions - self.middle) / self.reach).float(), stage == self.stages - 1
        out = self.network(x * (self.stage_of <= stage), settings, time, stage).float()
        alpha, sigma = self.schedule(time[:, None, None])
        if self.prediction == "noise":
            out = (x - sigma * out) / alpha
        if not last:
            # The drivers are nearly independent, so the network only has to mend the Gaussian answer.
            out = self.hold_inputs(alpha * x + sigma * out)
        return torch.where(self.stage_of < stage, x, out)
