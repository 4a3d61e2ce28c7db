"""The training job of a diagnoser: its runs, its module and its scores."""

import json
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from torch import Tensor

from faultsmith.calibration.job import PlantJob
from faultsmith.calibration.source import bounding_box
from faultsmith.config import Config
from faultsmith.diagnosis import figures
from faultsmith.diagnosis.anywhere import as_first_windows, draw_weights, solve_windows, within_reach
from faultsmith.diagnosis.baselines import BoostedTrees, Score, jitter_and_warp, threshold_alarms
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
    solve_by_class,
)
from faultsmith.diagnosis.loading import build_diagnoser, open_diagnoser
from faultsmith.diagnosis.module import GRUModule, batch_of
from faultsmith.diagnosis.network import Diagnoser
from faultsmith.diagnosis.scores import (
    alarm_level,
    alarm_scores,
    cause_scores,
    class_scores,
    confusion,
    flagged,
    sensor_scores,
)
from faultsmith.diagnosis.sensors import is_suspect, sensor_noise, spoil
from faultsmith.diffusion.generator import open_generator
from faultsmith.errors import InputError
from faultsmith.plants.hazard import CLASSES, DISASTER, class_counts, severity
from faultsmith.plants.process import Process
from faultsmith.records.by_class import classes_of
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import add_noise, simulate_runs, stream
from faultsmith.reporting.intervals import prefixed
from faultsmith.seeds import derive_seed
from faultsmith.training import checkpoints
from faultsmith.training.datamodule import Batch, SteppedData
from faultsmith.training.job import Scores

log = logging.getLogger(__name__)
RECORDS = 6  # long ones are solved for each run that is added of a class
LAST_ROW = torch.tensor([-1])


def adopt_process(settings: Config) -> Config:
    """Simulate from the generator's own equations if they are calibrated or a user's, so that all runs agree."""
    spec = checkpoints.load(settings["generator"], checkpoints.GENERATOR).process.spec
    same = spec["name"] == settings["process"]["name"]
    if settings["data"]["name"] == "simulated" and ("calibrated" in spec or "programs" in spec):
        log.info("The process, with its calibration, is the generator's")
        return settings | {"process": spec | ({"hazard": settings["process"]["hazard"]} if same else {})}
    if not same or any(spec[key] != settings["process"][key] for key in ("rows", "dt")):
        raise InputError(
            f"the generator is for process {spec['name']}, rows={spec['rows']}, dt={spec['dt']}; give the same"
        )
    return settings


def learns_anywhere(settings: Config) -> bool:
    """Later windows come from the equations, so the comparisons that do without those learn start-ups only."""
    model = settings["model"]
    if (
        settings["checkpoint"]
        and not checkpoints.load(settings["checkpoint"], checkpoints.DIAGNOSER, resuming=True).model["anywhere"]
    ):
        return False
    return (
        model["anywhere"] and model["pooling"] and model["add"] == "all" and model["source"] not in ("none", "jitter")
    )


class DiagnoserJob(PlantJob):
    """Trains the GRU on observed runs, which hold few disasters or none, and on runs added from `model.source`."""

    role, network, structure = (
        checkpoints.DIAGNOSER,
        staticmethod(build_diagnoser),
        "channels width layers pooling anywhere",
    )
    builds_on = "generator"
    module: GRUModule

    @classmethod
    def review(cls, settings: Config) -> tuple[Config, list[Path]]:
        settings = settings | {"model": settings["model"] | {"anywhere": learns_anywhere(settings)}}
        return super().review(adopt_process(settings) if settings["generator"] else settings)

    def __init__(self, settings: Config, folder: Path) -> None:
        super().__init__(settings, folder)
        self.sizes = settings["data"]["per_class"]
        self.generator = None
        if settings["generator"]:
            if self.spec["source"] != "generator":
                raise InputError(f"model.source={self.spec['source']} has no use for generator=...")
            checkpoint = checkpoints.load(settings["generator"], checkpoints.GENERATOR)
            self.generator = open_generator(checkpoint, settings["sampler"])
        models = self.plant.calibration.models if self.plant.calibration else {}
        self.equations = models.get(self.spec["source"], self.process)
        self.module = GRUModule(self.process, self.spec, settings["seed"])
        self.train = self.runs("train")
        self.about = {"process": self.process.spec, "coverage": bounding_box(self.train)}
        self.data = self._batches()

    def _batches(self) -> SteppedData:
        """Serve the runs, and windows from anywhere if the model learns those. Take the scaling from both."""
        train, validation = (self._as_first(runs) for runs in (self.train, self.runs("validation")))
        weights = torch.ones(len(train), dtype=torch.float64)
        if self.spec["anywhere"]:
            windows = within_reach(self._windows(self.equations, "train", RECORDS * self.sizes["added"]), train)
            weights = draw_weights(self.process, train, windows)
            train = Runs.join([replace(train, values=train.values.float()), windows])
            validation = Runs.join([validation, self._windows(self.equations, "validation", self.sizes["validation"])])
        parts, edges = batch_of(self.process, train), weights.cumsum(0)[:-1] / weights.sum()
        self.module.network.fit_scaling(*parts[:2])

        def draw(size: int, rng: torch.Generator) -> Batch:
            chosen = torch.bucketize(torch.rand(size, generator=rng, dtype=torch.float64), edges)
            return tuple(part[chosen] for part in parts)

        return SteppedData(draw, batch_of(self.process, validation), self.spec["batch_size"], self.settings["seed"])

    def _as_first(self, runs: Runs) -> Runs:
        return as_first_windows(self.process, runs, self.spec["anywhere"])

    def _windows(self, process: Process, purpose: str, records: int) -> Runs:
        return solve_windows(json.dumps(process.spec), self.settings["seed"], purpose, records)

    def runs(self, split: str) -> Runs:
        """Return the "train" or "validation" runs, or the "mixed" or "split" test runs."""
        true, sizes = partial(self._solved, self.plant.truth), self.sizes
        if split == "train":
            if self.plant.calibration:
                observed = self.plant.runs("train")
            else:
                observed = true("observed", OBSERVED, NO_DISASTERS, sizes["observed"])
            return Runs.join([observed, *self._added(observed)])
        if split == "validation":  # these set the alarm's level, so they cannot come from a hidden plant
            return self._solved(self.process, split, POOL, ALL, sizes["validation"])
        if split == "split":
            ordinary = true("split observed", OBSERVED, NO_DISASTERS, sizes["test"])
            return Runs.join([ordinary, true("split rare", RARE, ONLY_DISASTERS, sizes["test"])])
        return true(split, POOL, ALL, sizes["test"])

    def _solved(self, process: Process, purpose: str, regions: tuple[str, ...], classes: Classes, count: int) -> Runs:
        return solve_by_class(json.dumps(process.spec), self.settings["seed"], purpose, regions, classes, count)

    def _added(self, observed: Runs) -> list[Runs]:
        if self.spec["source"] == "none":
            return []
        solve: Solve = self.generator.sample if self.generator else partial(simulate_runs, self.equations)
        if self.spec["source"] == "jitter":
            solve = partial(jitter_and_warp, observed)
        gather = partial(collect, self.process, solve, self.settings["seed"], "added")
        if self.spec["add"] == "disasters":
            return [gather(RARE, ONLY_DISASTERS, self.sizes["observed"])]
        return [gather(POOL, ALL, self.sizes["added"])]

    def score(self, checkpoint: checkpoints.Checkpoint, folder: Path) -> Scores:
        """Score the diagnoser on each test set, clean and with sensor noise."""
        diagnoser, train = open_diagnoser(checkpoint), self.train
        counts = class_counts(self.process, train.values)
        metrics = {f"train/runs_{name}": float(count) for name, count in zip(CLASSES, counts, strict=True)}
        tests = {test: self._as_first(self.runs(test)) for test in ("split", "mixed")}
        if self.spec["anywhere"]:
            tests["anywhere"] = self._windows(self.plant.truth, "test", 2 * self.sizes["test"])
            metrics |= prefixed("faulty_sensor", self._spoiled_scores(diagnoser, tests["anywhere"]))
        for test, runs in tests.items():
            metrics |= prefixed(test, self._test_scores(diagnoser, runs, runs.values[..., diagnoser.columns]))
            metrics |= prefixed(f"{test}_noisy", self._test_scores(diagnoser, runs, self._sense(runs, test)))
        if self.plant.calibration:
            readings = self.plant.readings["test"].values[..., diagnoser.columns]
            metrics |= prefixed(
                "held_out", self._test_scores(diagnoser, self._as_first(self.plant.runs("test")), readings)
            )
        drawn = {
            "confusion": figures.confusions({f"{test} test": confusion(metrics, test) for test in ("split", "mixed")}),
            "training_runs": figures.class_map(self.process, train),
        }
        if self.spec["baselines"]:
            scores, drawn["warning"] = self._compare_alarms(diagnoser, train, tests["mixed"])
            metrics |= scores
        return metrics | self.calibration_metrics(), drawn

    def _test_scores(self, diagnoser: Diagnoser, runs: Runs, readings: Tensor) -> dict[str, float]:
        logits, mean, spread, sensors = (
            part[:, 0] for part in diagnoser.judge(readings, runs.notes["first"], LAST_ROW)
        )
        scores = class_scores(logits.softmax(1), classes_of(self.process, runs))
        scores["marked"] = float((is_suspect(sensors) | diagnoser.outside_span(readings)[:, -1].any(1)).double().mean())
        if self.spec["side_weight"]:
            scores |= cause_scores(self.process, mean[:, 1:], spread[:, 1:], runs.conditions)
        return scores

    def _spoiled_scores(self, diagnoser: Diagnoser, runs: Runs) -> dict[str, float]:
        span, std = diagnoser.span.cpu(), diagnoser.std.cpu()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(derive_seed(self.settings["seed"], "faulty sensors"))
            noise = sensor_noise(self.process.noise()[diagnoser.columns], std)
            readings, faults = spoil(self._sense(runs, "anywhere"), noise, span, std)
        verdict = diagnoser.judge(readings, runs.notes["first"], LAST_ROW)
        return sensor_scores(verdict, faults[:, -1], classes_of(self.process, runs))

    def _sense(self, runs: Runs, purpose: str) -> Tensor:
        """Return what the diagnoser's sensors would show."""
        noisy = add_noise(runs.values, self.process.noise(), stream(self.settings["seed"], f"noise {purpose}"))
        return noisy[..., self.module.network.columns]

    def _compare_alarms(self, diagnoser: Diagnoser, train: Runs, test: Runs) -> tuple[dict[str, float], Figure]:
        """Compare the GRU's alarm with the baselines' on noisy runs. Levels are set on the validation runs."""
        process, validation = self.process, self.runs("validation")
        tuning, tuning_labels = self._sense(validation, "validation"), severity(process, validation.values)
        readings, labels = self._sense(test, "mixed"), severity(process, test.values)
        rng = stream(self.settings["seed"], "trees")
        trees = BoostedTrees(self._sense(train, "train"), severity(process, train.values), rng)
        alarms = threshold_alarms(diagnoser.names, process.rows)

        def earliness(score: Score) -> float:
            suspicion = score(tuning)
            return float(flagged(suspicion, alarm_level(suspicion, tuning_labels))[tuning_labels == DISASTER].sum())

        best = max(alarms, key=lambda name: earliness(alarms[name]))
        models = {"gru": lambda x: diagnoser.judge(x).logits.double().softmax(2), "trees": trees.probabilities}
        suspicions = {"threshold": (alarms[best](tuning), alarms[best](readings))}
        metrics: dict[str, float] = {}
        reliability, shares = {}, {}
        for name, model in models.items():
            probabilities = model(readings)
            suspicions[name] = model(tuning)[..., DISASTER], probabilities[..., DISASTER]
            metrics |= prefixed(f"alarm/{name}", class_scores(probabilities[:, -1], labels))
            happened = (labels == DISASTER).repeat_interleave(process.rows)
            reliability[name] = calibration_curve(happened, suspicions[name][1].flatten(), n_bins=10)[::-1]
        for name in (*models, "threshold"):
            flags = flagged(suspicions[name][1], alarm_level(suspicions[name][0], tuning_labels))
            metrics |= prefixed(f"alarm/{name}", alarm_scores(flags, labels, process.dt))
            shares[f"threshold: {best}" if name == "threshold" else name] = flags[labels == DISASTER].double().mean(0)
        return metrics, figures.warning_curves(process, shares, reliability)
