"""The training job of a monitor."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch

from faultsmith.errors import InputError
from faultsmith.monitoring import report
from faultsmith.monitoring.knowledge import store_fields
from faultsmith.monitoring.lessons import Lessons
from faultsmith.monitoring.module import MonitorData, MonitorModule
from faultsmith.monitoring.naming import Network
from faultsmith.monitoring.trials import MONITOR, Findings, Trials
from faultsmith.plants.plant import Plant, load_plant
from faultsmith.records.history import History
from faultsmith.records.tags import Tags
from faultsmith.reporting.intervals import prefixed
from faultsmith.reporting.report import write_report
from faultsmith.settings.data import TableData
from faultsmith.settings.models import MonitorSettings
from faultsmith.settings.training import TrainCommand
from faultsmith.training import checkpoints
from faultsmith.training.datamodule import Batch
from faultsmith.training.folders import table_files
from faultsmith.training.job import Job, Scores

log = logging.getLogger(__name__)
VALIDATION_SHARE = 0.05  # of the number of training examples, drawn apart from them


class MonitorJob(Job[MonitorSettings]):
    """Learns what is usual, generates faults on the healthy record, and trains the networks that name them."""

    role, structure = checkpoints.MONITOR, "width layers sensor_faults"
    module: MonitorModule

    @classmethod
    def review(cls, settings: TrainCommand[MonitorSettings]) -> tuple[TrainCommand[MonitorSettings], list[Path]]:
        if not isinstance(data := settings.data, TableData):
            raise InputError("model=monitor learns from a healthy record: give data=table data.path=FILE")
        files = table_files(data) + table_files(data, "faults")
        _read(settings)
        return settings, files + [Path(settings.process[key]) for key in ("file",) if key in settings.process]

    @classmethod
    def differences(cls, settings: TrainCommand[MonitorSettings], earlier: checkpoints.Checkpoint) -> list[str]:
        then, now = earlier.about["process"]["name"], settings.process["name"]
        return [f"process={then}"] * (then != now)

    def __init__(self, settings: TrainCommand[MonitorSettings], folder: Path) -> None:
        self.settings, spec, seed = settings, settings.model, settings.seed
        logging.getLogger("faultsmith.records.tags").addFilter(quiet := lambda _: False)  # the review said it all
        try:
            plant, history = _read(settings)
        finally:
            logging.getLogger("faultsmith.records.tags").removeFilter(quiet)
        self.lessons = lessons = Lessons(history, plant, spec, seed)
        features, classes, sizes = map(torch.from_numpy, lessons.examples("train", spec.examples))
        self.module = MonitorModule(features.shape[2], len(lessons.classes), spec, seed)
        self.module.network.bounds.copy_(torch.stack([features.amin((0, 1)), features.amax((0, 1))]))
        self.untrained = Network({name: array.copy() for name, array in self.module.arrays().items()})

        def draw(size: int, rng: torch.Generator) -> Batch:
            chosen = torch.randint(features.shape[1], (size,), generator=rng)
            return features[:, chosen].float(), classes[:, chosen], sizes[:, chosen]

        first, *rest = map(torch.from_numpy, lessons.examples("validation", int(VALIDATION_SHARE * spec.examples) + 1))
        self.data = MonitorData(draw, (first.float(), *rest), spec.batch_size, seed, self._describe)
        fitted = lessons.healthy.usual.plant
        self.known = {"process": fitted.spec if fitted else settings.process, "coverage": None}
        self.known["monitor"] = lessons.knowledge.store(torch.tensor)

    def _describe(self, weights: dict[str, np.ndarray]) -> dict[str, Any]:
        return self.known | {"levels": store_fields(self.lessons.levels(Network(weights)), torch.tensor)}

    def score(self, checkpoint: checkpoints.Checkpoint, folder: Path) -> Scores:
        """Try the monitor on held-out data, and write report.html."""
        network = Network({name: weight.numpy() for name, weight in checkpoint.weights.items()})
        findings = Trials(self.lessons, network, self.untrained, self.settings.model.generated_steps // 3).carry_out()
        write_report(folder / "report.html", "Can this monitor be trusted?", report.sections(self.lessons, findings))
        log.info("Wrote %s", folder / "report.html")
        return _metrics(findings), {}


def _read(settings: TrainCommand[MonitorSettings]) -> tuple[Plant | None, History]:
    data, table = settings.data.as_a(TableData), settings.table
    plant = (
        None
        if settings.process["name"] == "none" and "states" not in settings.process
        else load_plant(settings.process)
    )
    tags = Tags.of_plant(plant, table) if plant else Tags.of_table(data.path, table)
    return plant, History.read(tags, data.path, data.faults)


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
