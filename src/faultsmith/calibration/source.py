"""Where a job's runs come from, which equations its models may use, and what they are judged against."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from faultsmith.calibration.calibrate import Calibration, calibrate
from faultsmith.calibration.ensemble import probe_spreads
from faultsmith.calibration.findings import describe, remarks, written_correction
from faultsmith.calibration.recordings import as_history, hidden_plant, read_splits
from faultsmith.calibration.report import free_runs
from faultsmith.errors import NumericalError
from faultsmith.files import write_json
from faultsmith.plants.loading import build_process, load_process
from faultsmith.plants.plant import Plant
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import simulate_region, stream
from faultsmith.reporting import figures
from faultsmith.settings.data import AgedData, MeasuredData, ReactorData, SimulatedData
from faultsmith.settings.training import TrainingSetup
from faultsmith.solving.solve import replay
from faultsmith.training.checkpoints import load_tensors, save_tensors
from faultsmith.training.folders import CALIBRATION, table_files

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Calibrated:
    """What training keeps of a calibration: the models, the chosen one's name, and each split's true states."""

    models: dict[str, Process]
    chosen: str
    states: dict[str, Runs]
    metrics: dict[str, float]
    remarks: list[str]

    def findings(self) -> list[str]:
        """Return what was found, as sentences and equations."""
        plant = Plant(self.models[self.chosen].spec)
        return [*describe(plant, self.metrics), *self.remarks, *written_correction(plant)]


@dataclass(frozen=True)
class Source:
    """`process` holds the equations that models may use: exact ones, or those calibrated on `readings`.

    `truth` judges the models. For a user's table it is unknown, and the calibrated equations stand in.
    """

    process: Process
    truth: Process
    data: ReactorData
    seed: int
    calibration: Calibrated | None = None
    readings: dict[str, Runs] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: TrainingSetup, folder: Path) -> "Source":
        """Build the plant that the settings describe, calibrating it unless `folder` holds the result."""
        data = settings.data.as_a(ReactorData)
        if isinstance(data, SimulatedData):
            process = _given(settings)
            return cls(process, process, data, settings.seed)
        path = Path(settings.calibration or folder / CALIBRATION)
        if not path.exists():
            _calibrate(settings, path)
        stored = load_tensors(path)
        states, readings = (
            {split: Runs(*parts) for split, parts in stored[key].items()} for key in ("states", "readings")
        )
        models = {name: build_process(spec) for name, spec in stored["models"].items()}
        calibration = Calibrated(models, stored["chosen"], states, stored["metrics"], stored.get("remarks", []))
        process = models[calibration.chosen]
        truth = hidden_plant(load_process(settings.process), data) if isinstance(data, AgedData) else process
        return cls(process, truth, data, settings.seed, calibration, readings)

    def runs(self, split: str) -> Runs:
        """Return the "train", "validation" or "test" runs, free of sensor noise."""
        if self.calibration:
            return self.calibration.states[split]
        data = self.data.as_a(SimulatedData)
        count = {"train": data.train_runs, "validation": data.validation_runs, "test": data.test_runs}[split]
        return simulate_region(self.truth, "observed", count, stream(self.seed, split))


def source_files(settings: TrainingSetup) -> list[Path]:
    """Return the user's files that define the plant."""
    equations = [Path(settings.process["file"])] if "file" in settings.process else []
    return equations + table_files(settings.data)


def bounding_box(runs: Runs) -> Tensor:
    """Return the one box (1, 2, condition) that holds the runs' conditions."""
    return torch.stack(list(runs.conditions.aminmax(dim=0)))[None]


def _given(settings: TrainingSetup) -> Process:
    """Return the process with the table settings, so that its checkpoints read the plant's files as this job would."""
    return load_process({"table": settings.table} | settings.process)


def _calibrate(settings: TrainingSetup, path: Path) -> None:
    given, data = _given(settings), settings.data.as_a(MeasuredData)
    readings, history = read_splits(given, settings)
    log.info("Calibrating on %d rows; %d more runs test the result", len(history), len(readings["test"]))
    result = calibrate(Plant(given.spec), history, data.calibration, data.calibration_steps, data.calibration_runs)
    models = {name: build_process(plant.spec) for name, plant in result.plants.items()}
    states = {split: _true_states(result, runs) for split, runs in readings.items()}
    metrics = result.metrics() | probe_spreads(result.plant, readings["train"].conditions.numpy())
    for name, model in models.items():
        errors = _free_run_errors(model, readings["test"], states["test"])
        metrics |= {f"test/{name}/rmse_{channel}": error for channel, error in errors.items() if error < torch.inf}
    kept = Calibrated(models, result.chosen, states, metrics, remarks(result))
    log.info("\n".join(kept.findings()))
    write_json(path.with_suffix(".json"), metrics)
    figures.save(free_runs(result), path.with_suffix(".png"))
    measured = torch.tensor([each.measured for each in given.channels])
    for split, runs in readings.items():  # a diagnoser takes no empty cell
        runs.values[:] = states[split].values.where(runs.values.isnan() & measured, runs.values)
    stored: dict[str, Any] = {"models": {name: model.spec for name, model in models.items()}}
    for key, splits in (("states", states), ("readings", readings)):
        stored[key] = {split: (runs.values.clone(), runs.conditions.clone()) for split, runs in splits.items()}
    save_tensors(path, stored | {"chosen": result.chosen, "metrics": metrics, "remarks": kept.remarks})


def _true_states(calibration: Calibration, readings: Runs) -> Runs:
    """Smooth windows by the fit that follows the readings best, whichever is chosen: it assumes the least."""
    fit, count = calibration.flexible.fork(), len(calibration.plant.states)
    history, order = as_history(calibration.plant, readings)
    fit.watch(history)
    if not (found := fit.follow(fit.estimate)):
        raise NumericalError("the calibrated equations cannot be solved along the held-out runs")
    values = readings.values.clone()
    values[order, :, :count] = torch.from_numpy(found.states[:, :count]).unflatten(0, (len(order), -1))
    return Runs(values, readings.conditions)


def _free_run_errors(model: Process, readings: Runs, states: Runs) -> dict[str, float]:
    """Return each measured state's median RMSE in solves from each run's first readings; inf if most fail."""
    start = model.fill_starts(readings.values)
    solved = replay(model, model.limited(start.where(~start.isnan(), states.values)), readings.conditions)
    squares = (solved.nan_to_num(torch.inf, torch.inf) - readings.values).square()
    medians = squares.nanmean(1).sqrt().nanmedian(0).values.tolist()
    return {each.name: error for each, error in zip(model.states, medians, strict=False) if each.measured}
