"""The training job of a generator: its runs, its module and its scores."""

from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from faultsmith.calibration.job import PlantJob
from faultsmith.calibration.source import Source, bounding_box
from faultsmith.diffusion import figures
from faultsmith.diffusion.denoiser import Denoiser
from faultsmith.diffusion.generator import Generator, open_generator
from faultsmith.diffusion.module import CDDPM, PgCDDPM
from faultsmith.diffusion.scores import Replayed, distribution_scores, replay_scores
from faultsmith.progress import progress
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import draw_conditions, simulate_runs, stream
from faultsmith.reporting import run_figures
from faultsmith.reporting.intervals import prefixed
from faultsmith.settings.models import CddpmSettings, PgCddpmSettings
from faultsmith.settings.training import TrainCommand
from faultsmith.training.checkpoints import GENERATOR, Checkpoint, save_tensors
from faultsmith.training.job import Scores

WITH_PHYSICS = "with_physics/"  # before the keys of runs corrected while sampling; all others are the network's alone


def probe_conditions(plant: Source) -> dict[str, Tensor]:
    """Return the conditions (run, condition) at which generators are scored, by probe."""
    process, rng, count = plant.process, stream(plant.seed, "probes"), plant.data.scored_runs
    return {name: draw_conditions(process, "rare", count, rng, box) for name, box in process.spec["probes"].items()}


def score_simulators(plant: Source) -> dict[str, dict[str, float]]:
    """Score the given, fitted and hybrid equations against the true plant, as if they were generators."""
    scores: dict[str, dict[str, float]] = {}
    for probe, conditions in probe_conditions(plant).items():
        true = simulate_runs(plant.truth, conditions, stream(plant.seed, f"true {probe}"))
        for name, model in plant.calibration.models.items() if plant.calibration else ():
            runs = simulate_runs(model, conditions, stream(plant.seed, f"generated {probe}"))
            found = replay_scores(plant.truth, Replayed.by(plant.truth, runs))
            found |= distribution_scores(plant.truth, runs, true, plant.runs("train"))
            scores[name] = scores.get(name, {}) | prefixed(probe, found)
    return scores


class GeneratorJob(PlantJob[CddpmSettings]):
    """Trains C-DDPM or Pg-CDDPM on the plant's observed runs."""

    role, network, structure = GENERATOR, Denoiser, "network options widths memory drivers_first prediction schedule"
    module: CDDPM

    def __init__(self, settings: TrainCommand[CddpmSettings], folder: Path) -> None:
        super().__init__(settings, folder)
        if isinstance(self.spec, PgCddpmSettings):
            self.module = PgCDDPM(self.process, self.spec, settings.seed, self.plant.data.collocation_runs)
        else:
            self.module = CDDPM(self.process, self.spec, settings.seed)
        self.probes = probe_conditions(self.plant)
        self.serve(self.plant.runs, self.coverage, self.spec.batch_size)
        self.module.prepare(self.train)

    def coverage(self, train: Runs) -> Tensor:
        """Return the boxes of conditions that the model is trained in."""
        boxes = [bounding_box(train)]
        if isinstance(self.module, PgCDDPM) and (self.module.collocation_weight or self.module.explores):
            boxes.append(self.process.boxes("collocation")[1])
        return torch.cat(boxes)

    def score(self, checkpoint: Checkpoint, folder: Path) -> Scores:
        """Score the network alone at each probe and on the test runs, and corrected sampling apart from those."""
        truth, seed, sampler = self.plant.truth, self.settings.seed, self.settings.sampler
        modes = {"": open_generator(checkpoint, replace(sampler, physics=False))}
        if (default := open_generator(checkpoint, sampler)).settings.physics:
            modes[WITH_PHYSICS] = default
        metrics: dict[str, float] = {}
        drawn, kept = {}, {}
        with progress("Scoring", len(self.probes)) as advance:
            for done, (probe, conditions) in enumerate(self.probes.items(), 1):
                true = simulate_runs(truth, conditions, stream(seed, f"true {probe}"))
                kept[f"true/{probe}"] = {"values": true.values[: run_figures.SHOWN_RUNS].clone()}
                for mode, generator in modes.items():
                    generator.counts.clear()
                    runs = generator.sample(conditions, stream(seed, f"generated {probe}"))
                    replayed = Replayed.by(truth, runs)
                    scores = replay_scores(truth, replayed) | distribution_scores(truth, runs, true, self.train)
                    if mode:
                        scores["corrected_further"] = generator.counts["corrected further"]
                        scores["redrawn"] = generator.counts["redrawn"]
                    else:
                        drawn[f"profiles_{probe}"] = figures.profiles(truth, replayed)
                        last = {"true": true, "generated, network alone": runs}
                    metrics |= prefixed(mode + probe, scores)
                    kept[mode + probe] = {
                        "values": runs.values[: run_figures.SHOWN_RUNS].clone(),
                        "rmse": replayed.rmse,
                    }
                advance(done)
        drawn["trajectories"] = run_figures.trajectories(truth, last)
        drawn["hazard"] = run_figures.hazard_anatomy(truth, last["generated, network alone"])
        save_tensors(folder / "runs.pt", kept)
        return metrics | self._validation_scores(modes[""]) | self._test_scores(
            modes
        ) | self.calibration_metrics(), drawn

    def _validation_scores(self, generator: Generator) -> dict[str, float]:
        """For tuning: fresh runs of the rare region, replayed by the model's own equations, not the true plant."""
        rng = stream(self.settings.seed, "generated validation")
        runs = generator.sample(draw_conditions(self.process, "rare", self.plant.data.scored_runs, rng), rng)
        return prefixed("validation", replay_scores(self.process, Replayed.by(self.process, runs)))

    def _test_scores(self, modes: dict[str, Generator]) -> dict[str, float]:
        """Generate from the test runs' first rows and inputs, and compare with those runs."""
        test = self.plant.runs("test")
        metrics: dict[str, float] = {}
        readings = self.plant.readings.get("test", test).values
        readings = readings.where(~readings.isnan(), test.values)
        given = self.process.limited(readings)
        given[:, 1:, : len(self.process.states)] = torch.nan
        for mode, generator in modes.items():
            runs = generator.sample(test.conditions, stream(self.settings.seed, "generated test"), given, opening=1)
            metrics |= prefixed(f"{mode}test", replay_scores(self.process, Replayed(runs, readings)))
        return metrics
