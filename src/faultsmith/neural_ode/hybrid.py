"""The zone equations behind a lag, and a Bayesian linear model of what they leave.

Training maximises the evidence of each member's own runs. So a family of corrections that those do not call for
shrinks away, and no run is spent on choosing.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from faultsmith.neural_ode.ensemble import Ensemble, Sample
from faultsmith.processes.absorber import Absorber

FAMILIES = ("gain", "inlets", "starts", "curvature", "course")
USUAL_SIZE, SIZE_SPREAD = 0.05, 1.5  # log-normal prior of a family's weights, in standardised units
USUAL_NOISE, NOISE_SPREAD = 0.2, 2.0
USUAL_LAG, LAG_SPREAD = 0.1, 1.5  # as a share of the last sample's time
DEGREES = 4  # of the Student-t law of a whole run's error


class Hybrid(Ensemble):
    """Each species has its own lag, correction and noise. Noise is part common to a run, part of each reading."""

    correction: Tensor  # (member, species, term), the posterior mean
    family: Tensor
    knots: Tensor
    prior: Tensor

    def __init__(self, column: Absorber, spec: Mapping[str, Any], members: int) -> None:
        super().__init__(column, spec, members)
        self.discovered = nn.Parameter(torch.zeros(members, 2))
        # Each of these is the logarithm of a value over its usual one.
        self.lag = nn.Parameter(torch.zeros(members, 2))
        self.size = nn.Parameter(torch.zeros(members, 2, len(FAMILIES)))
        self.noise = nn.Parameter(torch.zeros(members, 2, 2, 2))  # (run or reading, fixed or proportional)
        counts = torch.tensor([2, 2, 2, 9, len(column.times)])
        self.register_buffer("family", torch.arange(len(FAMILIES)).repeat_interleave(counts), persistent=False)
        self.register_buffer("knots", torch.cartesian_prod(*[torch.tensor([-1.3, 0, 1.3])] * 2), persistent=False)
        self.register_buffer("correction", torch.zeros(members, 2, int(counts.sum())))
        self.register_buffer("prior", column.prior.float(), persistent=False)

    def prepare(self, train: Sample) -> None:
        super().prepare(train)
        self.discovered.data = self.fitted_shifts(train)

    def shifts(self) -> Tensor:
        return self.discovered

    def _explain(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the physics (member, species, run, time) over the outlets' spread, and the terms (..., term)."""
        scale, scores = self.outlet_std.permute(0, 3, 1, 2), self.scaled(inputs)[:, None, :, None]
        settled, start = (
            self.steady(inputs, self.discovered).mT[..., None] / scale,
            inputs[..., :2].mT[..., None] / scale,
        )
        left = (-self.times / (USUAL_LAG * self.lag.exp()[..., None, None])).exp()
        physics = settled + (start - settled) * left
        level = physics[..., None]
        bumps = (-(scores[..., None, 2:] - self.knots).square().sum(-1) / 2).exp()
        # Where an outlet is used up there is nothing to correct.
        present = (2 * level).tanh()
        course = (torch.eye(len(self.times), device=inputs.device) - 1 / len(self.times)) * level
        terms = [present, level, present * scores[..., 2:], present * scores[..., :2], present * bumps, course]
        return physics, torch.cat(terms, dim=-1)

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            physics, terms = self._explain(inputs)
            corrected = physics + (terms * self.correction[:, :, None, None]).sum(-1)
        return corrected.clamp(min=0).permute(0, 2, 3, 1) * self.outlet_std

    def losses(self, train: Sample) -> dict[str, Tensor]:
        with torch.autocast(train.inputs.device.type, enabled=False):
            surprise = self._surprise(train).sum(1)
        priors = [
            self.discovered / self.prior,
            self.lag / LAG_SPREAD,
            self.size / SIZE_SPREAD,
            self.noise / NOISE_SPREAD,
        ]
        penalty = torch.cat([part.flatten(1) for part in priors], dim=1).square().sum(1) / 2
        return {"loss": (surprise + penalty) / train.weights.sum(1)}

    def _surprise(self, train: Sample) -> Tensor:
        """Return minus the log evidence (member, species), and keep the correction's posterior mean."""
        physics, terms = self._explain(train.inputs)
        times, weights = len(self.times), train.weights[:, None]
        gaps = (train.outlets / self.outlet_std).permute(0, 3, 1, 2) - physics
        fixed, proportional = (USUAL_NOISE * self.noise.exp()).square()[..., None].unbind(3)
        of_run, of_reading = (fixed + proportional * physics.mean(3).square()[:, :, None] / 4).unbind(2)
        of_mean = of_run + of_reading / times

        # A Student-t error is a normal one whose variance each run scales; this is its EM step.
        with torch.no_grad():
            missed = (gaps - (terms * self.correction[:, :, None, None]).sum(-1)).mean(3)
            trust = (DEGREES + 1) / (DEGREES + missed.square() / of_mean)
        rows = torch.cat(
            [terms * (USUAL_SIZE * self.size.exp())[..., self.family][:, :, None, None], gaps[..., None]], -1
        )
        mean = rows.mean(3, keepdim=True)
        white = (rows - mean) * of_reading.rsqrt()[..., None, None]
        white = white + mean * (trust / (times * of_mean)).sqrt()[..., None, None]
        white = (white * weights.sqrt()[..., None, None]).flatten(2, 3)
        gram = (white.mT @ white).double()
        # The last pivot of this factor is the misfit, and the others give the determinant.
        root = torch.linalg.cholesky_ex(gram + torch.eye(gram.shape[-1], device=gram.device)).L
        pivots = root.diagonal(dim1=-2, dim2=-1).float()
        with torch.no_grad():
            found = torch.linalg.solve_triangular(root[..., :-1, :-1].mT, root[..., -1, :-1, None], upper=True)
            self.correction = found[..., 0].float() * (USUAL_SIZE * self.size.exp())[..., self.family]
        spreads = (weights * (of_mean.log() + (times - 1) * of_reading.log())).sum(2)
        return pivots[..., -1].square() / 2 + pivots[..., :-1].log().sum(2) + spreads / 2
