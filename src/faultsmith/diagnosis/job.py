"""The training job of a diagnoser: its runs, its module and its scores."""

import json
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from faultsmith.calibration.job import PlantJob
from faultsmith.calibration.source import bounding_box
from faultsmith.diagnosis import figures
from faultsmith.diagnosis.anywhere import as_first_windows, draw_weights, solve_windows, within_reach
from faultsmith.diagnosis.baselines import jitter_and_warp
from faultsmith.diagnosis.classes import (
    ALL,
    NO_DISASTERS,
    OBSERVED,
    ONLY_DISASTERS,
    POOL,
    RARE,
    Classes,
    Solve,
    collect,
    generate_by_class,
    solve_by_class,
)
from faultsmith.diagnosis.loading import build_diagnoser, open_diagnoser
from faultsmith.diagnosis.module import GRUModule, batch_of
from faultsmith.diagnosis.scores import (
    confusion,
)
from faultsmith.diagnosis.trials import Trials
from faultsmith.diagnosis.window_gru import WindowGRU
from faultsmith.errors import InputError
from faultsmith.plants.hazard import CLASSES, class_counts
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import simulate_runs
from faultsmith.reporting.intervals import prefixed
from faultsmith.settings.models import DiagnoserSettings
from faultsmith.settings.training import TrainCommand
from faultsmith.training import checkpoints
from faultsmith.training.datamodule import Batch, SteppedData
from faultsmith.training.job import Scores

log = logging.getLogger(__name__)
RECORDS = 6  # long ones are solved for each run that is added of a class


def adopt_process(settings: TrainCommand[DiagnoserSettings], generator: str) -> TrainCommand[DiagnoserSettings]:
    """Simulate from the generator's own equations if they are calibrated or a user's, so that all runs agree."""
    spec = checkpoints.load(generator, checkpoints.GENERATOR).process.spec
    same = spec["name"] == settings.process["name"]
    if settings.data.name == "simulated" and ("calibrated" in spec or "programs" in spec):
        log.info("The process, with its calibration, is the generator's")
        return replace(settings, process=spec | ({"hazard": settings.process["hazard"]} if same else {}))
    if not same or any(spec[key] != settings.process[key] for key in ("rows", "dt")):
        raise InputError(
            f"the generator is for process {spec['name']}, rows={spec['rows']}, dt={spec['dt']}; give the same"
        )
    return settings


def learns_anywhere(settings: TrainCommand[DiagnoserSettings]) -> bool:
    """Later windows come from the equations, so the comparisons that do without those learn start-ups only."""
    model, resumed = settings.model, settings.checkpoint
    earlier = checkpoints.load(resumed, checkpoints.DIAGNOSER, resuming=True).stated if resumed else model
    if not earlier.as_a(DiagnoserSettings).anywhere:
        return False
    compared = model.add == "disasters" or model.source in ("none", "jitter") or not model.pooling
    return model.anywhere and not compared


class DiagnoserJob(PlantJob[DiagnoserSettings]):
    """Trains the GRU on observed runs, which hold few disasters or none, and on runs added from `model.source`."""

    role, builds_on, structure = (
        checkpoints.DIAGNOSER,
        "generator",
        "network options channels width layers pooling anywhere",
    )
    network = staticmethod(build_diagnoser)
    module: GRUModule

    @classmethod
    def review(cls, settings: TrainCommand[DiagnoserSettings]) -> tuple[TrainCommand[DiagnoserSettings], list[Path]]:
        settings = replace(settings, model=replace(settings.model, anywhere=learns_anywhere(settings)))
        return super().review(adopt_process(settings, settings.generator) if settings.generator else settings)

    def __init__(self, settings: TrainCommand[DiagnoserSettings], folder: Path) -> None:
        super().__init__(settings, folder)
        self.sizes = self.plant.data.per_class
        if settings.generator and self.spec.source != "generator":
            raise InputError(f"model.source={self.spec.source} has no use for generator=...")
        models = self.plant.calibration.models if self.plant.calibration else {}
        self.equations = models.get(self.spec.source, self.process)
        self.module = GRUModule(self.process, self.spec, settings.seed)
        self.train = self.runs("train")
        self.module.about["coverage"] = bounding_box(self.train)
        self.data = self._batches()

    def _batches(self) -> SteppedData:
        """Serve the runs, and windows from anywhere if the model learns those. Take the scaling from both."""
        train, validation = (self._as_first(runs) for runs in (self.train, self.runs("validation")))
        weights = torch.ones(len(train), dtype=torch.float64)
        if self.spec.anywhere:
            windows = within_reach(self._windows(self.equations, "train", RECORDS * self.sizes.added), train)
            weights = draw_weights(self.process, train, windows)
            train = Runs.join([replace(train, values=train.values.float()), windows])
            validation = Runs.join([validation, self._windows(self.equations, "validation", self.sizes.validation)])
        parts, edges = batch_of(self.process, train), weights.cumsum(0)[:-1] / weights.sum()
        self.module.network.fit_scaling(*parts[:2])

        def draw(size: int, rng: torch.Generator) -> Batch:
            chosen = torch.bucketize(torch.rand(size, generator=rng, dtype=torch.float64), edges)
            return tuple(part[chosen] for part in parts)

        return SteppedData(draw, batch_of(self.process, validation), self.spec.batch_size, self.settings.seed)

    def _as_first(self, runs: Runs) -> Runs:
        return as_first_windows(self.process, runs, self.spec.anywhere)

    def _windows(self, process: Process, purpose: str, records: int) -> Runs:
        return solve_windows(json.dumps(process.spec), self.settings.seed, purpose, records)

    def runs(self, split: str) -> Runs:
        """Return the "train" or "validation" runs, or the "mixed" or "split" test runs."""
        true, sizes = partial(self._solved, self.plant.truth), self.sizes
        if split == "train":
            if self.plant.calibration:
                observed = self.plant.runs("train")
            else:
                observed = true("observed", OBSERVED, NO_DISASTERS, sizes.observed)
            return Runs.join([observed, *self._added(observed)])
        if split == "validation":  # these set the alarm's level, so they cannot come from a hidden plant
            return self._solved(self.process, split, POOL, ALL, sizes.validation)
        if split == "split":
            ordinary = true("split observed", OBSERVED, NO_DISASTERS, sizes.test)
            return Runs.join([ordinary, true("split rare", RARE, ONLY_DISASTERS, sizes.test)])
        return true(split, POOL, ALL, sizes.test)

    def _solved(self, process: Process, purpose: str, regions: tuple[str, ...], classes: Classes, count: int) -> Runs:
        return solve_by_class(json.dumps(process.spec), self.settings.seed, purpose, regions, classes, count)

    def _added(self, observed: Runs) -> list[Runs]:
        if self.spec.source == "none":
            return []
        order: tuple[tuple[str, ...], Classes, int]
        settings, order = self.settings, (POOL, ALL, self.sizes.added)
        if self.spec.add == "disasters":
            order = RARE, ONLY_DISASTERS, self.sizes.observed
        if settings.generator:
            generator = checkpoints.load(settings.generator, checkpoints.GENERATOR, trust=settings.trusted)
            return [generate_by_class(generator, settings.sampler, self.process, settings.seed, *order)]
        jitter = self.spec.source == "jitter"
        solve: Solve = partial(jitter_and_warp, observed) if jitter else partial(simulate_runs, self.equations)
        return [collect(self.process, solve, settings.seed, "added", *order)]

    def score(self, checkpoint: checkpoints.Checkpoint, folder: Path) -> Scores:
        """Score the diagnoser on each test set, clean and with sensor noise."""
        diagnoser, train = open_diagnoser(checkpoint), self.train
        trials = Trials(diagnoser, self.settings.seed)
        counts = class_counts(self.process, train.values)
        metrics = {f"train/runs_{name}": float(count) for name, count in zip(CLASSES, counts, strict=True)}
        tests = {test: self._as_first(self.runs(test)) for test in ("split", "mixed")}
        if self.spec.anywhere:
            tests["anywhere"] = self._windows(self.plant.truth, "test", 2 * self.sizes.test)
        if isinstance(diagnoser, WindowGRU):
            metrics |= prefixed("faulty_sensor", trials.faulty_sensors(tests["anywhere"]))
        for test, runs in tests.items():
            metrics |= prefixed(test, trials.scores(runs, runs.values[..., diagnoser.columns]))
            metrics |= prefixed(f"{test}_noisy", trials.scores(runs, trials.sense(runs, test)))
        if self.plant.calibration:
            readings = self.plant.readings["test"].values[..., diagnoser.columns]
            metrics |= prefixed("held_out", trials.scores(self._as_first(self.plant.runs("test")), readings))
        drawn = {
            "confusion": figures.confusions({f"{test} test": confusion(metrics, test) for test in ("split", "mixed")}),
            "training_runs": figures.class_map(self.process, train),
        }
        if self.spec.baselines:
            scores, drawn["warning"] = trials.alarms(train, self.runs("validation"), tests["mixed"])
            metrics |= scores
        return metrics | self.calibration_metrics(), drawn
