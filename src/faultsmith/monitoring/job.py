"""The training job of a monitor."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from faultsmith.calibration.likelihood import Fitted
from faultsmith.monitoring import report
from faultsmith.monitoring.knowledge import store_fields
from faultsmith.monitoring.lessons import Lessons
from faultsmith.monitoring.module import MonitorData, MonitorModule
from faultsmith.monitoring.naming import Network
from faultsmith.monitoring.sources import choose_source
from faultsmith.monitoring.trials import MONITOR, Findings, Trials
from faultsmith.operation.job import HistoryJob, train_beside
from faultsmith.operation.rivals import Source, autoregression, bootstrap
from faultsmith.operation.writer import Writer
from faultsmith.records.history import History
from faultsmith.reporting.intervals import prefixed
from faultsmith.reporting.report import write_report
from faultsmith.settings.models import MonitorSettings
from faultsmith.settings.training import TrainCommand
from faultsmith.training import checkpoints
from faultsmith.training.datamodule import Batch
from faultsmith.training.job import Scores

log = logging.getLogger(__name__)
VALIDATION_SHARE = 0.05  # of the number of training examples, drawn apart from them


class MonitorJob(HistoryJob[MonitorSettings]):
    """Learns what is usual, generates faults on the healthy record, and trains the networks that name them."""

    role, structure = checkpoints.MONITOR, "width layers sensor_faults"
    module: MonitorModule

    def __init__(self, settings: TrainCommand[MonitorSettings], folder: Path) -> None:
        self.settings, spec, seed = settings, settings.model, settings.seed
        plant, history = self.read(settings)
        self.lessons = lessons = Lessons(history, plant, spec, seed)
        usual = lessons.healthy.usual
        self.known = {"process": usual.plant.spec if usual.plant else settings.process, "coverage": None}
        self.known["monitor"] = lessons.knowledge.store(torch.tensor)
        with torch.random.fork_rng([]):  # so that the networks' first weights do not depend on what is tried
            self.choice = choose_source(lessons, self._sources(history))
        features, classes, sizes = map(
            torch.from_numpy, lessons.examples("train", spec.examples, self.choice.residuals)
        )
        self.module = MonitorModule(features.shape[2], len(lessons.classes), spec, seed)
        self.module.network.bounds.copy_(torch.stack([features.amin((0, 1)), features.amax((0, 1))]))
        self.untrained = Network({name: array.copy() for name, array in self.module.arrays().items()})

        def draw(size: int, rng: torch.Generator) -> Batch:
            chosen = torch.randint(features.shape[1], (size,), generator=rng)
            return features[:, chosen].float(), classes[:, chosen], sizes[:, chosen]

        first, *rest = map(torch.from_numpy, lessons.examples("validation", int(VALIDATION_SHARE * spec.examples) + 1))
        self.data = MonitorData(draw, (first.float(), *rest), spec.batch_size, seed, self._describe)

    def _sources(self, history: History) -> dict[str, Source]:
        """Train the generator that the checkpoint holds, and return it with its rivals."""
        spec, usual = self.settings.model, self.lessons.healthy.usual
        rivals = {
            "bootstrap": partial(bootstrap, history),
            "autoregression": partial(autoregression, history, usual.plant),
        }
        sources = {name: fit() for name, fit in rivals.items() if spec.source in ("auto", name)}
        if spec.operation:
            steps = min(spec.operation.steps, self.settings.trainer.max_steps or spec.steps)
            fitted = Fitted(usual.plant, usual.noise) if usual.plant and usual.noise else None
            trained = train_beside(history, fitted, replace(spec.operation, steps=steps), self.settings.seed)
            self.known["operation"] = trained.stored | {"weights": dict(trained.module.network.state_dict())}
            sources["diffusion"] = Writer(trained.linear, trained.module.network)
        return sources

    def _describe(self, weights: dict[str, np.ndarray]) -> dict[str, Any]:
        return self.known | {"levels": store_fields(self.lessons.levels(Network(weights)), torch.tensor)}

    def score(self, checkpoint: checkpoints.Checkpoint, folder: Path) -> Scores:
        """Try the monitor on held-out data, and write report.html."""
        network = Network({name: weight.numpy() for name, weight in checkpoint.weights.items()})
        findings = Trials(self.lessons, network, self.untrained, self.settings.model.generated_steps // 3).carry_out()
        write_report(
            folder / "report.html", "Can this monitor be trusted?", report.sections(self.lessons, findings, self.choice)
        )
        log.info("Wrote %s", folder / "report.html")
        trials = {
            f"source/{name}/{key}": value
            for name, trial in self.choice.trials.items()
            for key, value in trial._asdict().items()
        }
        return _metrics(findings) | trials, {}


def _metrics(findings: Findings) -> dict[str, float]:
    metrics = {}
    for method, found in findings.false_alarms.items():
        prefix = "" if method == MONITOR else f"{method.lower().removeprefix('the ').replace(' ', '_')}/"
        metrics[f"{prefix}healthy/false_alarms"] = found["share"]
        for source, scores in findings.scores.items():
            kept = {key: value for key, value in scores[method].items() if method == MONITOR or "/" not in key}
            metrics |= prefixed(prefix + source, kept)
    for name, found in findings.reach.iterrows():
        metrics |= prefixed(f"reach/{name}", {key: float(value) for key, value in found.items() if np.isfinite(value)})
    return metrics
