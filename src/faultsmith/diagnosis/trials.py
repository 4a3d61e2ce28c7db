"""Put a trained diagnoser to the test."""

import torch
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from torch import Tensor

from faultsmith.diagnosis import figures
from faultsmith.diagnosis.baselines import BoostedTrees, Score, threshold_alarms
from faultsmith.diagnosis.network import Diagnoser
from faultsmith.diagnosis.scores import (
    alarm_level,
    alarm_scores,
    cause_scores,
    class_scores,
    flagged,
    sensor_scores,
)
from faultsmith.diagnosis.sensors import is_suspect, sensor_noise, spoil
from faultsmith.plants.hazard import DISASTER, severity
from faultsmith.records.by_class import classes_of
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import add_noise, stream
from faultsmith.reporting.intervals import prefixed
from faultsmith.seeds import derive_seed

LAST_ROW = torch.tensor([-1])


class Trials:
    """Scores a diagnoser on runs with the notes of `solve_windows`. `seed` fixes their noise and their faults."""

    def __init__(self, diagnoser: Diagnoser, seed: int) -> None:
        self.diagnoser, self.process, self.seed = diagnoser, diagnoser.process, seed

    def scores(self, runs: Runs, readings: Tensor) -> dict[str, float]:
        """Score the verdicts at the last row of `readings` (run, time, seen channel) of `runs`."""
        verdict = self.diagnoser.judge(readings, runs.notes["first"], LAST_ROW)
        logits, mean, spread, sensors = (part[:, 0] for part in verdict)
        scores = class_scores(logits.softmax(1), classes_of(self.process, runs))
        marked = is_suspect(sensors) | self.diagnoser.outside_span(readings)[:, -1].any(1)
        scores["marked"] = float(marked.double().mean())
        if self.diagnoser.ordinal:
            scores |= cause_scores(self.process, mean[:, 1:], spread[:, 1:], runs.conditions)
        return scores

    def faulty_sensors(self, runs: Runs) -> dict[str, float]:
        """Score the verdicts on noisy runs that each have a faulty sensor."""
        span, std = self.diagnoser.span.cpu(), self.diagnoser.std.cpu()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(derive_seed(self.seed, "faulty sensors"))
            noise = sensor_noise(self.process.noise()[self.diagnoser.columns], std)
            readings, faults = spoil(self.sense(runs, "anywhere"), noise, span, std)
        verdict = self.diagnoser.judge(readings, runs.notes["first"], LAST_ROW)
        return sensor_scores(verdict, faults[:, -1], classes_of(self.process, runs))

    def sense(self, runs: Runs, purpose: str) -> Tensor:
        """Return what the diagnoser's sensors would show."""
        noisy = add_noise(runs.values, self.process.noise(), stream(self.seed, f"noise {purpose}"))
        return noisy[..., self.diagnoser.columns]

    def alarms(self, train: Runs, validation: Runs, test: Runs) -> tuple[dict[str, float], Figure]:
        """Compare the GRU's alarm with the baselines' on noisy runs. Levels are set on the validation runs."""
        process = self.process
        tuning, tuning_labels = self.sense(validation, "validation"), severity(process, validation.values)
        readings, labels = self.sense(test, "mixed"), severity(process, test.values)
        rng = stream(self.seed, "trees")
        trees = BoostedTrees(self.sense(train, "train"), severity(process, train.values), rng)
        alarms = threshold_alarms(self.diagnoser.names, process.rows)

        def earliness(score: Score) -> float:
            suspicion = score(tuning)
            return float(flagged(suspicion, alarm_level(suspicion, tuning_labels))[tuning_labels == DISASTER].sum())

        best = max(alarms, key=lambda name: earliness(alarms[name]))
        models = {"gru": lambda x: self.diagnoser.judge(x).logits.double().softmax(2), "trees": trees.probabilities}
        suspicions = {"threshold": (alarms[best](tuning), alarms[best](readings))}
        metrics: dict[str, float] = {}
        reliability, shares = {}, {}
        for name, model in models.items():
            probabilities = model(readings)
            suspicions[name] = model(tuning)[..., DISASTER], probabilities[..., DISASTER]
            metrics |= prefixed(f"alarm/{name}", class_scores(probabilities[:, -1], labels))
            happened = (labels == DISASTER).repeat_interleave(process.rows)
            reliability[name] = calibration_curve(happened, suspicions[name][1].flatten(), n_bins=10)[::-1]
        for name in (*models, "threshold"):
            flags = flagged(suspicions[name][1], alarm_level(suspicions[name][0], tuning_labels))
            metrics |= prefixed(f"alarm/{name}", alarm_scores(flags, labels, process.dt))
            shares[f"threshold: {best}" if name == "threshold" else name] = flags[labels == DISASTER].double().mean(0)
        return metrics, figures.warning_curves(process, shares, reliability)
