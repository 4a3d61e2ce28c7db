"""The settings of conf/data/: where runs come from."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from faultsmith.settings.rules import Count, Positive, Seed, Table
from faultsmith.settings.schema import Settings


@dataclass(frozen=True, kw_only=True)
class Data(Settings):
    name: str
    path: Table = None

    @classmethod
    def ignores(cls, key: str) -> bool:
        """One experiment sizes every kind of data."""
        return Data.knows(key)


@dataclass(frozen=True, kw_only=True)
class PerClass(Settings):
    observed: Count
    added: Count
    validation: Count
    test: Count


@dataclass(frozen=True, kw_only=True)
class ReactorData(Data):
    collocation_runs: Count
    scored_runs: Count
    per_class: PerClass


@dataclass(frozen=True, kw_only=True)
class SimulatedData(ReactorData):
    tags: ClassVar = {"name": ("simulated",)}

    train_runs: Count
    validation_runs: Count
    test_runs: Count


@dataclass(frozen=True, kw_only=True)
class MeasuredData(ReactorData):
    held_out: Positive
    split_seed: Seed
    calibration: Literal["auto", "given", "fitted", "hybrid"]
    calibration_runs: Count | None
    calibration_steps: Count


@dataclass(frozen=True, kw_only=True)
class AgedData(MeasuredData):
    tags: ClassVar = {"name": ("aged",)}

    plant: str
    runs: Count


@dataclass(frozen=True, kw_only=True)
class TableData(MeasuredData):
    tags: ClassVar = {"name": ("table",)}

    faults: Table


@dataclass(frozen=True, kw_only=True)
class AbsorberData(Data):
    tags: ClassVar = {"name": ("absorber",)}

    runs: Count


@dataclass(frozen=True, kw_only=True)
class FlowsheetData(Data):
    tags: ClassVar = {"name": ("flowsheet",)}

    samples: Count
    folds: Count
    fold: Count
    split_seed: Seed
    few: Count | None
    unseen: list[str]
