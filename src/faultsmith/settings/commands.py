"""The settings of the commands that do not train, each as in conf/NAME.yaml."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from faultsmith.errors import InputError
from faultsmith.settings.data import Data
from faultsmith.settings.models import Method, Pluggable
from faultsmith.settings.process import ProcessSpec
from faultsmith.settings.rules import Amount, Count, Device, Names, Number, Positive, Rows, Rule, Seed, Table
from faultsmith.settings.schema import Settings


def _are_names(value: Any) -> bool:
    return value is None or all(isinstance(name, str) for name in (value if isinstance(value, list) else [value]))


@dataclass(frozen=True, kw_only=True)
class Command(Settings):
    seed: Seed
    device: Device

    @classmethod
    def ignores(cls, key: str) -> bool:
        """One experiment serves every command."""
        return Command.knows(key)


@dataclass(frozen=True, kw_only=True)
class SamplerSettings(Settings):
    method: Method | None
    steps: Count | None
    physics: bool | None
    tolerance: Positive


@dataclass(frozen=True, kw_only=True)
class Trusting(Command):
    """A command that may meet a checkpoint whose network is a class from outside faultsmith."""

    trust: Annotated[Any, Rule("a class such as package.Net, or a list of them", _are_names)]

    @property
    def trusted(self) -> list[str]:
        """The classes that may be imported: those under `trust`, and those that these settings themselves train."""
        named = [self.trust] if isinstance(self.trust, str) else self.trust or []
        models = [each for each in vars(self).values() if isinstance(each, Pluggable)]
        return [*named, *(model.own_network for model in models if model.own_network)]


@dataclass(frozen=True, kw_only=True)
class Tabulating(Command):
    """A command whose result is a table."""

    out: str | None


@dataclass(frozen=True, kw_only=True)
class Drawing(Tabulating):
    """A command that draws runs."""

    runs: Count | None
    region: str | None
    conditions: Names
    noise: bool | None
    plot: str | None


@dataclass(frozen=True, kw_only=True)
class Course(Settings):
    """A declared fault, and how it comes on."""

    fault: str | None
    size: Number | None
    onset: Number | None
    ramp: Amount | None

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("size", "onset", "ramp"):
            if getattr(self, key) is not None and self.fault is None:
                raise InputError(f"{key}= needs fault=NAME")


@dataclass(frozen=True, kw_only=True)
class SimulateCommand(Drawing, Course):
    process: ProcessSpec
    rows: Rows | None
    data: Data | None = None

    @property
    def short_runs(self) -> int:
        """How many runs to simulate, unless they are records of a running plant."""
        return self.runs or 130

    @classmethod
    def parse(cls, given: Any) -> Self:
        """An experiment's sizes are no data until `data=` names some."""
        unnamed = isinstance(given.get("data"), dict) and "name" not in given["data"]
        return super().parse(given | {"data": None} if unnamed else given)


@dataclass(frozen=True, kw_only=True)
class GenerateCommand(Drawing, Course, Trusting):
    checkpoint: str
    rows: Rows | None
    sampler: SamplerSettings
    table: Names
    severity: str | None
    draws_per_run: Count
    inputs: Table
    opening: Table
    opening_rows: Count


@dataclass(frozen=True, kw_only=True)
class Reading(Tabulating):
    """A command that puts a checkpoint to work on a table."""

    checkpoint: str
    file: Table
    table: Names


@dataclass(frozen=True, kw_only=True)
class DiagnoseCommand(Reading, Trusting):
    per_step: bool


@dataclass(frozen=True, kw_only=True)
class MonitorCommand(Reading):
    events: str | None
    page: str | None


@dataclass(frozen=True, kw_only=True)
class ReplayCommand(Reading, Course):
    opening_rows: Count
    conditions: Names


@dataclass(frozen=True, kw_only=True)
class PredictCommand(Reading, Trusting):
    conditions: Names
    flowsheet: str | None
    target: str | None


@dataclass(frozen=True, kw_only=True)
class OptimizeCommand(Tabulating, Trusting):
    checkpoint: str
    flowsheet: str | None
    maximize: str | None
    minimize: str | None
    constraints: str | None
    conditions: Names
    population: Count
    generations: Count
    checks: Count
    winners: Count


@dataclass(frozen=True, kw_only=True)
class CalibrateCommand(Command):
    process: ProcessSpec
    data: Data
    table: Names
