"""What the one train path needs to know of a model. Its YAML file names a subclass as `job`."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Generic

import torch
from matplotlib.figure import Figure

from faultsmith.plugins import find_class
from faultsmith.seeds import derive_seed
from faultsmith.settings.training import Model, TrainCommand
from faultsmith.training.checkpoints import Checkpoint
from faultsmith.training.datamodule import SteppedData
from faultsmith.training.learner import Learner

Scores = tuple[dict[str, float], dict[str, Figure]]


class Job(ABC, Generic[Model]):
    """Building one makes its data and its module, with the scaling taken from the training data."""

    role: ClassVar[str]  # that of its module
    structure: ClassVar[str]  # the model's settings that give its weights their meaning
    builds_on: ClassVar[str | None] = None  # the setting by which it takes another model's checkpoint

    module: Learner
    data: SteppedData

    @abstractmethod
    def __init__(self, settings: TrainCommand[Model], folder: Path) -> None: ...

    @classmethod
    @abstractmethod
    def review(cls, settings: TrainCommand[Model]) -> tuple[TrainCommand[Model], list[Path]]:
        """Refuse what mistakes can be found quickly. Return the settings to use, and the user's files they read."""

    @classmethod
    @abstractmethod
    def differences(cls, settings: TrainCommand[Model], earlier: Checkpoint) -> list[str]:
        """Name what a checkpoint's process has that keeps these settings from resuming it."""

    @classmethod
    def share(cls, settings: TrainCommand[Model], folder: Path) -> None:
        """Do once, and leave on disk, the work that every rank would otherwise repeat."""

    @abstractmethod
    def score(self, checkpoint: Checkpoint, folder: Path) -> Scores:
        """Return the trained model's metrics and figures."""


def job_class(settings: TrainCommand) -> type[Job]:
    """Return the class that the model's settings name as `job`."""
    return find_class("job", settings.model.job)


def build_job(settings: TrainCommand, folder: Path) -> Job:
    """Build the job, with first weights that depend on the seed alone."""
    torch.manual_seed(derive_seed(settings.seed, "weights"))
    return job_class(settings)(settings, folder)
