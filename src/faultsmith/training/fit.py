"""The one path by which every model is fitted, saved and scored."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer

from faultsmith.errors import FaultsmithError, InputError
from faultsmith.files import write_json
from faultsmith.ledger import JOB, Ledger
from faultsmith.progress import progress
from faultsmith.reporting import figures
from faultsmith.settings.models import ModelSettings
from faultsmith.settings.training import LoggerSettings, TrainCommand
from faultsmith.training import checkpoints, ranks, workers
from faultsmith.training.boards import open_board
from faultsmith.training.devices import Devices, computing_on
from faultsmith.training.folders import FINGERPRINT, SETTINGS, claim, clear
from faultsmith.training.job import Job, build_job, job_class
from faultsmith.training.privacy import provenance
from faultsmith.training.saving import Saver
from faultsmith.training.tracking import Tracker
from faultsmith.training.trainers import build_trainer, is_out_of_time, quiet_lightning, true_endings
from faultsmith.training.vetting import structural_changes, vet

log = logging.getLogger(__name__)
TIMES = ("seconds", "cpu_seconds")  # spent on training, over all its starts


@quiet_lightning()
def run(settings: TrainCommand, folder: Path) -> None:
    """Train in `folder`, carrying on from whatever the same job left there."""
    with ranks.briefing(build_trainer(settings, folder)) as brief:
        if ranks.is_leader():
            _lead(settings, folder, brief)
        elif arguments := brief(None):
            fit(*arguments)


def _lead(given: TrainCommand, folder: Path, brief: ranks.Brief) -> None:
    """Settle the folder, and only then let the other ranks start."""
    kind, devices = job_class(given), len(Devices.of(given))
    settings, sources = vet(kind, given, folder)
    origin = provenance(given, sources, [*given.other_models.values(), *filter(None, [given.checkpoint])])
    start = settings.checkpoint and checkpoints.locate(settings.checkpoint)
    with claim(folder, settings, sources) as ledger:
        if start and not start.exists():  # resuming in place, with other settings
            settings = replace(settings, checkpoint=str(ledger.aside / checkpoints.LAST))
        _set_damage_aside(ledger, kind, settings.model)
        if (folder / "metrics.json").exists():
            log.info("%s is already finished", folder)
            return
        if devices > 1 or ranks.launched_elsewhere():
            kind.share(settings, folder)
        if devices > 1 and not ranks.launched_elsewhere():
            workers.launch(fit, [settings, str(folder), origin], ranks.environments(devices))
        else:
            brief([settings, str(folder), origin])
            fit(settings, folder, origin)


@quiet_lightning()
def fit(settings: TrainCommand, place: Path | str, origin: dict[str, bool]) -> None:
    """Do one rank's share of the training. Rank 0 then scores the model, so that no run counts twice."""
    started, spec, folder = time.monotonic(), settings.model, Path(place)
    last, leader = folder / checkpoints.LAST, ranks.is_leader()
    trainer = build_trainer(settings, folder)
    with Ledger(folder, JOB).applied(), torch.random.fork_rng([]), computing_on(trainer.strategy.root_device):
        job = build_job(settings, folder)
        about: dict[str, Any] = {**origin, "steps": trainer.max_steps, **dict.fromkeys(TIMES, 0.0)}
        start = last if last.exists() else settings.checkpoint and checkpoints.locate(settings.checkpoint)
        first_step, only_scores_missing = 0, False
        if start:
            earlier = checkpoints.load(start, job.role, resuming=True)
            first_step = earlier.step
            about |= {key: earlier.about.get(key, 0.0) for key in TIMES}
            about |= {key: True for key in origin if earlier.about.get(key)}  # its weights go into this training
            only_scores_missing = start == last and earlier.step >= earlier.about["steps"]
        if leader:
            resumed = f", from step {first_step}" * bool(first_step)
            log.info("Training %s on %s in %s%s", spec.name, Devices.of(settings), folder, resumed)

        watched = settings if leader else replace(settings, logger=LoggerSettings(name="csv"))
        with open_board(watched, folder, about["private"], first_step) as board:
            tracker = Tracker(folder, first_step, board)
            if not only_scores_missing:
                _train(trainer, job, about, tracker, start or None)
            if not leader:
                return
            metrics, drawn = job.score(trained := checkpoints.load(last, job.role, trust=settings.trusted), folder)
            metrics |= {f"training_{key}": trained.about.get(key, 0.0) for key in TIMES}
            metrics["seconds"] = time.monotonic() - started
            metrics = tracker.latest() | metrics
            paths = [folder / "figures" / f"{name}.png" for name in drawn]
            for figure, path in zip(drawn.values(), paths, strict=True):
                figures.save(figure, path)
            board.conclude(metrics, paths)
            write_json(folder / "metrics.json", metrics)  # last, as it marks the job finished
    log.info("Wrote %s and metrics.json", last)


def _train(trainer: Trainer, job: Job, about: dict[str, Any], tracker: Tracker, start: Path | None) -> None:
    trainer.logger = tracker
    with progress(f"Training {job.module.spec.name}", trainer.max_steps) as advance, true_endings():
        saver = Saver(tracker.path.parent / checkpoints.LAST, about, tracker, advance)
        trainer.callbacks.append(saver)  # type: ignore[attr-defined]
        trainer.fit(job.module, datamodule=job.data, ckpt_path=start, weights_only=True)
    if about["steps"] > trainer.global_step and is_out_of_time(trainer):
        if saver.saved_step != trainer.global_step:
            saver.save(trainer)
        raise FaultsmithError(
            f"trainer.max_time ran out at step {trainer.global_step} of {trainer.max_steps}; "
            f"repeat the command with hydra.run.dir={tracker.path.parent} to carry on"
        )
    about["steps"] = trainer.global_step
    saver.save(trainer)


def _set_damage_aside(ledger: Ledger, kind: type[Job], spec: ModelSettings) -> None:
    """Start afresh if the folder's own checkpoint was damaged or lost, as by a broken copy."""
    if (ledger.folder / checkpoints.LAST).exists() or (ledger.folder / "metrics.json").exists():
        try:
            if changed := structural_changes(kind, spec, checkpoints.load(ledger.folder, kind.role, resuming=True)):
                raise InputError(f"the checkpoint in {ledger.folder} has {', '.join(changed)}")
        except InputError as error:
            log.warning("Training again: %s", error)
            clear(ledger, keep=(SETTINGS, FINGERPRINT))
