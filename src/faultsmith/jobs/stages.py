"""Run trainings as the stages of a longer job, each in a sub-folder that outlives an interruption."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faultsmith.config import Config
from faultsmith.evaluation.intervals import prefixed
from faultsmith.files import read_json, write_json
from faultsmith.jobs import checkpoints, train
from faultsmith.jobs.plant import CALIBRATION

SHARED = ("seed", "process", "data", "table", "trainer", "logger", "sampler")


@dataclass
class Stages:
    """The stages done so far, and their metrics by name."""

    settings: Config
    folder: Path
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)

    def train(self, name: str, model: Config, generator: str | None = None, **changes: Any) -> None:
        """Train one model unless it is finished. `generator` names an earlier stage; `changes` update the settings."""
        stage = {key: self.settings[key] for key in SHARED}
        stage["logger"] = stage["logger"] | {"group": stage["logger"].get("group") or self.folder.name}
        for key, change in changes.items():
            stage[key] = stage[key] | change if isinstance(change, dict) else change
        stage["calibration"] = str(self.folder / CALIBRATION)  # one serves all stages
        source = generator and str(self.folder / generator / checkpoints.LAST)
        train.run(stage | {"model": model, "generator": source, "checkpoint": None}, self.folder / name)
        self.metrics[name] = read_json(self.folder / name / "metrics.json")

    def figure(self, stage: str, name: str) -> bytes:
        """Return one of a stage's PNGs."""
        return (self.folder / stage / "figures" / f"{name}.png").read_bytes()

    def write_metrics(self) -> None:
        """Write all stages' metrics as one flat metrics.json."""
        flat = [prefixed(name, metrics) for name, metrics in self.metrics.items()]
        write_json(self.folder / "metrics.json", {key: value for part in flat for key, value in part.items()})
