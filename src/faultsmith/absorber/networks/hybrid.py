"""The zone equations behind a lag, and a Bayesian linear model of what they leave.

Training maximises the evidence of each member's own runs. So a family of corrections that those do not call for
shrinks away, and no run is spent on choosing.
"""

from typing import Any

import torch
from torch import Tensor, nn

from faultsmith.absorber.column import Absorber
from faultsmith.absorber.networks.ensemble import Ensemble, Sample
from faultsmith.settings.models import AbsorberSettings

# Log-normal priors: the usual value, and the sd of its logarithm.
USUAL_SIZE, SIZE_SPREAD = 0.05, 1.5  # of a family's weights, in standardised units
USUAL_NOISE, NOISE_SPREAD = 0.2, 2.0
USUAL_LAG, LAG_SPREAD = 0.1, 1.5  # as a share of the last sample's time
DEGREES = 4  # of the Student-t law of a whole run's error
KNOTS = (-1.3, 0.0, 1.3)  # z-scores of each inlet, where the bumps of the correction lie


class Hybrid(Ensemble):
    """The mean of three accounts of the runs. A few dozen runs cannot tell which is right, and each errs otherwise."""

    def __init__(self, column: Absorber, spec: AbsorberSettings, members: int) -> None:
        super().__init__(column, spec, members)
        kinds = [(True, True), (True, False), (False, False)]
        self.accounts: Any = nn.ModuleList(Account(column, members, *kind) for kind in kinds)

    def prepare(self, train: Sample) -> None:
        super().prepare(train)
        start = self.fitted_shifts(train)
        for account in self.accounts:
            account.shifts.data = start.clone()

    def shifts(self) -> Tensor:
        return self.accounts[-1].shifts  # a correction could stand in for a coefficient

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            outlets = torch.stack([account(*self._view(account, inputs)) for account in self.accounts]).mean(0)
        return outlets.permute(0, 2, 3, 1) * self.outlet_std

    def losses(self, train: Sample) -> dict[str, Tensor]:
        readings = (train.outlets / self.outlet_std).permute(0, 3, 1, 2)
        with torch.autocast(readings.device.type, enabled=False):
            parts = [each.surprise(*self._view(each, train.inputs), readings, train.weights) for each in self.accounts]
        return {"loss": torch.stack(parts).mean(0) / train.weights.sum(1)}

    def _view(self, account: "Account", inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return an account's physics (member, species, run, time) over the outlets' spread, and inputs' z-scores."""
        settled, start = self.steady(inputs, account.shifts).mT[..., None], inputs[..., :2].mT[..., None]
        left = (-self.times / (USUAL_LAG * account.lag.exp()[..., None, None])).exp()
        physics = (settled + (start - settled) * left) / self.outlet_std.permute(0, 3, 1, 2)
        return physics, self.scaled(inputs)[:, None, :, None]


class Account(nn.Module):
    """Coefficients, and for each species a lag, noise and, if `corrected`, a correction.

    Noise is part common to a run and part of each reading. If `rough`, it grows with the outlet and has heavy tails.
    """

    correction: Tensor  # (member, species, term), the posterior mean
    family: Tensor
    knots: Tensor
    prior: Tensor

    def __init__(self, column: Absorber, members: int, corrected: bool, rough: bool) -> None:
        super().__init__()
        self.corrected, self.rough = corrected, rough
        # The terms of each family: level, inlets, inlets times level, starts, bumps, and the course in time.
        counts = torch.tensor([2, 2, 2, 2, len(KNOTS) ** 2, len(column.times)]) * corrected
        # Each parameter is the logarithm of a value over its usual one.
        self.shifts = nn.Parameter(torch.zeros(members, 2))
        self.lag = nn.Parameter(torch.zeros(members, 2))
        self.size = nn.Parameter(torch.zeros(members, 2, len(counts)))
        self.noise = nn.Parameter(torch.zeros(members, 2, 2, 2))  # (run or reading, fixed or proportional)
        self.register_buffer("correction", torch.zeros(members, 2, int(counts.sum())))
        self.register_buffer("family", torch.arange(len(counts)).repeat_interleave(counts), persistent=False)
        self.register_buffer("knots", torch.cartesian_prod(*[torch.tensor(KNOTS)] * 2), persistent=False)
        self.register_buffer("prior", column.prior.float(), persistent=False)

    def forward(self, physics: Tensor, scores: Tensor) -> Tensor:
        """Return the corrected outlets, laid out as `physics`."""
        return (physics + (self._terms(physics, scores) * self.correction[:, :, None, None]).sum(-1)).clamp(min=0)

    def _terms(self, physics: Tensor, scores: Tensor) -> Tensor:
        level, (starts, inlets) = physics[..., None], scores.chunk(2, dim=-1)
        if not self.corrected:
            return level[..., :0]
        present = (2 * level).tanh()  # where an outlet is used up there is nothing to correct
        bumps = (-(inlets[..., None, :] - self.knots).square().sum(-1) / 2).exp()
        course = torch.eye(times := physics.shape[-1], device=physics.device) - 1 / times
        terms = [present, level, present * inlets, level * inlets, present * starts, present * bumps, level * course]
        return torch.cat(terms, dim=-1)

    def surprise(self, physics: Tensor, scores: Tensor, readings: Tensor, weights: Tensor) -> Tensor:
        """Return minus the log of evidence times prior (member,), and keep the correction's posterior mean."""
        terms, gaps, times = self._terms(physics, scores), readings - physics, physics.shape[-1]
        fixed, proportional = (USUAL_NOISE * self.noise.exp()).square()[..., None].unbind(3)
        of_run, of_reading = (fixed + self.rough * proportional * physics.mean(3).square()[:, :, None] / 4).unbind(2)
        of_mean, sizes = of_run + of_reading / times, (USUAL_SIZE * self.size.exp())[..., self.family]
        # A Student-t error is a normal one whose variance each run scales; this is its EM step.
        with torch.no_grad():
            missed = (gaps - (terms * self.correction[:, :, None, None]).sum(-1)).mean(3)
            trust = (DEGREES + 1) / (DEGREES + missed.square() / of_mean) if self.rough else 1

        rows = torch.cat([terms * sizes[:, :, None, None], gaps[..., None]], dim=-1)
        mean = rows.mean(3, keepdim=True)
        white = (rows - mean) * of_reading.rsqrt()[..., None, None]
        white = white + mean * (trust / (times * of_mean)).sqrt()[..., None, None]
        white = (white * weights.sqrt()[:, None, :, None, None]).flatten(2, 3).double()
        # The last pivot of this factor is the misfit, and the others give the determinant.
        root = torch.linalg.cholesky_ex(white.mT @ white + torch.eye(rows.shape[-1], device=rows.device)).L
        pivots = root.diagonal(dim1=-2, dim2=-1).float()
        with torch.no_grad():
            found = torch.linalg.solve_triangular(root[..., :-1, :-1].mT, root[..., -1, :-1, None], upper=True)
            self.correction.copy_(found[..., 0].float() * sizes)  # in place, where a recorded step reads it
        spreads = (weights[:, None] * (of_mean.log() + (times - 1) * of_reading.log())).sum(2)
        surprise = pivots[..., -1].square() / 2 + pivots[..., :-1].log().sum(2) + spreads / 2
        priors = [self.shifts / self.prior, self.lag / LAG_SPREAD, self.size / SIZE_SPREAD, self.noise / NOISE_SPREAD]
        return surprise.sum(1) + torch.cat([part.flatten(1) for part in priors], dim=1).square().sum(1) / 2
