"""Fit constants, a correction, the sensors' noise and the true states together, by Gauss-Newton steps."""

import copy
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from faultsmith.calibration.constants import describe_constant, posterior_spread, trusted_share
from faultsmith.calibration.kalman import Noise, StateSpace
from faultsmith.calibration.linearise import linearise
from faultsmith.calibration.selection import select
from faultsmith.plants.process import Process
from faultsmith.plants.tensor_correction import Correction
from faultsmith.records.runs import Runs

SOURCE_SPREAD = 0.3  # prior size of a source, beside the usual rate of change of its state
TERM_SPREAD = 0.5  # prior size of a term, beside that of its outlet
# Prior log-odds that a term is needed. Those of a condition are lower still: the equations, not the
# correction, should carry the model to conditions that the data lack.
CONSTANT_ODDS, LINEAR_ODDS, CURVED_ODDS, CROSS_ODDS, CONDITION_ODDS = 0.0, -4.0, -5.0, -7.0, -5.0
# Model error allowed in each row, beside an outlet's spread. It starts wide, so that the states follow the readings
# while the model is poor. It ends narrow, or the noise in those states would bias the fit.
SLACK = (0.1, 0.05, 0.03, 0.02, 0.015, 0.01)
STATE_SLACK = 1 / 30  # of that, on the states themselves
DISTRUST = (1000, 300, 100, 30, 10, 3, 1)  # divides the evidence, until the linearisation deserves it
SETTLED = 0.03  # of the noise: the states have stopped moving


class Fit:
    """The running estimate for `runs`, whose unmeasured states are NaN.

    Weights (outlet, term) are in units of each outlet's prior spread, on terms centred over the data.
    So the first column is a constant's average shift, and the others say how it varies.
    """

    def __init__(self, given: Process, runs: Runs, most_steps: int) -> None:
        self.given, self.states, self.most_steps = given, len(given.states), most_steps
        self.measured = [index for index, channel in enumerate(given.states) if channel.measured]
        low, high = given.bounds("range")[:, : self.states]
        self.middle = (low + high) / 2
        states = runs.values[..., : self.states]
        self.scale = torch.where((spread := states.std((0, 1))) > 0, spread, high - low).clamp(min=1e-3 * given.size)
        # Most of a smooth signal cancels in its second difference; noise does not.
        rough = states.diff(n=min(2, given.rows - 1), dim=1).abs().flatten(0, 1).median(0).values / 1.65
        self._watch(runs, (rough / self.scale)[self.measured].square().clamp(min=1e-6))

        change = states.diff(dim=1).square().mean((0, 1)).sqrt()
        source = SOURCE_SPREAD * torch.where(change > 0, change, self.scale / 10) / given.dt
        # A state without an equation is all source, and may follow its causes within a row.
        lawless, leaders = torch.tensor([each.name in given.lawless for each in given.states]), given.directions[1]
        source = torch.where(lawless, 2 * self.scale / given.dt, source)[leaders]
        self.outlet_scale = torch.cat([source.new_tensor(list(given.uncertain.values())), source])
        self.lawless = torch.cat([torch.zeros(len(given.uncertain), dtype=torch.bool), lawless[leaders]])
        self.weights = self.draws = torch.empty(0)
        self._rebase()

    def _watch(self, runs: Runs, sensor_variance: Tensor) -> None:
        self.readings, self.conditions = runs.values[..., self.measured], runs.conditions
        self.first = self.given.fill_starts(runs.values)[:, 0, : self.states]
        self.values = runs.values.clone()
        states = self.values[..., : self.states]
        states[:] = states.where(~states.isnan(), self.first.where(~self.first.isnan(), self.middle)[:, None])
        self.values = self.values.clamp(*self.given.bounds("limits"))
        self.noise = Noise(sensor_variance, torch.ones_like(self.readings), torch.ones_like(self.readings[:, 1:, 0]))

    def _rebase(self) -> None:
        """Scale and centre the terms on the present states, and forget the weights."""
        variables = self._variables().flatten(0, 1).T
        self.basis = Correction.blank(variables, len(self.outlet_scale))
        self.centre = self.basis.terms(variables).mean(1)
        self.centre[0] = 0
        self.weights = self.basis.weights

    def process(self, weights: Tensor | None = None, plain: bool = False) -> Process:
        """Return the process for `weights`, by default the current ones. If `plain`, a correction of 0 is left out."""
        weights = (self.weights if weights is None else weights) * self.outlet_scale[:, None]
        shifts = dict(zip(self.given.uncertain, weights[:, 0].exp().tolist(), strict=False))
        constants = {name: value * shifts.get(name, 1) for name, value in self.given.spec["constants"].items()}
        weights[: len(shifts), 0] = 0
        weights[:, 0] -= weights @ self.centre
        correction = None if plain and not weights.any() else replace(self.basis, weights=weights).to_spec()
        return self.given.replace(constants=constants, correction=correction)

    def solve(self, corrected: bool, advance: Callable[[], None]) -> None:
        """Fit the constants, what has no equation and, if `corrected`, a correction to the rest."""
        if len(self.measured) < self.states:
            # Unmeasured states need a course before terms can be scaled to them.
            self.values = self.smooth(None, advance, steps=2)
            self._rebase()
        first, second, _ = self.basis.factors.T
        odds = torch.where(second == 0, LINEAR_ODDS, torch.where(first == second, CURVED_ODDS, CROSS_ODDS)).double()
        variable = (self.basis.factors - 1) % len(self.basis.middle)
        of_condition = ((self.basis.factors > 0) & (variable >= len(self.given.channels))).any(1)
        odds = odds + CONDITION_ODDS * (of_condition & ~self.lawless[:, None])
        odds[~self.lawless & (not corrected)] = -torch.inf
        odds[self.lawless[:, None] & (second == 0)] = torch.inf  # with no equation, a linear model is the least
        odds[: len(self.given.uncertain), 0] = CONSTANT_ODDS if corrected else torch.inf
        self._iterate(odds, advance, self.most_steps)

    def smooth(self, runs: Runs | None, advance: Callable[[], None], steps: int = len(SLACK)) -> Tensor:
        """Return the best estimate of other runs' true values (run, time, channel), leaving this fit as it is."""
        other = copy.deepcopy(self)
        if runs is not None:
            other._watch(runs, self.noise.sensor)
        other._iterate(None, advance, min(steps, self.most_steps))
        return other.values

    def sensor_noise(self) -> dict[str, dict[str, float]]:
        """Return each measured state's noise: the part of what the fit leaves that changes from row to row."""
        left = self.readings - self.values[..., self.measured]
        white = left.diff(dim=1).square().mean((0, 1)).div(2).sqrt()
        noise = torch.minimum(white, self.noise.sensor.sqrt() * self.scale[self.measured]).clamp(min=1e-12)
        return {
            self.given.names[index]: {"noise": float(each)} for index, each in zip(self.measured, noise, strict=True)
        }

    def constants(self) -> dict[str, float]:
        """Return each uncertain constant as given and as fitted, its relative sd, and whether the data pin it down.

        The sd allows for any linear correction beside the chosen terms, since one could stand in for a constant.
        """
        gram, variance = self.evidence
        free = (self.weights != 0) | (self.basis.factors[:, 1] == 0)
        chosen = free.flatten()
        spread = torch.zeros_like(self.weights)
        spread[free] = posterior_spread(gram[chosen][:, chosen], variance[chosen])
        fitted = self.process().constants
        figures: dict[str, float] = {}
        for index, (name, prior) in enumerate(self.given.uncertain.items()):
            figures |= describe_constant(
                name, self.given.constants[name], fitted[name], spread[index, 0] * prior, prior
            )
        return figures

    def _iterate(self, log_odds: Tensor | None, advance: Callable[[], None], steps: int) -> None:
        """Step until the states settle. Without `log_odds` only they are estimated."""
        for index in range(steps):
            slack, distrust = (schedule[min(index, len(schedule) - 1)] for schedule in (SLACK, DISTRUST))
            moved = self._step(log_odds, slack, distrust)
            advance()
            if moved < SETTLED and index >= len(DISTRUST):
                return

    def _step(self, log_odds: Tensor | None, slack: float, distrust: float) -> float:
        """Take one Gauss-Newton step. Return how far the states moved, in noise levels."""
        steps = linearise(self.process(), self.values, self.conditions, self.scale, self.outlet_scale)
        states = self.values[..., : self.states]
        # Terms are taken halfway through a row, which says little where the states leap within it.
        leap = (states.diff(dim=1) / self.basis.reach[: self.states].clamp(min=self.scale)).abs().amax(2)
        outlet_error = (slack**2 + leap**4)[..., None].expand(-1, -1, len(self.outlet_scale))
        model_error = torch.cat([outlet_error, torch.full_like(steps.defect, (slack * STATE_SLACK) ** 2)], dim=2)
        # A first state is known from its reading, from the one it starts at, or only from its range.
        first_spread = [10 if each.measured else 0.01 if each.starts_at else 1 for each in self.given.states]
        system = StateSpace(
            steps,
            residual=(self.readings - states[..., self.measured]) / self.scale[self.measured],
            measured=self.measured,
            first_mean=(self.first.where(~self.first.isnan(), self.middle) - states[:, 0]) / self.scale,
            first_variance=states.new_tensor(first_spread).square(),
            model_error=model_error,
            noise=self.noise,
        )
        outlets = torch.zeros_like(outlet_error) if log_odds is None else self._regress(system, log_odds, distrust)
        for _ in range(2):  # the second pass uses the noise and outliers that the first one found
            deviation = system.smooth(outlets, learn=log_odds is not None)
        states += deviation.clamp(-5, 5) * self.scale
        self.values = self.values.clamp(*self.given.bounds("limits"))
        return float((deviation[..., self.measured].square().mean((0, 1)) / self.noise.sensor).max().sqrt())

    def _regress(self, system: StateSpace, log_odds: Tensor, distrust: float) -> Tensor:
        """Update the weights, and return the change (run, time - 1, outlet) that this makes to the outlets."""
        variables = self._variables()
        terms = (self.basis.terms(variables.flatten(0, 1).T).T - self.centre).unflatten(0, variables.shape[:2])
        gram, pulls = system.normal_equations(terms)
        # Runs that disagree with each other by more than their noise explains are worth less than their rows suggest.
        levels = slice(None, None, terms.shape[2])
        scatter = (pulls - pulls.mean(0))[:, levels].square().sum(0) / gram.diagonal()[levels]
        distrust = max(distrust, float(scatter.nan_to_num(0).median()))
        gram, target = gram / distrust, pulls.sum(0) / distrust
        variance = torch.full_like(self.weights, TERM_SPREAD**2)
        variance[:, 0] = 1
        self.evidence, current = (gram, variance.flatten()), self.weights.flatten()
        best, draws = select(gram, target + gram @ current, variance.flatten(), log_odds.flatten(), current != 0)
        change = (best - current).view_as(self.weights)
        outlets = terms @ change.T
        stride = trusted_share(outlets.square().mean((0, 1)).sqrt())
        self.weights, self.draws = self.weights + stride * change, draws.unflatten(1, self.weights.shape)
        return stride * outlets

    def _variables(self) -> Tensor:
        """Return states halfway through each row, inputs and conditions, as (run, time - 1, variable)."""
        rows = self.values[:, :-1].clone()
        rows[..., : self.states] = (rows[..., : self.states] + self.values[:, 1:, : self.states]) / 2
        return torch.cat([rows, self.conditions[:, None].expand(-1, rows.shape[1], -1)], dim=2)
