"""The study's control, as one of its stages: a network that is scaled on the training samples, and never trained."""

from pathlib import Path

import torch

from faultsmith.files import write_json
from faultsmith.flowsheet.job import SurrogateJob, score_tests, source_files
from faultsmith.settings.models import SurrogateSettings
from faultsmith.settings.training import TrainCommand
from faultsmith.training.folders import claim
from faultsmith.training.job import build_job


def run(settings: TrainCommand[SurrogateSettings], folder: Path) -> None:
    """Score the weights that a training would start from, unless `folder` holds the result."""
    with claim(folder, settings, source_files(settings)), torch.random.fork_rng([]):
        if not (folder / "metrics.json").exists():
            job = build_job(settings, folder)
            assert isinstance(job, SurrogateJob)
            scores = score_tests(job.module.network.eval().predict, job.tested, job.splits, folder)
            write_json(folder / "metrics.json", scores)
