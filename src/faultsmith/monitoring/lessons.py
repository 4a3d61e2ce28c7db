"""All that a monitor is taught, from the user's records and equations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faultsmith.errors import InputError
from faultsmith.monitoring.alarms import Levels, find_levels
from faultsmith.monitoring.broken import fit_scale
from faultsmith.monitoring.catalogue import declared_faults, sensor_biases, unforeseen_faults
from faultsmith.monitoring.effects import Effect, Effects
from faultsmith.monitoring.episodes import (
    MEMBERS,
    Episodes,
    Examples,
    Labelled,
    draw_effect,
    episode_steps,
    judges,
    split_labelled,
)
from faultsmith.monitoring.evidence import Evidence, EvidenceStream, fit_scales
from faultsmith.monitoring.frozen import FrozenWatch, Stillness, fit_stillness
from faultsmith.monitoring.healthy import Healthy, learn_healthy, usable
from faultsmith.monitoring.knowledge import Knowledge
from faultsmith.monitoring.naming import Network
from faultsmith.monitoring.residuals import Residuals
from faultsmith.plants.faults import HEALTHY, HELD, UNKNOWN, Fault
from faultsmith.plants.plant import Plant
from faultsmith.records.history import History, LabelledRun
from faultsmith.records.scenarios import wander
from faultsmith.seeds import derive_seed
from faultsmith.settings.models import MonitorSettings

LEAST_PATIENCE, SHORTEST_SPELL = 12, 8  # steps
MANY_POINTS = 50  # independent operating points, from which the networks can learn how an effect depends on them
MOST_CELLS = 40_000_000  # of a member's examples, and of the bank of effects


class Lessons:
    """Building this calibrates the observer, learns what is usual, and generates the faults' effects."""

    def __init__(self, history: History, plant: Plant | None, spec: MonitorSettings, seed: int) -> None:
        self.plant, self.spec, self.seed, tags, steps = plant, spec, seed, history.tags, history.healthy
        self.healthy = healthy = learn_healthy(steps, plant, rng := self.rng("healthy"))
        self.effects = Effects(healthy, tags.names, tags.dt)
        self.recorded = _recorded_faults(healthy, history.labelled)
        self.declared = declared_faults(self.effects, rng)
        covered = {fault.target for fault in self.declared if fault.place == "sensor" and fault.kind not in HELD}
        biases = [fault for fault in sensor_biases(self.effects, rng) if fault.target not in covered]
        unasked = spec.sensor_faults == "auto"
        self.names_sensors = not (self.declared or self.recorded) if unasked else spec.sensor_faults
        self.named = self.declared + biases * self.names_sensors
        unknown = unforeseen_faults(self.effects, rng)
        unknown += [] if self.names_sensors else [replace(each, name=UNKNOWN) for each in biases]

        # Without equations the levels are evidence of a labelled fault. With them, they only say where the plant is.
        context = usable(steps, plant) & (
            plant.free_inputs & (healthy.points >= MANY_POINTS) if plant else bool(self.recorded)
        )
        self.scales = fit_scales(healthy.doubted(), healthy.unseen_drift, np.flatnonzero(context), LEAST_PATIENCE)
        self.steps = episode_steps(self.scales, len(steps))
        self.bank = self._generate(unknown)
        self.named = [fault for fault in self.named if fault.name in self.bank]
        self.classes = dict.fromkeys([HEALTHY, UNKNOWN, *self.recorded], np.nan)
        self.classes |= {each.name: self._largest(each) for each in self.named}
        self.scales = self.scales._replace(patience=self._patience())
        self.evidence = self._healthy_evidence()

        faults = {name: float(size) for name, size in self.classes.items() if name != HEALTHY}
        stillness, memory = fit_stillness(steps.values, _may_rest(plant, tags.names)), 0.3 if self.recorded else 0.1
        named = [each.readings for name, effects in self.bank.items() if name != UNKNOWN for each in effects]
        named += [run.readings for runs in self.recorded.values() for run in runs]
        scale = fit_scale([steps.values, *named], tags.columns)
        sensor_faults = {
            each.target: each.name for each in self.named if each.place == "sensor" and each.kind not in HELD
        }
        names = self._frozen_names(stillness), [sensor_faults.get(name, UNKNOWN) for name in tags.names]
        self.knowledge = Knowledge(tags, healthy.usual, self.scales, stillness, scale, faults, *names, memory)

    def _largest(self, fault: Fault) -> float:
        """Return the unit of a fault's estimated size. A drift's size is the offset that it has reached."""
        lasting = self.steps * self.effects.dt / 2 if fault.kind == "drift" else 1
        return np.nan if fault.kind in HELD else max(map(abs, fault.size)) * lasting

    def _frozen_names(self, stillness: Stillness) -> list[str]:
        """Return the fault that each tag stands for when it is frozen."""
        tags = self.effects.names
        names = {name: f"{name}_frozen" if self.names_sensors else UNKNOWN for name in tags}
        for label, runs in self.recorded.items():
            frozen = np.concatenate([FrozenWatch(stillness).update(run.readings)[0] for run in runs])
            names |= {name: label for tag, name in enumerate(tags) if (frozen == tag).mean() > 0.5}
        return list((names | {each.target: each.name for each in self.declared if each.kind == "frozen"}).values())

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.seed, f"monitor {purpose}"))

    def _generate(self, unknown: list[Fault]) -> dict[str, list[Effect]]:
        rng, whole = self.rng("effects"), slice(0, len(self.healthy.steps))
        steps = min(self.spec.generated_steps, MOST_CELLS // (3 * len(self.effects.names)))
        count = steps / self.steps * (1 if self.named else 0.3)
        wanted = [(fault, 0.75 * count / len(self.named)) for fault in self.named]
        wanted += [(fault, count * (0.25 if self.named else 1) / len(unknown)) for fault in unknown]
        bank: dict[str, list[Effect]] = {}
        for fault, share in wanted:
            drawn = [
                draw_effect(self.effects, fault, fault in self.declared, self.steps, whole, rng)
                for _ in range(int(share) + 2)
            ]
            bank.setdefault(fault.name, []).extend(each for each in drawn if len(each.change) > each.onset + 3)
            if fault in self.declared and not bank[fault.name]:
                raise InputError(f"the equations cannot be solved under fault {fault.name}; check its size")
        return {name: effects for name, effects in bank.items() if effects}

    def _patience(self) -> int:
        """Return how long a declared fault may show nothing, as a leak does while its pump is off."""
        spells = [LEAST_PATIENCE]
        for fault in self.declared:
            longest = []
            for effect in self.bank[fault.name] if fault.kind not in HELD else ():
                strength = np.linalg.norm(effect.change[effect.onset :], axis=1)
                shows = np.flatnonzero(strength > np.median(strength[strength >= strength.mean()]) / 3)
                longest.append(np.diff(shows).max(initial=0))
            spells.append(1.5 * np.quantile(longest or [0], 0.75))
        return int(max(spells))

    def _healthy_evidence(self) -> Evidence:
        """Return the evidence on the healthy steps as other days might give it: in copies that drift apart."""
        residuals = self.healthy.residuals
        rng, (steps, count) = self.rng("drift"), residuals.whitened.shape
        copies = int(np.clip(40_000 // steps, 1, 20))
        drifts = [wander(rng.standard_normal(copies * steps), 3 * self.scales.means[-1]) for _ in range(count)]
        whitened = np.tile(self.healthy.doubted(), (copies, 1)) + self.healthy.unseen_drift * np.transpose(drifts)
        return EvidenceStream(self.scales).update(whitened, np.tile(residuals.levels, (copies, 1)))

    def draw(self, episodes: Episodes, member: int, count: int) -> Examples:
        """Return about `count` examples, with the labelled runs that a member may see."""
        recorded = {name: split_labelled(runs, member)[0] for name, runs in self.recorded.items()}
        count = min(count, MOST_CELLS // self.evidence.features.shape[1])
        return episodes.examples(count, self.classes, self.bank, recorded)

    def examples(self, purpose: str, count: int, pool: Residuals | None = None) -> Examples:
        """Return each member's examples, as (member, example, ...), on the record's residuals or a generated `pool`."""
        parts = []
        for member in range(MEMBERS):
            unseen, rng = judges(len(self.healthy.steps)) == member, self.rng(f"{purpose} {member}")
            parts.append(self.draw(Episodes(self.healthy, self.scales, unseen, rng, pool), member, count))
        fewest = min(len(part.classes) for part in parts)
        return Examples(*(np.stack([array[:fewest] for array in each]) for each in zip(*parts, strict=True)))

    def healthy_odds(self, network: Network) -> np.ndarray:
        """Return each healthy step's log-odds of a fault, by the member that never saw it."""
        return network.by_member(
            self.evidence.features, np.resize(judges(len(self.healthy.steps)), len(self.evidence.features))
        )[0]

    @property
    def novelty_share(self) -> float:
        """The share of the false alarms that is spent on faults that nobody has described."""
        return 0.1 if self.declared or self.recorded else 0.5

    def levels(self, network: Network) -> Levels:
        """Find the alarm's levels, from healthy steps alone."""
        return find_levels(
            self.evidence.novelty, self.healthy_odds(network), self.spec.false_alarms, self.novelty_share
        )


def _may_rest(plant: Plant | None, tags: list[str]) -> np.ndarray:
    """Mark the tags that may stand still for any time: switches, and the outputs of controllers."""
    resting = (
        [each.name for each in plant.inputs if each.levels] + [each.output for each in plant.controllers]
        if plant
        else []
    )
    return np.isin(tags, resting)


def _recorded_faults(healthy: Healthy, runs: Sequence[LabelledRun]) -> dict[str, list[Labelled]]:
    """Cut out each fault's residuals. A simulator's offset from the plant, seen in its healthy steps, is taken off."""
    found = [healthy.usual.stream().update(run.steps) for run in runs]
    before = [
        each.whitened[np.logical_and.accumulate(run.labels == HEALTHY)] for run, each in zip(runs, found, strict=True)
    ]
    offset = np.zeros(len(healthy.usual.regression.watched))
    if sum(map(len, before)) >= 100:
        mean = np.concatenate(before).mean(0)
        offset = np.where(np.abs(mean) > 0.5, mean, 0)
    faults: dict[str, list[Labelled]] = {}
    for run, residuals in zip(runs, found, strict=True):
        for label, spell in run.spells():
            if label not in (HEALTHY, "") and spell.stop - spell.start >= SHORTEST_SPELL:
                part = Labelled(residuals.whitened[spell] - offset, residuals.levels[spell], run.steps.values[spell])
                faults.setdefault(label, []).append(part)
    if short := sorted({label for run in runs for label in run.labels} - {HEALTHY, "", *faults}):
        raise InputError(f"the label {short[0]!r} never lasts {SHORTEST_SPELL} steps, which is too few to learn from")
    return faults
