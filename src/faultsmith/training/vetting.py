"""Find what mistakes can be found before a folder's earlier results are moved aside."""

from pathlib import Path

import torch

from faultsmith.config import Config
from faultsmith.errors import InputError
from faultsmith.training import checkpoints
from faultsmith.training.boards import check_logger
from faultsmith.training.job import Job
from faultsmith.training.trainers import build_trainer

OTHER_MODELS = ("generator", "pretrained")  # the settings that name another model's checkpoint


def vet(kind: type[Job], settings: Config, folder: Path) -> tuple[Config, list[Path]]:
    """Return the settings to train with, and the files that the training reads, but for the folder's own checkpoint."""
    spec = settings["model"]
    others = [key for key in OTHER_MODELS if settings[key]]
    if unused := [key for key in others if key != kind.builds_on]:
        raise InputError(f"model={spec['name']} has no use for {unused[0]}=...; to resume, use checkpoint=...")
    if settings["data"].get("faults") and spec["job"] != "monitor":
        raise InputError(f"model={spec['name']} has no use for data.faults=...; model=monitor has")
    check_logger(settings["logger"])
    with torch.random.fork_rng([]):
        steps = build_trainer(settings, folder).max_steps
        settings, sources = kind.review(settings)
    sources = sources + [checkpoints.locate(settings[key]) for key in others]
    if path := settings["checkpoint"]:
        earlier = checkpoints.load(path, kind.role, resuming=True)
        if differences := structural_changes(kind, settings["model"], earlier) + kind.differences(settings, earlier):
            raise InputError(f"{path} was trained with {', '.join(differences)}; resume it with the same")
        if earlier.step > steps:
            raise InputError(f"{path} is at step {earlier.step}, past trainer.max_steps={steps}")
        if (start := checkpoints.locate(path)).resolve() != (folder / checkpoints.LAST).resolve():
            sources.append(start)
    return settings, sources


def structural_changes(kind: type[Job], spec: Config, earlier: checkpoints.Checkpoint) -> list[str]:
    """Name the checkpoint's settings by which its weights do not fit the model `spec`."""
    keys = f"name optimizer {kind.structure}".split()
    return [f"model.{key}={earlier.model.get(key)}" for key in keys if earlier.model.get(key) != spec.get(key)]
