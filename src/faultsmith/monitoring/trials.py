"""Try a trained monitor, and the usual detectors, on faults that it has not learned from.

Each healthy step is judged by residuals, a member and baselines that were fitted without it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from faultsmith.monitoring.alarms import Alarm, Levels, find_levels, suspicion
from faultsmith.monitoring.baselines import DESIGNS, Design, Projection
from faultsmith.monitoring.effects import Effect
from faultsmith.monitoring.episodes import MEMBERS, draw_effect, judges, split_labelled
from faultsmith.monitoring.events import score, spells
from faultsmith.monitoring.evidence import Evidence, EvidenceStream
from faultsmith.monitoring.lessons import Lessons
from faultsmith.monitoring.naming import Namer, Network
from faultsmith.plants.faults import HEALTHY, HELD, Fault

SIZES = 7  # tried for each fault, from a quarter of its smallest to its largest
CAUGHT = 0.8  # share of the episodes that must end in alarm
MONITOR, UNTRAINED, NOVELTY = "The monitor", "Untrained networks", "The residuals alone"
Verdicts = tuple[np.ndarray, np.ndarray | None]  # alarms, and names


class Trial(NamedTuple):
    """All arrays are by step."""

    readings: np.ndarray
    evidence: Evidence
    judges: np.ndarray  # the member that has not seen each step
    truth: np.ndarray  # "" where a step does not count


@dataclass(frozen=True)
class Findings:
    scores: dict[str, dict[str, dict[str, float]]]  # by source of the faults, "generated" or "recorded", and method
    false_alarms: dict[str, dict[str, float]]  # by method
    settings: dict[str, str]  # of each baseline
    confusion: dict[str, pd.DataFrame]  # by source: shares of each true fault's alarms, by name
    reach: pd.DataFrame  # by fault: the smallest size that is caught, delays, and the error of the size


class Trials:
    """`budget` is about how many steps may be generated."""

    def __init__(self, lessons: Lessons, network: Network, untrained: Network, budget: int) -> None:
        self.lessons, self.network, self.untrained, self.rng = lessons, network, untrained, lessons.rng("trials")
        self.healthy, self.levels, self.dt = lessons.healthy, lessons.levels(network), lessons.effects.dt
        self.judges, self.faults = (
            judges(len(self.healthy.steps)),
            np.array([*lessons.knowledge.faults, HEALTHY], object),
        )
        self.count = int(np.clip(budget / lessons.steps / max(len(lessons.named), 1) / 2, 2, 40))
        residuals = self.healthy.residuals
        evidence = EvidenceStream(lessons.scales).update(residuals.whitened, residuals.levels)
        self.usual = Trial(self.healthy.steps.values, evidence, self.judges, np.full(len(self.judges), HEALTHY, object))

    def carry_out(self) -> Findings:
        """Run every trial."""
        lessons, whole = self.lessons, slice(0, len(self.judges))
        generated = [
            self._generated(
                fault, draw_effect(lessons.effects, fault, fault in lessons.declared, lessons.steps, whole, self.rng, 0)
            )
            for fault in lessons.named
            for _ in range(self.count)
        ]
        sets = {name: trials for name, trials in (("generated", generated), ("recorded", self._recorded())) if trials}
        networks = {MONITOR: self.network, NOVELTY: None, UNTRAINED: self.untrained}
        scores = {source: dict[str, dict[str, float]]() for source in sets}
        false_alarms, settings, confusion = {}, {}, {}
        for method, network in networks.items():
            odds = lessons.healthy_odds(network) if network else None
            own = network.by_member(self.usual.evidence.features, self.judges)[0] if network else None
            false_alarms[method] = self._false_alarms(lessons.evidence.novelty, odds, self.usual.evidence.novelty, own)
            levels = find_levels(lessons.evidence.novelty, odds, lessons.spec.false_alarms, lessons.novelty_share)
            for source, trials in sets.items():
                verdicts = [self._judge(trial, network, levels)[:2] for trial in trials]
                scores[source][method] = self._score(trials, verdicts)
                if method == MONITOR:
                    truth = np.concatenate([trial.truth for trial in trials])
                    names = np.concatenate([each for _, each in verdicts])
                    kept = (names != HEALTHY) & (truth != HEALTHY) & (truth != "")
                    confusion[source] = pd.crosstab(truth[kept], names[kept], normalize="index")
        for method, designs in DESIGNS.items():
            tried = [
                (design, *self._baseline(design, sets))
                for design in designs
                if design.lags * len(lessons.effects.names) < 400
            ]
            if tried:  # each keeps the setting that does best on these very faults
                design, false_alarms[method], best = max(
                    tried, key=lambda each: sum(x.get("detected", 0) for x in each[2].values())
                )
                settings[method] = str(design)
                for source in sets:
                    scores[source][method] = best[source]
        return Findings(
            scores,
            false_alarms,
            settings,
            confusion,
            pd.DataFrame({each.name: self._reach(each) for each in lessons.named}).T,
        )

    def _generated(self, fault: Fault, effect: Effect) -> Trial:
        usual = self.healthy.residuals
        levels = usual.levels[effect.stretch] if self.healthy.usual.plant else effect.levels
        evidence = EvidenceStream(self.lessons.scales).update(usual.whitened[effect.stretch] + effect.change, levels)
        truth = np.where(np.arange(len(levels)) >= effect.onset, fault.name, "").astype(object)
        return Trial(effect.readings, evidence, self.judges[effect.stretch], truth)

    def _recorded(self) -> list[Trial]:
        trials = []
        for name, runs in self.lessons.recorded.items():
            for member in range(MEMBERS):
                for run, unseen in split_labelled(runs, member)[1][: self.count]:
                    truth = np.full(len(run.levels), "", object)
                    truth[unseen] = name
                    evidence = EvidenceStream(self.lessons.scales).update(run.whitened, run.levels)
                    trials.append(Trial(run.readings, evidence, np.full(len(truth), member), truth))
        return trials

    def _judge(self, trial: Trial, network: Network | None, levels: Levels) -> tuple[np.ndarray, ...]:
        """Return the alarms and, from a network, the names and the sizes as shares of the largest."""
        if network is None:
            return Alarm(levels).update(suspicion(trial.evidence.novelty, None, levels))[0], None  # type: ignore[return-value]
        odds, shares, sizes = network.by_member(trial.evidence.features, trial.judges)
        alarms, known = Alarm(levels).update(suspicion(trial.evidence.novelty, odds, levels))[0], self.lessons.knowledge
        chosen = Namer(shares.shape[1], known.name_memory, known.scales.means[-1]).update(alarms, shares)[0]
        return alarms, self.faults[chosen], sizes[np.arange(len(sizes)), chosen]

    def _score(self, trials: list[Trial], verdicts: list) -> dict[str, float]:
        truth, alarms = (
            np.concatenate([trial.truth for trial in trials]),
            np.concatenate([each[0] for each in verdicts]),
        )
        naming = verdicts[0][1] is not None
        names = np.concatenate([each[1] for each in verdicts]) if naming else np.full(len(truth), "")
        runs = np.repeat(np.arange(len(trials)), [len(trial.truth) for trial in trials])
        found = score(runs, self.dt * np.arange(len(truth)), alarms, names, truth, set(self.faults))
        return {key: value for key, value in found.items() if naming or not key.endswith("named")}

    def _false_alarms(
        self, novelty: np.ndarray, odds: np.ndarray | None, own: np.ndarray, own_odds: np.ndarray | None
    ) -> dict[str, float]:
        """Return the alarms on each third of the healthy steps `own`, under levels that are found on the other two."""
        thirds, alarms = np.arange(len(own)) * 3 // len(own), []
        for third in range(3):
            rest, part = np.resize(thirds, len(novelty)) != third, thirds == third
            levels = find_levels(
                novelty[rest],
                None if odds is None else odds[rest],
                self.lessons.spec.false_alarms,
                self.lessons.novelty_share,
            )
            alarms.append(
                Alarm(levels).update(suspicion(own[part], None if own_odds is None else own_odds[part], levels))[0]
            )
        found = np.concatenate(alarms)
        return {"share": float(found.mean()), "raised": float(found[spells(thirds, found)[0]].sum())}

    def _baseline(
        self, design: Design, sets: dict[str, list[Trial]]
    ) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
        middle = self.healthy.usual.regression.middle
        rows = design.rows(self.usual.readings, middle)
        fits = [Projection(rows[self.judges != member], design.variance) for member in range(MEMBERS)]

        def statistics(trial: Trial) -> np.ndarray:
            rows, found = design.rows(trial.readings, middle), np.empty((len(trial.judges), 2))
            for member, fit in enumerate(fits):
                found[trial.judges == member] = fit.statistics(rows[trial.judges == member])
            return found

        healthy = statistics(self.usual)
        levels = find_levels(healthy, None, self.lessons.spec.false_alarms)

        def judge(trial: Trial) -> Verdicts:
            return Alarm(levels).update(suspicion(statistics(trial), None, levels))[0], None

        scores = {source: self._score(trials, list(map(judge, trials))) for source, trials in sets.items()}
        return self._false_alarms(healthy, None, healthy, None), scores

    def _reach(self, fault: Fault) -> dict[str, float]:
        """Try steps of shrinking size, until too few are caught."""
        largest, steps, found = max(fault.size, key=abs), self.lessons.steps, dict[str, float]()
        smallest = max(min(map(abs, fault.size)) / 4, abs(largest) / 100) * np.sign(largest)
        errors = []
        for size in (sizes_tried := np.ones(1) if fault.kind in HELD else np.geomspace(largest, smallest, SIZES)):
            delays = []
            for _ in range(max(self.count // 4, 5 if fault in self.lessons.declared else 2)):
                first, signed = (
                    int(self.rng.integers(len(self.judges) - steps + 1)),
                    size * self.rng.choice([-1, 1] if fault.either_sign else [1]),
                )
                effect = self.lessons.effects.add(fault, signed, slice(first, first + steps), steps // 4, 0, self.rng)
                if len(effect.change) > effect.onset:
                    alarms, names, sizes = self._judge(self._generated(fault, effect), self.network, self.levels)
                    delays.append(self.dt * alarms[effect.onset :].argmax() if alarms[-1] else np.inf)
                    if names[-1] == fault.name and fault.kind not in HELD:
                        errors.append(abs(sizes[-1] * self.lessons.classes[fault.name] / effect.course[-1] - 1))
            if not delays or np.isfinite(delays).mean() < CAUGHT:
                break
            found = (
                {"delay_at_largest": np.median(delays)}
                | found
                | {"smallest": size, "all_caught": float(size == sizes_tried[-1]), "delay": np.median(delays)}
            )
        return found | ({"size_error": float(np.median(errors))} if errors else {})
