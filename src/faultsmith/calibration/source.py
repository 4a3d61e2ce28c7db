"""Where a job's runs come from, which equations its models may use, and what they are judged against."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from faultsmith.calibration.calibrate import Calibration, calibrate
from faultsmith.calibration.findings import describe, free_runs
from faultsmith.calibration.recordings import hidden_plant, read_splits
from faultsmith.config import Config
from faultsmith.files import write_json
from faultsmith.plants.loading import build_process, load_process
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import simulate_region, stream
from faultsmith.reporting import figures
from faultsmith.training.checkpoints import load_tensors, save_tensors
from faultsmith.training.folders import CALIBRATION, table_files

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """`process` holds the equations that models may use: exact ones, or those calibrated on `readings`.

    `truth` judges the models. For a user's table it is unknown, and the calibrated equations stand in.
    """

    process: Process
    truth: Process
    data: Config
    seed: int
    calibration: Calibration | None = None
    readings: dict[str, Runs] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Config, folder: Path) -> "Source":
        """Build the plant that the settings describe, calibrating it unless `folder` holds the result."""
        data = settings["data"]
        if data["name"] == "simulated":
            process = _given(settings)
            return cls(process, process, data, settings["seed"])
        path = Path(settings.get("calibration") or folder / CALIBRATION)
        if not path.exists():
            _calibrate(settings, path)
        stored = load_tensors(path)
        states, readings = (
            {split: Runs(*parts) for split, parts in stored[key].items()} for key in ("states", "readings")
        )
        models = {name: build_process(spec) for name, spec in stored["models"].items()}
        calibration = Calibration(models, stored["chosen"], states, stored["metrics"])
        process = models[calibration.chosen]
        truth = hidden_plant(load_process(settings["process"]), data) if "plant" in data else process
        return cls(process, truth, data, settings["seed"], calibration, readings)

    def runs(self, split: str) -> Runs:
        """Return the "train", "validation" or "test" runs, free of sensor noise."""
        if self.calibration:
            return self.calibration.states[split]
        return simulate_region(self.truth, "observed", self.data[f"{split}_runs"], stream(self.seed, split))


def source_files(settings: Config) -> list[Path]:
    """Return the user's files that define the plant."""
    equations = [Path(settings["process"]["file"])] if "file" in settings["process"] else []
    return equations + table_files(settings["data"])


def bounding_box(runs: Runs) -> Tensor:
    """Return the one box (1, 2, condition) that holds the runs' conditions."""
    return torch.stack(list(runs.conditions.aminmax(dim=0)))[None]


def _given(settings: Config) -> Process:
    """Return the process with the table settings, so that its checkpoints read the plant's files as this job would."""
    return load_process({"table": settings["table"]} | settings["process"])


def _calibrate(settings: Config, path: Path) -> None:
    given, data = _given(settings), settings["data"]
    readings = read_splits(given, settings)
    log.info("Calibrating on %d runs; %d more choose the model and %d test it", *map(len, readings.values()))
    result = calibrate(given, readings, data["calibration_runs"], data["calibration_steps"])
    log.info("\n".join(describe(given, result.metrics)))
    write_json(path.with_suffix(".json"), result.metrics)
    figures.save(free_runs(result, readings["test"]), path.with_suffix(".png"))
    stored: Config = {"models": {name: model.spec for name, model in result.models.items()}}
    for key, splits in (("states", result.states), ("readings", readings)):
        stored[key] = {split: (runs.values.clone(), runs.conditions.clone()) for split, runs in splits.items()}
    save_tensors(path, stored | {"chosen": result.chosen, "metrics": result.metrics})
