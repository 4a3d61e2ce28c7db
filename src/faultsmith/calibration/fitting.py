"""Fit constants, a correction and the noise together, by Gauss-Newton steps on the filter's predictions."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultsmith.calibration.equations import Equations, window_length
from faultsmith.calibration.following import BLOCKS, Evidence, follow, free_runs, groups
from faultsmith.calibration.history import History
from faultsmith.calibration.kalman import Rows, Setting
from faultsmith.calibration.selection import select
from faultsmith.calibration.tangent import Code

FINEST, STATE_FLOOR = 5e-4, 1e-4  # of a spread: the least noise of a sensor, and of a state in a row
DECLARED_WEIGHT = 2.0  # readings that a declared noise is worth
DRIFT_ROWS, DRIFT_SPREAD, DECLARED_SPREAD = 30, 1.5, 0.5  # priors on the logarithm of a drift's time
COLUMN_BUDGET, FEWEST_TRIED = 6e5, 60  # sensors x columns^2, and how many new terms are tried in a pass regardless
USUAL_OUTLIERS = 0.02
HALVINGS, PATIENCE, SEARCH_PATIENCE = 4, 2, 5  # passes
SOLVER_SHARE = 0.05  # of what the equations miss in a row, by which a step may be off
SLACK = 0.01  # of an entry's prior spread: the noise that a fit of free runs still allows


@dataclass(frozen=True)
class Estimate:
    """`unknowns` are those of the equations, and then the time of each drift, in prior spreads from its first value.

    `noise` has the variance of each sensor and each handle, and what each drift gains in dt. A drift can act on each
    source and each disturbance.
    """

    unknowns: np.ndarray
    noise: np.ndarray


class Fit:
    """The running estimate on a history. The noise starts wide, so that the filter follows while the model is poor."""

    def __init__(self, equations: Equations, history: History, frozen: bool = False) -> None:
        """With `frozen`, only the noise is fitted."""
        self.equations, given = equations, equations.given
        self.watch(history)
        constants, entries, self.count = len(equations.priors), len(equations.entry_scale), len(equations.log_odds)
        sources, declared = entries - constants, given.disturbances
        self._drift_handles = constants + np.arange(sources + len(declared))
        self._times = np.r_[np.full(sources, DRIFT_ROWS * given.dt), [each.time for each in declared]]
        self._time_spreads = np.r_[np.full(sources, DRIFT_SPREAD), np.full(len(declared), DECLARED_SPREAD)]
        self._first_drift = len(equations.leeway) + len(equations.code.handles)
        self.log_odds = np.r_[np.where(frozen, -np.inf, equations.log_odds), np.full(len(self._times), -np.inf)]
        ends = [sorted(map(prior.shift, prior.bounds)) for prior in equations.priors.values()]
        ends += [[-np.inf, np.inf]] * (self.count - constants)
        spans = np.log([1.5 * given.dt, max(np.isfinite(history.spans).sum(), 10) * given.dt] / self._times[:, None])
        self._bounds = (
            np.array([*ends, *np.sort([spans.clip(max=0)[:, 0], spans.clip(min=0)[:, 1]], 0).T]).reshape(-1, 2).T
        )
        self._bounds[:, self.count :] /= self._time_spreads

        varies = [name in equations.varying for name in equations.priors]
        wide = np.maximum(equations.entry_scale[constants:], 0.05 * equations.scale[equations.leaders] / given.dt)
        stated = np.array([each.noise for each in given.sensors], float)
        gains = [each.spread**2 * -np.expm1(-2 * given.dt / each.time) for each in declared]
        parts: list[
            tuple[Any, Any, Any]
        ] = [  # each kind of noise: its first variance, its least, and the weight of the first
            (
                np.where(stated > 0, stated, _roughness(history, equations.sensor_scale)) ** 2,
                0,
                DECLARED_WEIGHT * (stated > 0),
            ),
            (equations.range_noise, 1, 0),
            ((0.1 * equations.entry_scale[:constants] * varies) ** 2, 1e-8, 0),
            (wide**2, 1e-8, 0),
            (np.array([0.0] * len(declared) + [each.noise**2 for each in given.inputs]), 1, 0),
            (1e-3 * wide**2, 1e-10, 0),
            (np.array(gains), 1e-4, DECLARED_WEIGHT),
        ]
        self._first, least, self._weight = np.concatenate([np.broadcast_arrays(*part) for part in parts], axis=1)
        self._least, self._most = least * self._first, np.where(least == 1, 1, 1e8) * self._first
        self._least[: len(stated)] = np.minimum((FINEST * equations.sensor_scale) ** 2, self._first[: len(stated)])
        self.estimate = Estimate(np.zeros(len(self.log_odds)), self._first.copy())
        self.drifting = np.zeros(0, int)
        self.add_drifts(range(sources, len(self._times)))
        self._least_distrust = 1.0
        self.watcher = self  # the fit whose noise is the plant's
        self.cost, self._scores = np.inf, np.zeros(len(self.log_odds))

    def watch(self, history: History) -> None:
        """Turn to another history, keeping the estimate."""
        self.history, self.windows = history, history.windows(window_length(self.equations.given))
        self.block_windows = groups(len(self.windows) - 1, BLOCKS)
        self._rows: Rows | None = None

    def fork(self) -> "Fit":
        """Return a fit that can go its own way."""
        other = copy.copy(self)
        other.watcher = other
        return other

    def without(self, rows: slice, unknowns: np.ndarray) -> "Fit":
        """Return the same kind of fit on the other rows, starting from `unknowns`."""
        other = self.fork() if self.watcher is self else copy.copy(self)
        other.watch(self.history[np.delete(np.arange(len(self.history)), rows)])
        other.estimate = Estimate(unknowns, self.estimate.noise)
        return other

    def tightened(self, errors: np.ndarray, systematic: bool) -> "Fit":
        """Return a fit of free runs: its filter barely heeds the readings, which it expects to miss by `errors`.

        If those are `systematic`, a window counts as one reading, and a constant moves only if that is asked for.
        """
        other, sensors, entries = copy.copy(self), len(errors), len(self.equations.entry_scale)
        sources, first = len(self.equations.leaders), len(self.equations.leeway)
        other._most, other._weight = (
            self._most.copy(),
            np.where(np.arange(len(self._weight)) < sensors, 0, self._weight),
        )
        other._most[first : first + entries] = np.minimum(
            self._most[first:][:entries], (SLACK * self.equations.entry_scale) ** 2
        )
        other.drifting, other.log_odds = self.drifting[self.drifting >= sources], self.log_odds.copy()
        if systematic:
            other.log_odds[: len(self.equations.priors)] = 0
            other._least_distrust = len(self.history) / (len(self.windows) - 1)
        other.log_odds[self.count : self.count + sources] = -np.inf
        noise = np.r_[errors**2, self.estimate.noise[sensors:]].clip(self._least, other._most)
        other.estimate, other._rows = Estimate(self.estimate.unknowns, noise), None
        return other

    def adopt(self, other: "Fit", constants: bool = True) -> None:
        """Start from another fit's noise and drifts, and its constants."""
        unknowns, names = self.estimate.unknowns.copy(), self.equations.priors
        unknowns[self.count :] = other.estimate.unknowns[other.count :]
        if constants:
            values = other.equations.constants(other.estimate.unknowns)
            unknowns[: len(names)] = [prior.shift(values[name]) for name, prior in names.items()]
        self.add_drifts(other.drifting)
        self.estimate = Estimate(unknowns, other.estimate.noise.clip(self._least, self._most))

    def add_drifts(self, drifts: Sequence[int] | np.ndarray) -> None:
        """Let some sources or disturbances drift."""
        self.drifting = np.union1d(self.drifting, drifts).astype(int)
        self.log_odds = self.log_odds.copy()
        self.log_odds[self.count + self.drifting] = np.inf

    def loosen(self, share: float) -> None:
        """Widen the noise of the equations to at least a share of its first variance, since it regrows slowly."""
        floor = np.where(np.arange(len(self._first)) < len(self.equations.leeway), 0, share * self._first)
        self.estimate = Estimate(self.estimate.unknowns, np.maximum(self.estimate.noise, floor))

    def setting(self, estimate: Estimate) -> Setting:
        """Return an estimate as the kernels take it."""
        equations, dt, on = self.equations, self.equations.given.dt, self.drifting
        sensors, handles, gains = np.split(estimate.noise, [len(equations.leeway), self._first_drift])
        times = (self._times * np.exp(self._time_spreads * estimate.unknowns[self.count :]))[on]
        return Setting(
            equations.frame(estimate.unknowns[: self.count]),
            equations.driver_slots,
            dt,
            equations.scale,
            equations.leeway,
            sensors,
            handles,
            (STATE_FLOOR * equations.scale) ** 2,
            gains[on] / -np.expm1(-2 * dt / times),
            times,
            self._drift_handles[on],
            np.full(len(on), -1),
        )

    def follow(
        self, estimate: Estimate, chosen: np.ndarray | None = None, windows: slice | None = None
    ) -> Evidence | None:
        """Follow the history, or some of its windows, with the derivatives by the `chosen` (column,) unknowns."""
        equations, setting = self.equations, self.setting(estimate)
        chosen = np.zeros(0, int) if chosen is None else chosen
        timed = chosen >= self.count
        if timed.any():
            setting = setting._replace(time_columns=np.flatnonzero(timed))
        screened = equations.terms.pairs[: None if 0 < len(chosen) < (self.log_odds > -np.inf).sum() else 0]
        blocks = self.windows[self.block_windows] if windows is None else self.windows[[windows.start, windows.stop]]
        columns = equations.columns(estimate.unknowns, chosen[~timed])
        evidence = follow(self._code(estimate), setting, columns, self._read(estimate), blocks, len(chosen), screened)
        if evidence and timed.any():  # the kernel's unit is the logarithm of the time
            unit = np.r_[np.ones((~timed).sum()), self._time_spreads[self.drifting]]
            evidence.grams[:] *= unit * unit[:, None]
            evidence.pulls[:] *= unit
        return evidence

    def run_freely(self, estimate: Estimate, states: np.ndarray, windows: slice) -> np.ndarray:
        """Return the sensors (row, sensor) in free runs of some windows, whose true `states` are (row, state)."""
        offsets, equations = self.windows[windows.start : windows.stop + 1], self.equations
        columns, starts = equations.columns(estimate.unknowns, np.zeros(0, int)), states[offsets[:-1] - offsets[0]]
        sensed = free_runs(equations.code, self.setting(estimate), columns, self._read(estimate), offsets, starts)
        return sensed[:, : len(equations.sensor_scale)]

    def _code(self, estimate: Estimate) -> Code:
        """Return the equations with a tolerance that is loose where they miss much in every row anyway."""
        equations, tolerance = self.equations, self.equations.code.tolerance.copy()
        sources = estimate.noise[len(equations.leeway) + len(equations.priors) :][: len(equations.leaders)]
        missed = np.minimum(np.sqrt(sources) * equations.given.dt, equations.scale[equations.leaders] / 2)
        tolerance[equations.leaders] = np.maximum(tolerance[equations.leaders], SOLVER_SHARE * missed)
        return equations.code._replace(tolerance=tolerance)

    def _read(self, estimate: Estimate) -> Rows:
        if self._rows is None or self.equations.given.delays:
            # A fit of free runs expects readings to be far off, and would otherwise start its runs where it pleased.
            noise = None if self.watcher is self else self.watcher.estimate.noise
            self._rows = self.equations.rows(self.history, estimate.unknowns, noise)
        return self._rows

    def solve(self, passes: int, advance: Callable[[], None] = lambda: None) -> bool:
        """Step until the likelihood settles. Return whether the equations could be solved along the history."""
        readings = int(np.isfinite(self.history.readings).sum())
        settled = 0.2 + readings * max(1e-4, 2e-5 * len(self.equations.scale))  # a large plant has many slow noises
        trial, radius, halvings = self.estimate, 1.0, 0
        costs: list[float] = []
        # A search among terms pauses and strays before it settles, so it gets longer, and ends at its best.
        searching, best = np.isfinite(self.log_odds), None
        patience = SEARCH_PATIENCE if searching.any() else PATIENCE
        pace, last = np.ones((2, len(self._first)))
        self.cost = np.inf
        for _ in range(passes):
            chosen = self._working_set(trial)
            evidence = self.follow(trial, chosen)
            advance()
            cost = evidence.costs.sum() + trial.unknowns @ trial.unknowns / 2 if evidence else np.inf
            # The step does not aim at the likelihood's exact peak, and a dropped term lowers it too.
            if not evidence or cost > self.cost + 2 + 0.005 * readings:
                if not costs or (halvings := halvings + 1) > HALVINGS:
                    break
                was, radius, pace = self.estimate, 1.0, np.ones_like(pace)
                trial = Estimate((was.unknowns + trial.unknowns) / 2, np.sqrt(was.noise * trial.noise))
                continue
            self.estimate, self.cost, self.evidence, self.chosen, halvings = trial, cost, evidence, chosen, 0
            self._scores = np.zeros(len(self.log_odds))
            self._scores[self.count - len(evidence.scores) : self.count] = evidence.scores
            costs.append(cost - self.log_odds[searching & (trial.unknowns != 0)].sum())
            if costs[-1] == min(costs) or not searching.any():
                best = trial, cost, evidence, chosen
            if len(costs) > patience + 1 and min(costs[:-patience]) - min(costs[-patience:]) < settled:
                break
            change = self.best()[0] - trial.unknowns
            stride = min(radius / max(self._reach(change), 1e-300), 1)
            radius = min(2 * radius, 8) if stride < 1 else radius
            growth = self._noise_growth()
            pace, last = np.where(growth * last > 0, np.minimum(1.6 * pace, 8), 1), growth
            noise = (trial.noise * np.exp((pace * growth).clip(-2.5, 2.5))).clip(self._least, self._most)
            trial = Estimate(self.allowed(trial.unknowns + stride * change), noise)
        if best:
            self.estimate, self.cost, self.evidence, self.chosen = best
        return bool(best)

    def allowed(self, unknowns: np.ndarray) -> np.ndarray:
        """Return the unknowns within their bounds, and stable."""
        return self.equations.stabilised(unknowns.clip(*self._bounds))

    def _working_set(self, estimate: Estimate) -> np.ndarray:
        """Return the unknowns to carry in the next pass: those in use, and the likeliest of the others."""
        used = (self.log_odds == np.inf) | (estimate.unknowns != 0) | (self.log_odds >= 0)
        used[: len(self.equations.priors)] = True
        used &= self.log_odds > -np.inf
        room = max(int(np.sqrt(COLUMN_BUDGET / len(self.equations.leeway))) - used.sum(), FEWEST_TRIED)
        appeal = np.where(used, -np.inf, self._scores**2 / 2 + self.log_odds)
        tried = np.argsort(-appeal, kind="stable")[: min(room, np.isfinite(appeal).sum())]
        return np.union1d(np.flatnonzero(used), tried)

    def _reach(self, change: np.ndarray) -> float:
        """Return how far a change moves any constant or time, in prior spreads. Sources are nearly linear."""
        constants, entry = len(self.equations.priors), self.equations.terms.pairs[:, 0]
        moved = np.bincount(entry, (change[constants : self.count] / 4) ** 2, len(self.equations.entry_scale))
        return float(np.sqrt(np.r_[moved[:constants] + change[:constants] ** 2, moved[constants:]].max(initial=0)))

    def _noise_growth(self) -> np.ndarray:
        """Return the logarithm of the factor on each variance, by MacKay's rule."""
        noise, evidence, sensors = self.estimate.noise, self.evidence, len(self.equations.sensor_scale)
        sums = np.zeros((2, len(noise)))
        sums[:, np.r_[: self._first_drift, self._first_drift + self.drifting]] = evidence.noise
        found = noise * sums[0] + self._weight * self._first / noise.clip(min=1e-300)
        growth = np.log((found + 1e-12) / (noise * sums[1] + self._weight + 1e-12).clip(min=1e-12))
        # Outliers count for next to nothing there, so a glut of them must widen the noise itself.
        glut = np.log1p(16 * (evidence.outliers[:sensors] - USUAL_OUTLIERS).clip(min=0))
        return np.where(sums[1] > 0, growth + np.r_[glut, np.full(len(noise) - sensors, glut.max())], 0)

    def distrust(self) -> float:
        """Return by what factor the blocks disagree with each other more than their noise explains."""
        pulls, information = self.evidence.pulls, self.evidence.grams.sum(0).diagonal()
        levels = (self.chosen < len(self.equations.priors) + len(self.equations.entry_scale)) & (information > 0)
        if len(pulls) < 4 or not levels.any():
            return self._least_distrust
        return max(
            float(np.median(len(pulls) * pulls.var(0, ddof=1)[levels] / information[levels])), self._least_distrust
        )

    def best(
        self, without_fold: int | None = None, log_odds: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the unknowns that the last pass points to, and the covariance (column, column) of those it carried."""
        chosen, evidence, distrust = self.chosen, self.evidence, self.distrust()
        gram, pull, now = evidence.grams.sum(0), evidence.pulls.sum(0), self.estimate.unknowns[chosen]
        if without_fold is not None:
            first, end = groups(len(evidence.pulls), len(evidence.grams))[without_fold : without_fold + 2]
            gram, pull = gram - evidence.grams[without_fold], pull - evidence.pulls[first:end].sum(0)
        gram, target = gram / distrust, (pull + gram @ now) / distrust
        odds, (low, high) = (self.log_odds if log_odds is None else log_odds)[chosen], self._bounds[:, chosen]
        best, covariance = select(gram, target, odds, now != 0)
        if (outside := (best < low) | (best > high)).any():  # hold those at their bounds, and let the others make up
            grip = 1e4 * (1 + gram.diagonal()) * outside
            best, _ = select(gram + np.diag(grip), target + grip * best.clip(low, high), odds, now != 0)
        unknowns = self.estimate.unknowns.copy()
        unknowns[chosen] = best.clip(low, high)
        # A drift's time is poorly linear, and must not hold up the rest.
        times = self.estimate.unknowns[self.count :]
        unknowns[self.count :] = unknowns[self.count :].clip(times - 0.5, times + 0.5)
        return unknowns, covariance

    def covariance(self, log_odds: np.ndarray | None = None) -> np.ndarray:
        """Return the posterior covariance (column, column), widened for each column whose blocks disagree."""
        covariance, pulls, distrust = self.best(log_odds=log_odds)[1], self.evidence.pulls, self.distrust()
        if len(pulls) < 4 or not len(covariance):
            return covariance
        odds = (self.log_odds if log_odds is None else log_odds)[self.chosen]
        used = np.flatnonzero((odds == np.inf) | (self.estimate.unknowns[self.chosen] != 0))
        gram = self.evidence.grams.sum(0)[np.ix_(used, used)] / distrust
        inverse = np.linalg.inv(gram + np.eye(len(used)))
        scatter = len(pulls) * (pulls[:, used] @ inverse / distrust).var(0, ddof=1)
        widening = np.ones(len(covariance))
        widening[used] += (scatter - (inverse @ gram * inverse).sum(1)).clip(min=0) / inverse.diagonal()
        return covariance * np.sqrt(widening * widening[:, None])


def _roughness(history: History, scale: np.ndarray) -> np.ndarray:
    """Return a first guess of each sensor's noise. Most of a smooth signal cancels in its second difference."""
    bends = [np.abs(np.diff(column[np.isfinite(column)], 2)) for column in history.readings.T]
    return np.clip([np.median(each) / 1.65 if len(each) else 0 for each in bends], 0.01 * scale, scale)
