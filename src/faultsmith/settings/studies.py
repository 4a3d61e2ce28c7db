"""The settings of conf/plan/, and of the ablation: several models, each under its own name."""

from dataclasses import dataclass, field

from faultsmith.settings.models import (
    AbsorberSettings,
    BoostingSettings,
    CddpmSettings,
    DiagnoserSettings,
    MonitorSettings,
    PgCddpmSettings,
    Splits,
    SurrogateSettings,
)
from faultsmith.settings.rules import Count, Names, Positive, Rows
from faultsmith.settings.schema import Settings
from faultsmith.settings.training import TrainingSetup


@dataclass(frozen=True, kw_only=True)
class Study(TrainingSetup):
    published: Names = field(default_factory=dict)
    workers: Count = 1


@dataclass(frozen=True, kw_only=True)
class ReactorModels(Study):
    cddpm: CddpmSettings
    pgcddpm: PgCddpmSettings
    gru: DiagnoserSettings
    baseline_steps: Count
    sensors_steps: Count


@dataclass(frozen=True, kw_only=True)
class ReactorStudy(ReactorModels):
    case_steps: Count


@dataclass(frozen=True, kw_only=True)
class AblateCommand(ReactorModels):
    seeds: Count


@dataclass(frozen=True, kw_only=True)
class AbsorberStudy(Study):
    models: dict[str, AbsorberSettings]
    ensemble: Splits
    bagged: list[str]


@dataclass(frozen=True, kw_only=True)
class FineTuning(Settings):
    few: Count
    steps: Count
    rate: Positive


@dataclass(frozen=True, kw_only=True)
class Effort(Settings):
    """Factors on a model's own settings."""

    steps: Positive
    batch_size: Positive


@dataclass(frozen=True, kw_only=True)
class FlowsheetStudy(Study):
    models: dict[str, SurrogateSettings]
    boosting: BoostingSettings
    equal_time: dict[str, Effort]
    single: list[str] | None
    single_steps: Positive
    unseen: list[str] | None
    zero_shot_steps: Positive
    fine_tune: FineTuning
    test_folds: Count
    ablations: bool


@dataclass(frozen=True, kw_only=True)
class Records(Settings):
    healthy_rows: Count
    rows: Rows
    runs: Count


@dataclass(frozen=True, kw_only=True)
class MonitorStudy(Study):
    monitor: MonitorSettings
    records: Records
    hidden: Names
