"""Run trainings as the stages of a longer job, each in a sub-folder that outlives an interruption."""

import importlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from faultsmith.config import Config
from faultsmith.files import read_json, write_json
from faultsmith.reporting.intervals import prefixed
from faultsmith.training import checkpoints, workers
from faultsmith.training.folders import CALIBRATION

SHARED = ("seed", "process", "data", "table", "trainer", "logger", "callbacks", "sampler", "cache")


class Stage(NamedTuple):
    """A call of `run` in the module `job`, which leaves a metrics.json in `folder`."""

    job: str
    settings: Config
    folder: str


@dataclass
class Stages:
    """The stages done so far, and their metrics by name."""

    settings: Config
    folder: Path
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)

    def plan(self, name: str, model: Config, job: str = "training.fit", **changes: Any) -> Stage:
        """Describe a stage. `changes` update the settings; `generator` and `pretrained` name earlier stages."""
        stage: Config = {key: self.settings[key] for key in SHARED} | {"model": model, "checkpoint": None}
        stage["logger"] = stage["logger"] | {"group": stage["logger"].get("group") or self.folder.name}
        stage["calibration"] = str(self.folder / CALIBRATION)  # one serves all stages
        for key in ("generator", "pretrained"):
            earlier = changes.pop(key, None)
            stage[key] = earlier and str(self.folder / earlier / checkpoints.LAST)
        for key, change in changes.items():
            stage[key] = stage[key] | change if isinstance(change, dict) else change
        return Stage(job, stage, str(self.folder / name))

    def train(self, name: str, model: Config, generator: str | None = None, **changes: Any) -> None:
        """Train one model unless it is finished."""
        self.run([[self.plan(name, model, generator=generator, **changes)]])

    def run(self, chains: Sequence[Sequence[Stage]]) -> None:
        """Run what is not finished, each chain in its order. Small models gain more from workers than from threads."""
        count = min(self.settings.get("workers", 1), len(chains)) if self.settings["trainer"]["devices"] == 1 else 1
        with tempfile.TemporaryDirectory() as taken:
            if count > 1:
                workers.launch(work_through, [chains, taken], {f"worker {index}": {} for index in range(count)})
            else:
                work_through(chains, taken)
        for folder in (Path(stage.folder) for chain in chains for stage in chain):
            self.metrics[folder.relative_to(self.folder).as_posix()] = read_json(folder / "metrics.json")

    def table(self, stage: str, name: str) -> pd.DataFrame:
        """Return one of a stage's CSV tables, with run ids as text."""
        return pd.read_csv(self.folder / stage / f"{name}.csv", dtype={"run": str}, keep_default_na=False)

    def figure(self, stage: str, name: str) -> bytes:
        """Return one of a stage's PNGs."""
        return (self.folder / stage / "figures" / f"{name}.png").read_bytes()

    def write_metrics(self) -> None:
        """Write all stages' metrics as one flat metrics.json."""
        flat = [prefixed(name, metrics) for name, metrics in self.metrics.items()]
        write_json(self.folder / "metrics.json", {key: value for part in flat for key, value in part.items()})


def work_through(chains: Sequence[Sequence[Stage]], taken: str) -> None:
    """Run each chain that no other worker has marked in the folder `taken`."""
    for index, chain in enumerate(chains):
        try:
            Path(taken, str(index)).mkdir()
        except FileExistsError:
            continue
        for job, settings, folder in chain:
            importlib.import_module(f"faultsmith.{job}").run(settings, Path(folder))
