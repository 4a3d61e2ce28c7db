"""Episodes to learn from: the healthy record's residuals, with a fault that begins part of the way through."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from faultsmith.monitoring.effects import Effect, Effects
from faultsmith.monitoring.evidence import EvidenceStream, Scales
from faultsmith.monitoring.healthy import Healthy
from faultsmith.monitoring.residuals import Residuals
from faultsmith.plants.faults import HEALTHY, UNKNOWN, Fault
from faultsmith.records.scenarios import wander
from faultsmith.records.steps import folds

Option = TypeVar("Option")
MEMBERS = 3  # networks, each of which never sees one part of the healthy record
HEALTHY_SHARE, UNKNOWN_SHARE = 0.15, 0.1  # of the episodes; the healthy steps before each fault come on top
KEPT = 40  # steps of an episode that become examples
LOUDNESS = (0.9, 1.2)  # of an episode's noise
WARP, SIDE_EFFECTS = 0.08, 0.2  # an effect's relative error in each residual, and how often it has a further one
OVERSIZED = 0.1  # share of a declared fault's episodes that may be up to twice its largest size


class Episode(NamedTuple):
    whitened: np.ndarray  # (step, residual)
    levels: np.ndarray  # (step, tag)
    onset: int
    sizes: np.ndarray | None = None  # (step,)


class Examples(NamedTuple):
    features: np.ndarray  # (example, feature)
    classes: np.ndarray  # (example,)
    sizes: np.ndarray  # (example,) as shares of the class's largest; NaN where there is none


@dataclass(frozen=True)
class Labelled:
    """The residuals of a recorded fault, from its onset."""

    whitened: np.ndarray
    levels: np.ndarray
    readings: np.ndarray


def _pick(rng: np.random.Generator, options: Sequence[Option]) -> Option:
    return options[int(rng.integers(len(options)))]


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def judges(steps: int) -> np.ndarray:
    """Return, for each healthy step, the member that never sees it."""
    return folds(steps, MEMBERS, 6)


def episode_steps(scales: Scales, healthy_steps: int) -> int:
    """Return a length over which the longest running mean settles."""
    return min(max(int(3 * scales.means[-1]), 400), healthy_steps // MEMBERS)


def draw_effect(
    effects: Effects,
    fault: Fault,
    declared: bool,
    steps: int,
    within: slice,
    rng: np.random.Generator,
    oversized: float = OVERSIZED,
) -> Effect:
    """Put a fault of a random size, as a step or a ramp, on a random stretch of the healthy steps `within`."""
    first = int(rng.integers(within.start, within.stop - steps + 1))
    if declared:
        size = fault.draw_size(rng) * (rng.uniform(1, 2) if rng.random() < oversized else 1)
        size = min(size, 1) if fault.kind in ("loss", "weak") else size
    else:
        size = _log_uniform(rng, *fault.size) * rng.choice([-1, 1])
    onset, ramp = int(rng.integers(steps // 3)), rng.choice([0, rng.uniform(0, steps / 3)])
    return effects.add(fault, size, slice(first, first + steps), onset, ramp, rng)


def split_labelled(runs: Sequence[Labelled], member: int) -> tuple[list[Labelled], list[tuple[Labelled, slice]]]:
    """Return what a member learns from, and the runs and steps that it never sees.

    Whole runs are held out if there are enough. Else a quarter of each is, never the first: all should see an onset.
    """
    if len(runs) >= 2 * MEMBERS:
        unseen = [(run, slice(None)) for run in runs[member::MEMBERS]]
        return [run for index, run in enumerate(runs) if index % MEMBERS != member], unseen
    parts = [slice(*(len(run.levels) * (member + end) // (MEMBERS + 1) for end in (1, 2))) for run in runs]
    seen = [
        Labelled(*(np.delete(each, part, axis=0) for each in (run.whitened, run.levels, run.readings)))
        for run, part in zip(runs, parts, strict=True)
    ]
    return seen, list(zip(runs, parts, strict=True))


class Episodes:
    """Draws one network's episodes, on the healthy steps but the `unseen` (step,), or on a generated `pool`'s.

    Noise is `mixed` from two stretches, so that no stretch can be learned by heart.
    """

    def __init__(
        self,
        healthy: Healthy,
        scales: Scales,
        unseen: np.ndarray,
        rng: np.random.Generator,
        pool: Residuals | None = None,
        mixed: bool = True,
    ) -> None:
        self.scales, self.rng, self.linear = scales, rng, healthy.usual.plant is None
        self.unseen, self.mixed, self.residuals = unseen, mixed, healthy.residuals._replace(whitened=healthy.doubted())
        self.pool = pool._replace(whitened=replace(healthy, residuals=pool).doubted()) if pool else self.residuals
        self.drift = np.hypot(healthy.unseen_drift, 0.3 * scales.spread[len(scales.means) - 1])
        self.seen = np.arange(len(pool.levels)) if pool else np.flatnonzero(~unseen)
        self.steps = episode_steps(scales, len(healthy.steps))

    def noise(self, steps: int, stretch: slice | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return healthy residuals and levels. For a `stretch`, half the time its own are among them."""
        rng, found = self.rng, self.pool
        first, second = (self.seen.take(rng.integers(len(self.seen)) + np.arange(steps), mode="wrap") for _ in range(2))
        angle = rng.uniform(0, 2 * np.pi)
        if stretch and rng.random() < 0.5:
            other = self.unseen[stretch] | (found is not self.residuals)
            first, angle = np.where(other, first, np.arange(stretch.start, stretch.stop)), rng.normal(0, 0.5)
        a, b = rng.uniform(*LOUDNESS) * np.array([np.cos(angle), np.sin(angle)]) if self.mixed else (1.0, 0.0)
        whitened = a * found.whitened[first] + b * found.whitened[second]
        whitened += self.mixed * self.drift * rng.standard_normal(whitened.shape[1])
        if self.linear:
            return whitened, a * found.levels[first] + b * found.levels[second]
        return whitened, found.levels.take(rng.integers(len(found.levels)) + np.arange(steps), axis=0, mode="wrap")

    def healthy(self) -> Episode:
        first = int(self.rng.integers(len(self.residuals.levels) - self.steps + 1))
        whitened, levels = self.noise(self.steps, stretch := slice(first, first + self.steps))
        return Episode(whitened, levels if self.linear else self.residuals.levels[stretch], self.steps)

    def generated(self, bank: Sequence[Effect]) -> Episode:
        """Add an effect. If it comes from equations, it is bent a little: they are only roughly right about faults."""
        rng, effect = self.rng, _pick(self.rng, bank)
        whitened, levels = self.noise(len(effect.change), effect.stretch)
        count, usual = whitened.shape[1], self.residuals.levels[effect.stretch]
        whitened += effect.change * np.exp(WARP * rng.standard_normal(count))
        if not self.linear and rng.random() < SIDE_EFFECTS:
            share = rng.choice([-1, 1]) * _log_uniform(rng, 0.1, 5)
            whitened[:, rng.integers(count)] += share * np.linalg.norm(effect.change, axis=1)
        # A fault must not move the operating point that the networks see, or a new one would look like a fault.
        return Episode(whitened, levels + effect.levels - usual if self.linear else usual, effect.onset, effect.course)

    def impostor(self, banks: Sequence[Sequence[Effect]]) -> Episode:
        """Return what has much of a sensor's bias but is none: it wanders, or something else comes with it."""
        rng = self.rng
        effect, other = (_pick(rng, _pick(rng, banks)) for _ in range(2))
        whitened, levels = self.noise(steps := len(effect.change))
        if rng.random() < 0.5:
            whitened += effect.change * wander(rng.standard_normal(steps), _log_uniform(rng, 0.5, 50))[:, None]
        else:
            beside = rng.standard_normal(whitened.shape[1]) if rng.random() < 0.5 else other.change[-1]
            size = np.linalg.norm(effect.change, axis=1) * rng.uniform(0.4, 1.2) / (np.linalg.norm(beside) + 1e-12)
            whitened += effect.change + np.outer(size, beside)
        return Episode(whitened, levels, effect.onset)

    def recorded(self, runs: Sequence[Labelled]) -> Episode:
        """Play a labelled run at another strength, from its onset, and with a leap to elsewhere in it."""
        rng, run = self.rng, _pick(self.rng, runs)
        count, onset = len(run.levels), int(rng.integers(self.steps // 3))
        steps = np.arange(self.steps - onset)
        leaps = np.cumsum(rng.random(len(steps)) < 0.01)
        rows = steps + np.r_[0, rng.integers(count, size=leaps[-1])][leaps]
        rows = np.where(rows < count, rows, count // 4 + rows % (count - count // 4))
        whitened, levels = self.noise(self.steps)
        strength = _log_uniform(rng, 0.6, 1.4)
        rest = np.sqrt(max(1 - strength**2, 0.15))
        whitened[onset:] = strength * run.whitened[rows] + rest * whitened[onset:]
        levels[onset:] = strength * run.levels[rows] + rest * levels[onset:] if self.linear else run.levels[rows]
        return Episode(whitened, levels, onset)

    def strange(self) -> Episode:
        """Return a pattern of no known cause: a shift, a wandering or more noise, along a random direction."""
        rng, (whitened, levels) = self.rng, self.noise(self.steps)
        count, onset = whitened.shape[1], int(rng.integers(self.steps // 3))
        direction = rng.standard_normal(count) * (rng.permutation(count) < _log_uniform(rng, 1.5, count + 1))
        direction *= _log_uniform(rng, 1.5, 30) / np.linalg.norm(direction)
        course = np.minimum((1 + np.arange(self.steps - onset)) / rng.choice([1, rng.uniform(1, self.steps / 3)]), 1)
        if rng.random() < 0.5:
            course *= wander(rng.standard_normal(len(course)), _log_uniform(rng, 0.4, self.steps))
        whitened[onset:] += np.outer(course, direction)
        return Episode(whitened, levels, onset)

    def examples(
        self,
        count: int,
        classes: Mapping[str, float],
        generated: Mapping[str, Sequence[Effect]],
        recorded: Mapping[str, Sequence[Labelled]],
    ) -> Examples:
        """Return about `count` examples. `classes` gives each name its largest size, healthy and unknown first."""
        sources: dict[str, list[Callable[[], Episode]]] = {name: [] for name in classes}
        sources[HEALTHY].append(self.healthy)
        sources[UNKNOWN].append(self.strange)
        for name, bank in generated.items():
            sources[name] += [partial(self.generated, bank)] * (3 if name == UNKNOWN else 1)
        for name, runs in recorded.items():
            sources[name].append(partial(self.recorded, runs))
        named = len(classes) - 2
        unknown = UNKNOWN_SHARE
        if self.linear and (biases := [bank for name, bank in generated.items() if name != UNKNOWN]):
            sources[UNKNOWN] += [partial(self.impostor, biases)] * 2
            unknown *= 3
        shares = np.array([HEALTHY_SHARE, unknown, *[(1 - HEALTHY_SHARE - unknown) / max(named, 1)] * named])
        parts = []
        for label in self.rng.choice(len(classes), -(-count // KEPT), p=shares / shares.sum()):
            name = list(classes)[label]
            episode = _pick(self.rng, sources[name])()
            steps = np.arange(len(episode.levels))
            # The first steps of a fault are few, but they decide the delay.
            weights = 1 + 2 * ((steps >= episode.onset) & (steps < episode.onset + self.steps // 15))
            wanted = self.rng.random(len(steps)) < KEPT * weights / weights.sum()
            features = EvidenceStream(self.scales).update(episode.whitened, episode.levels, wanted).features
            faulty = steps[wanted] >= episode.onset
            sized = episode.sizes is not None and np.isfinite(classes[name])
            sizes = episode.sizes[wanted] / classes[name] if sized else np.nan  # type: ignore[index]
            parts.append(
                (features.astype(np.float16), label * faulty, np.where(faulty, sizes, np.nan).astype(np.float32))
            )
        return Examples(*(np.concatenate(each) for each in zip(*parts, strict=True)))
