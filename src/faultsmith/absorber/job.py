"""The training job of an absorber model."""

import logging
from pathlib import Path

from faultsmith.absorber import figures
from faultsmith.absorber.column import Absorber
from faultsmith.absorber.networks.ensemble import build_ensemble
from faultsmith.absorber.networks.module import EnsembleModule
from faultsmith.absorber.runs import StepRuns, resample
from faultsmith.absorber.scores import score
from faultsmith.errors import InputError
from faultsmith.records.writing import write_table
from faultsmith.settings.data import AbsorberData, TableData
from faultsmith.settings.models import AbsorberSettings
from faultsmith.settings.training import TrainCommand
from faultsmith.training.checkpoints import DYNAMICS, Checkpoint
from faultsmith.training.folders import table_files
from faultsmith.training.job import Job, Scores

log = logging.getLogger(__name__)


class AbsorberJob(Job[AbsorberSettings]):
    """Trains the members of `model.ensemble` as one batched model."""

    role, structure = DYNAMICS, "network options uncoupled cell width layers latent learning_rate ensemble"
    module: EnsembleModule

    def __init__(self, settings: TrainCommand[AbsorberSettings], folder: Path) -> None:
        self.spec, column = settings.model, Absorber(settings.process)
        self.runs = StepRuns.of(column, settings)
        self.counts, self.kept_out = resample(len(self.runs.labels), self.spec.ensemble)
        inputs, outlets = self.runs.inputs[~self.kept_out], self.runs.outlets[~self.kept_out]
        self.module = EnsembleModule(build_ensemble(column, self.spec, len(self.counts)), settings.seed)
        self.module.about["process"]["table"] = settings.table
        self.data = self.module.serve(inputs, outlets, self.counts[:, ~self.kept_out])

    @classmethod
    def review(cls, settings: TrainCommand[AbsorberSettings]) -> tuple[TrainCommand[AbsorberSettings], list[Path]]:
        process, data, spec = settings.process, settings.data, settings.model
        if process.get("family") != "absorber" or not isinstance(data, AbsorberData | TableData):
            raise InputError(f"model={spec.name} needs process=absorber, with data=absorber or data=table")
        files, column = table_files(data), Absorber(process)
        build_ensemble(column, spec, 1)
        resample(len(StepRuns.of(column, settings).labels) if files else data.as_a(AbsorberData).runs, spec.ensemble)
        return settings, files

    @classmethod
    def differences(cls, settings: TrainCommand[AbsorberSettings], earlier: Checkpoint) -> list[str]:
        then = earlier.about["process"]
        return [f"process.{key}={then[key]}" for key in ("times", "constants") if then[key] != settings.process[key]]

    def score(self, checkpoint: Checkpoint, folder: Path) -> Scores:
        network = checkpoint.fill(self.module.network)
        metrics, predictions, members = score(network, self.runs, self.counts, self.kept_out, self.spec.ensemble)
        write_table(folder / "predictions.csv", [predictions])
        write_table(folder / "members.csv", [members])
        if metrics["r2"] < 0:
            log.warning("R2 is %.3g: on runs that it did not see, the model is worse than their mean", metrics["r2"])
        return metrics, {"parity": figures.parity({self.spec.name: predictions})}
