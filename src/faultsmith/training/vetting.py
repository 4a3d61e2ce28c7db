"""Find what mistakes can be found before a folder's earlier results are moved aside."""

import sys
from pathlib import Path

import torch

from faultsmith.errors import InputError
from faultsmith.plugins import own_class
from faultsmith.settings.data import TableData
from faultsmith.settings.models import ModelSettings, Pluggable
from faultsmith.settings.training import TrainCommand
from faultsmith.training import checkpoints
from faultsmith.training.boards import check_logger
from faultsmith.training.job import Job
from faultsmith.training.trainers import build_trainer


def vet_model(kind: type[Job], settings: TrainCommand) -> tuple[TrainCommand, list[Path]]:
    """Return the settings to build the model and its data with, and the files that they read."""
    spec, others = settings.model, settings.other_models
    if unused := [key for key in others if key != kind.builds_on]:
        raise InputError(f"model={spec.name} has no use for {unused[0]}=...; to resume, use checkpoint=...")
    if isinstance(settings.data, TableData) and settings.data.faults and spec.job != "monitor":
        raise InputError(f"model={spec.name} has no use for data.faults=...; model=monitor has")
    for other in others.values():
        checkpoints.load(other, resuming=True, trust=settings.trusted).check_trust()
    with torch.random.fork_rng([]):
        settings, sources = kind.review(settings)
    sources = sources + [checkpoints.locate(path) for path in others.values()]
    if isinstance(spec, Pluggable) and spec.own_network:  # an edit to it makes another job
        module = sys.modules[own_class(spec.own_network, torch.nn.Module).__module__]
        sources += [Path(file) for file in [getattr(module, "__file__", None)] if file]
    return settings, sources


def vet(kind: type[Job], settings: TrainCommand, folder: Path) -> tuple[TrainCommand, list[Path]]:
    """Return the settings to train with, and the files that the training reads, but for the folder's own checkpoint."""
    check_logger(settings.logger)
    with torch.random.fork_rng([]):
        steps = build_trainer(settings, folder).max_steps
    settings, sources = vet_model(kind, settings)
    if path := settings.checkpoint:
        earlier = checkpoints.load(path, kind.role, resuming=True)
        if differences := structural_changes(kind, settings.model, earlier) + kind.differences(settings, earlier):
            raise InputError(f"{path} was trained with {', '.join(differences)}; resume it with the same")
        if earlier.step > steps:
            raise InputError(f"{path} is at step {earlier.step}, past trainer.max_steps={steps}")
        if (start := checkpoints.locate(path)).resolve() != (folder / checkpoints.LAST).resolve():
            sources.append(start)
    return settings, sources


def structural_changes(kind: type[Job], spec: ModelSettings, earlier: checkpoints.Checkpoint) -> list[str]:
    """Name the checkpoint's settings by which its weights do not fit the model `spec`."""
    return earlier.changes(spec, f"name optimizer {kind.structure}".split())
