"""The base of the absorber's models: members that share nothing, each scaled on its own training runs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from faultsmith.absorber.column import Absorber
from faultsmith.calibration.constants import fit_constants
from faultsmith.plugins import find_class, own_class
from faultsmith.settings.models import AbsorberSettings
from faultsmith.training.checkpoints import Checkpoint

POINTS = 50_000  # members times runs that are predicted at once


class Sample(NamedTuple):
    """Each member's runs, in physical units. A weight of 0 pads a member that has fewer than the others."""

    inputs: Tensor  # (member, run, 4)
    outlets: Tensor  # (member, run, time, species)
    weights: Tensor  # (member, run)

    @classmethod
    def of(cls, inputs: Tensor, outlets: Tensor, counts: Tensor) -> "Sample":
        """Gather runs, given how often (member, run) each member has each."""
        weights, picks = counts.sort(dim=1, descending=True, stable=True)
        widest = int((counts > 0).sum(1).max())
        return cls(inputs[picks[:, :widest]], outlets[picks[:, :widest]], weights[:, :widest].to(inputs))

    def settled(self) -> Tensor:
        """Return the mean (member, run, species) of the later half of each run's readings."""
        return self.outlets[:, :, self.outlets.shape[2] // 2 :].mean(2)

    def mean(self, values: Tensor) -> Tensor:
        """Average (member, run, ...) over each member's runs."""
        shares = self.weights / self.weights.sum(1, keepdim=True)
        return (values * shares.view(*shares.shape, *[1] * (values.ndim - 2))).sum(1)


class Ensemble(nn.Module):
    """`forward` takes inputs (member, run, 4) to outlets (member, run, time, species), in physical units.

    A subclass writes `standardised`, the same on z-scores, or replaces `forward`.
    """

    input_mean: Tensor
    input_std: Tensor
    outlet_mean: Tensor
    outlet_std: Tensor
    times: Tensor  # as shares of the last
    given: Tensor
    interval: Tensor  # see intervals.py

    def __init__(self, column: Absorber, spec: AbsorberSettings, members: int) -> None:
        super().__init__()
        self.column, self.spec, self.members = column, spec, members
        for name, shape in (("input", (members, 1, 4)), ("outlet", (members, 1, 1, 2))):
            self.register_buffer(f"{name}_mean", torch.zeros(shape))
            self.register_buffer(f"{name}_std", torch.ones(shape))
        self.register_buffer("times", torch.tensor(column.times) / column.times[-1], persistent=False)
        self.register_buffer("given", column.given.float(), persistent=False)
        self.register_buffer("interval", torch.zeros(3, 2))

    def prepare(self, train: Sample) -> None:
        """Take what is found in closed form: here the scaling, with the times pooled."""
        self.input_mean[:, 0] = train.mean(train.inputs)
        self.outlet_mean[:, 0, 0] = train.mean(train.outlets).mean(1)
        self.input_std[:, 0] = train.mean((train.inputs - self.input_mean).square()).sqrt()
        self.outlet_std[:, 0, 0] = train.mean((train.outlets - self.outlet_mean).square()).mean(1).sqrt()
        # An input that never varies in training counts for nothing later.
        self.input_std[self.input_std <= 1e-6 * self.input_mean] = 1
        self.outlet_std.clamp_(min=1e-3 * self.input_mean[:, :, None, 2:] + 1e-12)

    def standardised(self, inputs: Tensor) -> Tensor:
        """Take z-scores (member, 4, run) to z-scores (time, member, species, run)."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        scores = self.standardised(self.scaled(inputs).mT).permute(1, 3, 0, 2)
        return self.outlet_mean + self.outlet_std * scores

    def scaled(self, inputs: Tensor) -> Tensor:
        """Return the z-scores of inputs (member, run, 4)."""
        return (inputs - self.input_mean) / self.input_std

    def errors(self, predicted: Tensor, sample: Sample) -> Tensor:
        """Return each member's (member,) mean squared error in standardised units."""
        return sample.mean(((predicted - sample.outlets) / self.outlet_std).square()).mean((1, 2))

    def losses(self, train: Sample) -> dict[str, Tensor]:
        """Return each member's (member,) total as "loss", and its terms."""
        return {"loss": self.errors(self(train.inputs), train)}

    def shifts(self) -> Tensor | None:
        """Return ln(found / given) of kg and kl, (member, 2), if this model discovers them."""
        return None

    def steady(self, inputs: Tensor, shifts: Tensor) -> Tensor:
        """Return the zone equations' outlets (..., member, run, species) under `shifts` (..., member, 2)."""
        with torch.autocast(inputs.device.type, enabled=False):
            return self.column.steady(inputs[..., 2:], (self.given * shifts.exp())[..., None, :])

    def fitted_shifts(self, train: Sample) -> Tensor:
        """Return the shifts (member, 2) with which the zone equations alone fit the runs' later half best."""
        scale = train.weights[..., None].sqrt() / self.outlet_std[:, 0]

        def gaps(shifts: Tensor) -> Tensor:
            return ((self.steady(train.inputs.double(), shifts) - train.settled()) * scale).flatten(-2)

        return fit_constants(gaps, self.column.prior.expand(self.members, -1)).float()

    @torch.no_grad()
    def predict(self, inputs: Tensor) -> Tensor:
        """Return every member's outlets (member, run, time, species) for the same inputs (run, 4)."""
        parts = inputs.to(self.times).split(max(POINTS // self.members, 1))
        return torch.cat([self(part.expand(self.members, -1, -1)).cpu() for part in parts], dim=1).double()


def build_ensemble(column: Absorber, spec: AbsorberSettings, members: int) -> Ensemble:
    """Build the class that the model's settings name as `network`."""
    kind = own_class(spec.own_network, Ensemble) if spec.own_network else find_class("absorber network", spec.network)
    return kind(column, spec, members)


def described_ensemble(checkpoint: Checkpoint) -> Ensemble:
    """Build the untrained ensemble that a checkpoint's weights fit."""
    column, members = Absorber(checkpoint.about["process"]), len(checkpoint.weights["input_mean"])
    return build_ensemble(column, checkpoint.model.as_a(AbsorberSettings), members)
