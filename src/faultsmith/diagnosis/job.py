"""The training job of a diagnoser: its runs, its module and its scores."""

import json
import logging
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from torch import Tensor

from faultsmith.calibration.job import PlantJob
from faultsmith.calibration.source import bounding_box
from faultsmith.config import Config
from faultsmith.diagnosis import figures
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
from faultsmith.diagnosis.module import GRUModule
from faultsmith.diagnosis.network import Diagnoser, open_diagnoser
from faultsmith.diagnosis.scores import alarm_level, alarm_scores, class_scores, confusion, flagged
from faultsmith.diffusion.generator import open_generator
from faultsmith.errors import InputError
from faultsmith.plants.hazard import CLASSES, DISASTER, class_counts, severity
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import add_noise, simulate_runs, stream
from faultsmith.reporting.intervals import prefixed
from faultsmith.training import checkpoints
from faultsmith.training.job import Scores

log = logging.getLogger(__name__)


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


class DiagnoserJob(PlantJob):
    """Trains the GRU on observed runs, which hold few disasters or none, and on runs added from `model.source`."""

    role, network, structure = checkpoints.DIAGNOSER, Diagnoser, "channels width layers pooling"
    builds_on = "generator"
    module: GRUModule

    @classmethod
    def review(cls, settings: Config) -> tuple[Config, list[Path]]:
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
        self.module = GRUModule(self.process, self.spec, settings["seed"])
        self.serve(self.runs, bounding_box)
        self.module.prepare(self.train)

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
        solve: Solve
        if self.spec["source"] in ("equations", "given", "fitted"):
            models = self.plant.calibration.models if self.plant.calibration else {}
            solve = partial(simulate_runs, models.get(self.spec["source"], self.process))
        elif self.spec["source"] == "jitter":
            solve = partial(jitter_and_warp, observed)
        elif self.generator:
            solve = self.generator.sample
        else:
            log.warning("With no generator, this diagnoser sees only observed runs and will miss most disasters")
            return []
        gather = partial(collect, self.process, solve, self.settings["seed"], "added")
        if self.spec["add"] == "disasters":
            return [gather(RARE, ONLY_DISASTERS, self.sizes["observed"])]
        return [gather(POOL, ALL, self.sizes["added"])]

    def score(self, checkpoint: checkpoints.Checkpoint, folder: Path) -> Scores:
        """Score the diagnoser on both test sets, clean and with sensor noise."""
        diagnoser, train = open_diagnoser(checkpoint), self.train
        counts = class_counts(self.process, train.values)
        metrics = {f"train/runs_{name}": float(count) for name, count in zip(CLASSES, counts, strict=True)}
        for test in ("split", "mixed"):
            runs = self.runs(test)
            labels = severity(self.process, runs.values)
            for name, readings in (
                (test, runs.values[..., diagnoser.columns]),
                (f"{test}_noisy", self._sense(runs, test)),
            ):
                verdict = diagnoser.judge(readings)
                metrics |= prefixed(name, class_scores(verdict.logits[:, -1].softmax(1), labels))
                gaps = (verdict.mean[:, -1, 1:] - runs.conditions).abs()
                for index, cause in enumerate(self.process.conditions if self.spec["side_weight"] else []):
                    metrics[f"{name}/cause_error_{cause}"] = float(gaps[:, index].mean())
                    within = gaps[:, index] < 2 * verdict.spread[:, -1, 1 + index]
                    metrics[f"{name}/cause_within_2sd_{cause}"] = float(within.double().mean())
        if self.plant.calibration:
            verdict = diagnoser.judge(self.plant.readings["test"].values[..., diagnoser.columns])
            labels = severity(self.process, self.plant.runs("test").values)
            metrics |= prefixed("held_out", class_scores(verdict.logits[:, -1].softmax(1), labels))
        drawn = {
            "confusion": figures.confusions({f"{test} test": confusion(metrics, test) for test in ("split", "mixed")}),
            "training_runs": figures.class_map(self.process, train),
        }
        if self.spec["baselines"]:
            scores, drawn["warning"] = self._race(diagnoser, train, runs)
            metrics |= scores
        return metrics | self.calibration_metrics(), drawn

    def _sense(self, runs: Runs, purpose: str) -> Tensor:
        """Return what the diagnoser's sensors would show."""
        noisy = add_noise(runs.values, self.process.noise(), stream(self.settings["seed"], f"noise {purpose}"))
        return noisy[..., self.module.network.columns]

    def _race(self, diagnoser: Diagnoser, train: Runs, test: Runs) -> tuple[dict[str, float], Figure]:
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
