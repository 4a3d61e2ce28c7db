"""The training job of a generator of records, and what it shares with a monitor's: both learn from a healthy record."""

import logging
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment

from faultsmith.calibration.likelihood import Fitted, fit_equations
from faultsmith.errors import InputError
from faultsmith.operation import report
from faultsmith.operation.autoregression import filled
from faultsmith.operation.faulting import fit_faulting
from faultsmith.operation.generator import open_generator, store
from faultsmith.operation.module import OperationModule, serve_rows
from faultsmith.operation.steadying import fit_steady
from faultsmith.plants.plant import Plant, load_plant
from faultsmith.records.history import History
from faultsmith.records.tags import Tags
from faultsmith.reporting.report import write_report
from faultsmith.seeds import derive_seed
from faultsmith.settings.data import TableData
from faultsmith.settings.models import OperationSettings
from faultsmith.settings.training import Model, TrainCommand
from faultsmith.training import checkpoints
from faultsmith.training.folders import table_files
from faultsmith.training.job import Job, Scores
from faultsmith.training.trainers import quiet_lightning, true_endings

log = logging.getLogger(__name__)
_reviewed: dict[str, tuple[Plant | None, History]] = {}  # the tables that a review read, until its job takes them


class HistoryJob(Job[Model]):
    """Learns from a plant's healthy record, with or without its equations."""

    @classmethod
    def review(cls, settings: TrainCommand[Model]) -> tuple[TrainCommand[Model], list[Path]]:
        if not isinstance(data := settings.data, TableData):
            raise InputError(
                f"model={settings.model.name} learns from a healthy record: give data=table data.path=FILE"
            )
        files = table_files(data) + table_files(data, "faults")
        _reviewed.clear()
        _reviewed[_key(settings)] = cls.read(settings)
        return settings, files + [Path(settings.process[key]) for key in ("file",) if key in settings.process]

    @classmethod
    def differences(cls, settings: TrainCommand[Model], earlier: checkpoints.Checkpoint) -> list[str]:
        then, now = earlier.about["process"]["name"], settings.process["name"]
        return [f"process={then}"] * (then != now)

    @staticmethod
    def read(settings: TrainCommand[Model]) -> tuple[Plant | None, History]:
        """Return the plant, if there are equations, and its records."""
        if _key(settings) in _reviewed:
            return _reviewed.pop(_key(settings))
        data, table = settings.data.as_a(TableData), settings.table
        described = settings.process["name"] != "none" or "states" in settings.process
        plant = load_plant(settings.process) if described else None
        tags = Tags.of_plant(plant, table) if plant else Tags.of_table(data.path, table)
        return plant, History.read(tags, data.path, data.faults)


def _key(settings: TrainCommand) -> str:
    return repr((settings.process, settings.data, settings.table))


class Prepared:
    """A generator whose autoregression and equations are fitted, and whose network is ready to train."""

    def __init__(self, history: History, fitted: Fitted | None, spec: OperationSettings, seed: int) -> None:
        self.linear, rows = fit_steady(history, fitted.plant if fitted else None)
        self.faulting = fit_faulting(fitted, self.linear, filled(history)[0], history.healthy.spans) if fitted else None
        self.module = OperationModule(rows.modes.shape[1], self.linear.habits.resting, spec, seed)
        self.data = serve_rows(self.module, rows)
        self.stored = store(history, self.linear, self.faulting)


@quiet_lightning()
def train_beside(history: History, fitted: Fitted | None, spec: OperationSettings, seed: int) -> Prepared:
    """Train a generator for another model's use. It runs on the CPU, so that every rank gets the same weights."""
    off: dict[str, Any] = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    with torch.random.fork_rng([]), true_endings():
        torch.default_generator.manual_seed(derive_seed(seed, "weights"))
        prepared = Prepared(history, fitted, spec, seed)
        trainer = Trainer(
            accelerator="cpu",
            devices=1,
            plugins=LightningEnvironment(),
            max_steps=spec.steps,
            gradient_clip_val=1.0,
            check_val_every_n_epoch=None,
            val_check_interval=spec.steps,
            num_sanity_val_steps=0,
            **off,
        )
        trainer.fit(prepared.module, datamodule=prepared.data)
    return prepared


class OperationJob(HistoryJob[OperationSettings]):
    """Learns how the plant is operated and disturbed."""

    role, structure = checkpoints.OPERATION, "width"

    def __init__(self, settings: TrainCommand[OperationSettings], folder: Path) -> None:
        self.seed, (plant, self.history) = settings.seed, self.read(settings)
        fitted = fit_equations(plant, self.history.healthy) if plant else None
        prepared = Prepared(self.history, fitted, settings.model, settings.seed)
        self.module, self.data = prepared.module, prepared.data
        process = fitted.plant.spec if fitted else settings.process
        self.module.about = {"process": process, "coverage": None, "operation": prepared.stored}

    def score(self, checkpoint: checkpoints.Checkpoint, folder: Path) -> Scores:
        """Compare a generated record with the plant's, and write report.html."""
        comparison = report.Comparison(open_generator(checkpoint), self.history, self.seed)
        write_report(folder / "report.html", "Do the generated records look like the plant's?", comparison.sections())
        log.info("Wrote %s", folder / "report.html")
        return comparison.metrics(), {"records": comparison.figure}
