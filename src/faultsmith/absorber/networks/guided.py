"""SS-PD and SS-C-PD: a neural ODE held to the zone equations' steady state, whose coefficients it discovers."""

import torch
from torch import Tensor, nn

from faultsmith.absorber.column import Absorber
from faultsmith.absorber.networks.ensemble import Sample
from faultsmith.absorber.networks.neural_odes import EncoderDecoder
from faultsmith.settings.models import GuidedSettings

GRID = 50  # collocation points along each inlet
PACE = 0.05  # the most that the logarithm of a coefficient moves in a step
READINGS = 10  # how much more the coefficients heed the readings than the network
MARGIN = 0.1  # of the training inlets' span, by which the grid passes them


class SteadyStateGuided(EncoderDecoder):
    """All loss terms are mean squares in the same standardised units."""

    spec: GuidedSettings

    def __init__(self, column: Absorber, spec: GuidedSettings, members: int) -> None:
        super().__init__(column, spec, members)
        self.discovered = nn.Parameter(torch.zeros(members, 2))

    def shifts(self) -> Tensor:
        return self.discovered * (PACE / self.spec.learning_rate)

    def losses(self, train: Sample) -> dict[str, Tensor]:
        runs, inputs = train.inputs.shape[1], train.inputs
        if self.spec.collocation_weight:
            inputs = torch.cat([inputs, self._collocation_points(train)], dim=1)
        predicted, scale = self(inputs), self.outlet_std
        settled = self.steady(train.inputs, self.shifts())
        terms = {
            "data": self.errors(predicted[:, :runs], train),
            "steady": train.mean(((predicted[:, :runs, -1] - settled) / scale[:, 0]).square()).mean(1),
            # Without this the coefficients would chase the untrained network, and collocation would hold them there.
            "discovery": train.mean(((train.settled() - settled) / scale[:, 0]).square()).mean(1),
        }
        total = terms["data"] + self.spec.physics_weight * (terms["steady"] + READINGS * terms["discovery"])
        if self.spec.collocation_weight:
            # Points without readings hold no evidence on the coefficients.
            settled = self.steady(inputs[:, runs:], self.shifts().detach())
            terms["collocation"] = ((predicted[:, runs:, -1] - settled) / scale[:, 0]).square().mean((1, 2))
            total = total + self.spec.collocation_weight * terms["collocation"]
        return terms | {"loss": total}

    def _collocation_points(self, train: Sample) -> Tensor:
        """Draw inputs (member, point, 4) from a grid over each member's inlets. A steady state forgets its start."""
        spare = torch.where(train.weights[..., None] > 0, train.inputs, train.inputs[:, :1])
        low, high = spare.aminmax(dim=1, keepdim=True)
        low, high = (low - MARGIN * (high - low)).clamp(min=0), high + MARGIN * (high - low)
        places = torch.randint(GRID, (self.members, self.spec.collocation_batch, 4), device=low.device)
        return low + (high - low) * places / (GRID - 1)
