"""Run trainings as the stages of a longer job, each in a sub-folder that outlives an interruption."""

import importlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import pandas as pd

from faultsmith.files import read_json, write_json
from faultsmith.reporting.intervals import prefixed
from faultsmith.settings.models import ModelSettings
from faultsmith.settings.studies import Study
from faultsmith.settings.training import Model, TrainCommand, TrainingSetup
from faultsmith.training import checkpoints, workers
from faultsmith.training.devices import Devices
from faultsmith.training.folders import CALIBRATION

Plan = TypeVar("Plan", bound=Study, covariant=True)


class Stage(NamedTuple):
    """A call of `run` in the module `job`, which leaves a metrics.json in `folder`."""

    job: str
    settings: TrainingSetup
    folder: str


@dataclass
class Stages(Generic[Plan]):
    """The stages done so far, and their metrics by name."""

    settings: Plan
    folder: Path
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)

    def shared(self, **changes: Any) -> dict[str, Any]:
        """Return what a stage takes from the study's settings, with `changes` in place of some."""
        shared = {each.name: getattr(self.settings, each.name) for each in fields(TrainingSetup)}
        logger, calibration = self.settings.logger.grouped(self.folder.name), str(self.folder / CALIBRATION)
        own = {"logger": logger, "calibration": calibration, "optimized_metric": None, "trust": self.settings.trusted}
        return shared | own | changes

    def training(
        self, model: Model, generator: str | None = None, pretrained: str | None = None, **changes: Any
    ) -> TrainCommand[Model]:
        """Return the settings of a training. `generator` and `pretrained` name earlier stages."""
        generator, pretrained = (
            each and str(self.folder / each / checkpoints.LAST) for each in (generator, pretrained)
        )
        return TrainCommand(
            model=model, generator=generator, pretrained=pretrained, checkpoint=None, **self.shared(**changes)
        )

    def plan(self, name: str, model: ModelSettings, generator: str | None = None, **changes: Any) -> Stage:
        """Describe the stage that trains `model`."""
        return Stage("training.fit", self.training(model, generator, **changes), str(self.folder / name))

    def train(self, name: str, model: ModelSettings, generator: str | None = None, **changes: Any) -> None:
        """Train one model unless it is finished."""
        self.run([[self.plan(name, model, generator, **changes)]])

    def run(self, chains: Sequence[Sequence[Stage]]) -> None:
        """Run what is not finished, each chain in its order. Small models gain more from workers than from threads."""
        count = min(self.settings.workers, len(chains)) if len(Devices.of(self.settings)) == 1 else 1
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
