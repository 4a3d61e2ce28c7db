"""The LightningModules and their data, for a Trainer of your own, and the bases of your own networks."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from faultsmith import config
from faultsmith.absorber.networks.ensemble import Ensemble
from faultsmith.absorber.networks.module import EnsembleModule
from faultsmith.diagnosis.module import GRUModule
from faultsmith.diagnosis.network import Diagnoser
from faultsmith.diffusion.module import CDDPM, PgCDDPM
from faultsmith.errors import InputError
from faultsmith.flowsheet.surrogates.direct import Direct
from faultsmith.flowsheet.surrogates.module import SurrogateModule
from faultsmith.flowsheet.surrogates.surrogate import Surrogate
from faultsmith.monitoring.module import MonitorModule
from faultsmith.operation.module import OperationModule
from faultsmith.settings.training import TrainCommand
from faultsmith.training.datamodule import SteppedData
from faultsmith.training.job import build_job, job_class
from faultsmith.training.learner import Learner
from faultsmith.training.privacy import provenance
from faultsmith.training.vetting import vet_model

__all__ = [
    "CDDPM",
    "Diagnoser",
    "Direct",
    "Ensemble",
    "EnsembleModule",
    "GRUModule",
    "MonitorModule",
    "OperationModule",
    "Parts",
    "PgCDDPM",
    "SteppedData",
    "Surrogate",
    "SurrogateModule",
    "assemble",
]


class Parts(NamedTuple):
    """What `Trainer.fit` takes."""

    module: Learner
    data: SteppedData


def assemble(model: str = "pgcddpm", *, overrides: Sequence[str] = ()) -> Parts:
    """Build a model's data, and its module scaled to them, as `faultsmith train` does with the same overrides."""
    given = config.load("train", [f"model={model}", *overrides]).as_a(TrainCommand)
    if given.checkpoint:
        raise InputError("checkpoint= is for faultsmith train; give ckpt_path to your Trainer's fit")
    with tempfile.TemporaryDirectory() as scratch, torch.random.fork_rng([]):
        settings, sources = vet_model(job_class(given), given)
        job = build_job(settings, Path(scratch))
    job.module.about |= provenance(given, sources, list(given.other_models.values()))
    return Parts(job.module, job.data)
