"""The settings of a training."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

from faultsmith.settings.commands import SamplerSettings, Trusting
from faultsmith.settings.data import Data
from faultsmith.settings.models import BoostingSettings, ModelSettings
from faultsmith.settings.process import ProcessSpec
from faultsmith.settings.rules import Amount, Count, Names, Positive, Steps
from faultsmith.settings.schema import Settings

Model = TypeVar("Model", bound=ModelSettings)


@dataclass(frozen=True, kw_only=True)
class TrainerSettings(Settings):
    accelerator: str
    devices: Any  # which of its forms can be met depends on the machine: see training/devices.py
    precision: Any
    max_steps: Steps | None
    val_check_interval: Count
    log_every_n_steps: Count
    gradient_clip_val: Amount | None
    extra: Names = field(default_factory=dict)  # each +trainer.KEY


@dataclass(frozen=True, kw_only=True)
class LoggerSettings(Settings):
    name: Literal["csv", "tensorboard", "wandb"]
    group: str | None = None

    def grouped(self, name: str) -> Self:
        """Return these settings with `name` as the group, unless the user gave one."""
        return replace(self, group=self.group or name)


@dataclass(frozen=True, kw_only=True)
class WandbSettings(LoggerSettings):
    tags: ClassVar = {"name": ("wandb",)}

    project: str | None
    entity: str | None
    mode: Literal["auto", "online", "offline"]
    timeout: Positive


@dataclass(frozen=True, kw_only=True)
class TrainingSetup(Trusting):
    """What every command that trains has, and a study hands to each of its stages."""

    process: ProcessSpec
    data: Data
    table: Names
    trainer: TrainerSettings
    logger: LoggerSettings
    callbacks: Names
    sampler: SamplerSettings
    cache: str
    optimized_metric: str | None
    calibration: str | None = None  # the file that a study's stages share


@dataclass(frozen=True, kw_only=True)
class TrainCommand(TrainingSetup, Generic[Model]):
    model: Model
    generator: str | None
    pretrained: str | None
    checkpoint: str | None

    @property
    def other_models(self) -> dict[str, str]:
        """The checkpoints that this training builds on, by the setting that names each."""
        named = {"generator": self.generator, "pretrained": self.pretrained}
        return {key: path for key, path in named.items() if path}


@dataclass(frozen=True, kw_only=True)
class BoostingStage(TrainingSetup):
    model: BoostingSettings
