"""How true generated runs are. Replay error alone can be met by repeating one run, so it never stands alone."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import wasserstein_distance
from torch import Tensor

from faultsmith.plants.hazard import CLASSES, class_counts
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.reporting.intervals import with_interval
from faultsmith.solving.solve import replay

COPY_DISTANCE = 0.1  # RMS gap between two runs' inputs, in units of their spread; fresh draws lie near 1.4


@dataclass(frozen=True)
class Replayed:
    """Generated runs beside the plant's solution (run, time, channel) for their first rows and inputs."""

    runs: Runs
    solved: Tensor

    @classmethod
    def by(cls, plant: Process, runs: Runs) -> "Replayed":
        """Replay `runs` on `plant`. Those that it cannot solve are NaN."""
        return cls(runs, replay(plant, plant.limited(runs.values), runs.conditions, tighten=10))

    @property
    def rmse(self) -> Tensor:
        """The replay RMSE (run, channel)."""
        return (self.runs.values - self.solved).square().mean(1).sqrt()


def replay_scores(plant: Process, replayed: Replayed) -> dict[str, float]:
    """Return each state's median, mean and p99 replay RMSE, and how many replays failed."""
    rmse = replayed.rmse
    solved = rmse[rmse.isfinite().all(1)]
    scores = {"failed_replays": float(len(rmse) - len(solved))}
    for channel, errors in zip(plant.states if len(solved) else [], solved.T, strict=False):
        scores |= with_interval(f"replay_{channel.name}_median", np.median, errors)
        scores |= with_interval(f"replay_{channel.name}_mean", np.mean, errors)
        scores[f"replay_{channel.name}_p99"] = float(errors.quantile(0.99))
    return scores


def distribution_scores(plant: Process, generated: Runs, true: Runs, train: Runs) -> dict[str, float]:
    """Compare generated runs with true ones at equal conditions, and look for copies of training runs."""
    scores: dict[str, float] = {}
    truth = plant.indicators(true.values)
    for name, figures in plant.indicators(generated.values).items():
        scores |= with_interval(f"{name}_distance", wasserstein_distance, figures, truth[name])
    inputs, train_inputs = (runs.values[..., len(plant.states) :] for runs in (generated, train))
    spread = true.values.std(0).mean(0)[len(plant.states) :].clamp(min=1e-12)
    varied = spread > 1e-9
    if varied.any():
        scores["input_spread"] = float((inputs.std(0).mean(0) / spread)[varied].mean())
        ours, theirs = ((x / spread)[..., varied].flatten(1) for x in (inputs, train_inputs))
        nearest = torch.cdist(ours, theirs).amin(1) / ours.shape[1] ** 0.5
        scores["copies"] = float((nearest < COPY_DISTANCE).double().mean())
    for label, runs in (("share", generated), ("true_share", true)):
        counts = class_counts(plant, runs.values)
        scores |= {f"{label}_{name}": count / len(runs) for name, count in zip(CLASSES, counts, strict=True)}
    return scores
