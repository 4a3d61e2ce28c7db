"""What the training jobs of generators and diagnosers share: both learn from a plant's runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from faultsmith.calibration.source import Source, source_files
from faultsmith.errors import InputError
from faultsmith.plants.loading import load_process
from faultsmith.records.runs import Runs
from faultsmith.reporting.intervals import prefixed
from faultsmith.settings.data import ReactorData
from faultsmith.settings.training import Model, TrainCommand
from faultsmith.training.checkpoints import Checkpoint
from faultsmith.training.datamodule import SteppedData
from faultsmith.training.job import Job


class PlantJob(Job[Model]):
    """A subclass builds its module and then calls `serve`."""

    network: ClassVar[Any]  # the class, which takes a process and the model's settings

    def __init__(self, settings: TrainCommand[Model], folder: Path) -> None:
        self.settings, self.spec, self.plant = settings, settings.model, Source.of(settings, folder)
        self.process = self.plant.process

    @classmethod
    def review(cls, settings: TrainCommand[Model]) -> tuple[TrainCommand[Model], list[Path]]:
        if "states" not in settings.process or not isinstance(settings.data, ReactorData):
            raise InputError(
                f"model={settings.model.name} learns from a reactor's runs, not from "
                f"process={settings.process['name']} with data={settings.data.name}"
            )
        cls.network(load_process(settings.process), settings.model)
        return settings, source_files(settings)

    @classmethod
    def differences(cls, settings: TrainCommand[Model], earlier: Checkpoint) -> list[str]:
        then, now = earlier.about["process"], settings.process
        found = [f"process.{key}={then[key]}" for key in ("name", "rows", "dt") if then[key] != now[key]]
        if "calibrated" in then and "calibrated" not in now and settings.data.name == "simulated":
            found.append("equations calibrated on a plant's data")
        return found

    @classmethod
    def share(cls, settings: TrainCommand[Model], folder: Path) -> None:
        Source.of(settings, folder)  # calibrates

    def serve(self, runs: Callable[[str], Runs], coverage: Callable[[Runs], Tensor], batch_size: int) -> None:
        """Take the runs of each split, and the boxes (box, 2, condition) that training on them covers."""
        self.train = runs("train")
        self.data = SteppedData.of_runs(self.train, runs("validation"), batch_size, self.settings.seed)
        self.module.about["coverage"] = coverage(self.train)

    def calibration_metrics(self) -> dict[str, float]:
        """Return what the plant's calibration found, if it had one."""
        return prefixed("calibration", self.plant.calibration.metrics) if self.plant.calibration else {}
