"""The commands as functions, for notebooks. `overrides` are those of the command line."""

from __future__ import annotations

import importlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faultsmith import config
from faultsmith.commands.running import running
from faultsmith.errors import InputError
from faultsmith.files import read_json
from faultsmith.ledger import absolute
from faultsmith.settings.commands import CalibrateCommand, Command, Tabulating

if TYPE_CHECKING:
    from pandas import DataFrame

Location = str | PathLike[str]
Classes = str | Sequence[str]  # such as package.Net
Conditions = Mapping[str, float | Sequence[float]]


@dataclass(frozen=True)
class Outcome:
    """A finished job's folder and the contents of its metrics.json."""

    folder: Path
    metrics: dict[str, float]

    @property
    def checkpoint(self) -> Path:
        """The weights that a training job left."""
        return self.folder / "checkpoints" / "last.ckpt"

    @property
    def report(self) -> Path:
        """The page that a study or an ablation left."""
        return self.folder / "report.html"


class Calibrated(Outcome):
    """A finished calibration. It stands for its folder wherever a path is asked for."""

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def checkpoint(self) -> Path:
        """The calibrated process."""
        return self.folder

    @property
    def constants(self) -> DataFrame:
        """A row for each uncertain constant: given, fitted, and the ends of its 90 % interval."""
        return importlib.import_module("pandas").read_csv(
            self.folder / "constants.csv", index_col=0, keep_default_na=False
        )


def calibrate(
    process: Location, data: Location | DataFrame, folder: Location | None = None, *, overrides: Sequence[str] = ()
) -> Calibrated:
    """Fit a process, by its name or its file, to a plant's record."""
    given = [f"process={fspath(process)}", "data.path=given", *overrides]
    settings = config.load("calibrate", given).as_a(CalibrateCommand)
    tables = importlib.import_module("faultsmith.records.tables")
    path = fspath(data) if isinstance(data, str | PathLike) else tables.NamedFrame("data", data)
    outcome = _run("calibrate", folder, replace(settings, data=replace(settings.data, path=path)))
    return Calibrated(outcome.folder, outcome.metrics)


def replay(
    checkpoint: Location,
    file: Location | DataFrame,
    conditions: Mapping[str, float] | None = None,
    *,
    fault: str | None = None,
    size: float | None = None,
    onset: float | None = None,
    ramp: float | None = None,
    opening_rows: int | None = None,
    overrides: Sequence[str] = (),
) -> DataFrame:
    """Return one free run of a record by a calibrated process, a row for each of its rows, with a 90 % band."""
    change = {"conditions": conditions, "fault": fault, "size": size, "onset": onset, "ramp": ramp}
    return _table("replay", overrides, checkpoint=checkpoint, file=file, opening_rows=opening_rows, **change)


def simulate(
    runs: int | None = None,
    conditions: Conditions | None = None,
    *,
    rows: int | None = None,
    fault: str | None = None,
    size: float | None = None,
    onset: float | None = None,
    ramp: float | None = None,
    seed: int | None = None,
    overrides: Sequence[str] = (),
) -> DataFrame:
    """Solve the equations and return a row for each time step. A condition is a number or a range."""
    course = {"rows": rows, "fault": fault, "size": size, "onset": onset, "ramp": ramp}
    return _table("simulate", overrides, runs=runs, conditions=conditions, seed=seed, **course)


def generate(
    checkpoint: Location,
    runs: int | None = None,
    conditions: Conditions | None = None,
    *,
    severity: str | None = None,
    inputs: Location | DataFrame | None = None,
    opening: Location | DataFrame | None = None,
    opening_rows: int | None = None,
    rows: int | None = None,
    fault: str | None = None,
    size: float | None = None,
    onset: float | None = None,
    ramp: float | None = None,
    seed: int | None = None,
    trust: Classes | None = None,
    overrides: Sequence[str] = (),
) -> DataFrame:
    """Generate runs, or records of a running plant, from a checkpoint and return a row for each time step."""
    given = {"inputs": inputs, "opening": opening, "opening_rows": opening_rows}
    order = {"runs": runs, "conditions": conditions, "severity": severity}
    course = {"rows": rows, "fault": fault, "size": size, "onset": onset, "ramp": ramp}
    return _table("generate", overrides, checkpoint=checkpoint, seed=seed, trust=trust, **order, **given, **course)


def diagnose(
    checkpoint: Location,
    file: Location | DataFrame,
    *,
    per_step: bool | None = None,
    trust: Classes | None = None,
    overrides: Sequence[str] = (),
) -> DataFrame:
    """Return a verdict for each run of a table, or for each of its time steps."""
    return _table("diagnose", overrides, checkpoint=checkpoint, file=file, per_step=per_step, trust=trust)


def monitor(
    checkpoint: Location, file: Location | DataFrame, *, folder: Location | None = None, overrides: Sequence[str] = ()
) -> DataFrame:
    """Return a verdict for each row of a record. Its events, timeline and scores go into `folder`."""
    return _table("monitor", overrides, *[Path(folder)] if folder else [], checkpoint=checkpoint, file=file)


def events(verdicts: DataFrame) -> DataFrame:
    """Return a row for each unbroken alarm among a monitor's verdicts."""
    return importlib.import_module("faultsmith.monitoring.events").events(verdicts).reset_index(drop=True)


def predict(
    checkpoint: Location,
    conditions: Mapping[str, float] | None = None,
    *,
    file: Location | DataFrame | None = None,
    flowsheet: Location | None = None,
    target: str | None = None,
    folder: Location | None = None,
    trust: Classes | None = None,
    overrides: Sequence[str] = (),
) -> DataFrame:
    """Return an absorber's outlets, or a flowsheet's streams. A flowsheet's drawing and report go into `folder`."""
    cases = {"conditions": conditions, "file": file, "flowsheet": flowsheet, "target": target, "trust": trust}
    return _table("predict", overrides, *[absolute(fspath(folder))] if folder else [], checkpoint=checkpoint, **cases)


def optimize(
    checkpoint: Location,
    *,
    maximize: str | None = None,
    minimize: str | None = None,
    constraints: str | None = None,
    conditions: Conditions | None = None,
    flowsheet: Location | None = None,
    seed: int | None = None,
    trust: Classes | None = None,
    overrides: Sequence[str] = (),
) -> DataFrame:
    """Return the best set-points of a flowsheet that the simulator confirms."""
    goal = {"maximize": maximize, "minimize": minimize, "constraints": constraints, "conditions": conditions}
    return _table("optimize", overrides, checkpoint=checkpoint, flowsheet=flowsheet, seed=seed, trust=trust, **goal)


def train(
    model: str = "pgcddpm",
    folder: Location | None = None,
    *,
    generator: Location | None = None,
    pretrained: Location | None = None,
    trust: Classes | None = None,
    overrides: Sequence[str] = (),
) -> Outcome:
    """Train a model. `generator` supplies a GRU's missing runs, and `pretrained` a surrogate to fine-tune."""
    return _job(
        "train", folder, [f"model={model}", *overrides], generator=generator, pretrained=pretrained, trust=trust
    )


def study(folder: Location | None = None, *, overrides: Sequence[str] = ()) -> Outcome:
    """Run the whole study, carrying on from what `folder` already holds."""
    return _job("study", folder, overrides)


def ablate(folder: Location | None = None, *, overrides: Sequence[str] = ()) -> Outcome:
    """Run the ablation, carrying on from what `folder` already holds."""
    return _job("ablate", folder, overrides)


def _settings(command: str, overrides: Sequence[str], arguments: Mapping[str, Any]) -> Command:
    given = {key: _plain(value) for key, value in arguments.items() if value is not None}
    settings = config.load(command, [*(f"{key}=given" for key in given if key in ("checkpoint", "file")), *overrides])
    if isinstance(given.get("conditions"), dict):
        given["conditions"] = settings.plain()["conditions"] | given["conditions"]
    return replace(settings, **given)


def _plain(value: Any) -> Any:
    """Turn paths and NumPy's numbers and arrays into what a YAML file would hold."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return fspath(value) if isinstance(value, PathLike) else value.tolist() if hasattr(value, "tolist") else value


def _table(command: str, overrides: Sequence[str], *folder: Path, **arguments: Any) -> DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        for key, value in arguments.items():
            if hasattr(value, "columns"):
                arguments[key] = importlib.import_module("faultsmith.records.tables").NamedFrame(key, value)
        settings = _settings(command, overrides, arguments).as_a(Tabulating)
        if settings.out:
            raise InputError("out= is for the command line; save the DataFrame that this returns")
        job = importlib.import_module(f"faultsmith.commands.{command}")
        with running(settings, folder[0] if folder else Path(scratch)):
            return importlib.import_module("pandas").concat(job.frames(settings, *folder), ignore_index=True)


def _job(command: str, folder: Location | None, overrides: Sequence[str], **arguments: Any) -> Outcome:
    return _run(command, folder, _settings(command, overrides, arguments))


def _run(command: str, folder: Location | None, settings: Command) -> Outcome:
    place = absolute(fspath(folder or f"outputs/{command}/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"))
    job = importlib.import_module(f"faultsmith.commands.{command}")
    with running(settings, place):
        job.run(settings, place)
    return Outcome(place, read_json(place / "metrics.json"))
