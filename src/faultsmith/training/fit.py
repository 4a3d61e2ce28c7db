"""The one path by which every model is fitted, saved and scored."""

import inspect
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from faultsmith.config import Config
from faultsmith.errors import InputError
from faultsmith.files import atomic, write_json
from faultsmith.ledger import JOB, Ledger
from faultsmith.plugins import find_class
from faultsmith.progress import progress
from faultsmith.reporting import figures
from faultsmith.seeds import derive_seed
from faultsmith.training import checkpoints, ranks, workers
from faultsmith.training.folders import FINGERPRINT, SETTINGS, claim, clear
from faultsmith.training.job import Job
from faultsmith.training.privacy import provenance
from faultsmith.training.tracking import Tracker, wandb_run

log = logging.getLogger(__name__)
OTHER_MODELS = ("generator", "pretrained")  # the settings that name another model's checkpoint


def run(settings: Config, folder: Path) -> None:
    """Train in `folder`, carrying on from whatever the same job left there."""
    kind = _job_class(settings)
    given, (settings, sources) = settings, _vet(kind, settings, folder)
    origin = provenance(given, sources, [given[key] for key in (*OTHER_MODELS, "checkpoint") if given[key]])
    start = settings["checkpoint"] and checkpoints.locate(settings["checkpoint"])
    if start and start.resolve() != (folder / checkpoints.LAST).resolve():
        sources.append(start)
    if not ranks.is_leader():
        fit(settings, folder, origin)
        return
    with claim(folder, settings, sources) as ledger:
        if start and not start.exists():  # resuming in place, with other settings
            settings = settings | {"checkpoint": str(ledger.aside / checkpoints.LAST)}
        _set_damage_aside(ledger, kind, settings["model"])
        if (folder / "metrics.json").exists():
            log.info("%s is already finished", folder)
        elif (devices := settings["trainer"]["devices"]) > 1 and not ranks.launched_elsewhere():
            kind.share(settings, folder)
            workers.launch(fit, [settings, str(folder), origin], ranks.environments(devices))
        else:
            fit(settings, folder, origin)


def fit(settings: Config, place: Path | str, origin: Config) -> None:
    """Do one rank's share of the training. Rank 0 then scores the model, so that no run counts twice."""
    started, spec, folder = time.monotonic(), settings["model"], Path(place)
    last = folder / checkpoints.LAST
    with Ledger(folder, JOB).applied(), torch.random.fork_rng([]), _quiet_lightning():
        torch.manual_seed(derive_seed(settings["seed"], "weights"))
        job, trainer = _job_class(settings)(settings, folder), _trainer(settings, folder)
        start = last if last.exists() else settings["checkpoint"] and checkpoints.locate(settings["checkpoint"])
        about: Config = job.about | origin | {"role": job.role, "model": spec, "steps": trainer.max_steps}
        first_step, about["seconds"] = 0, 0.0
        if start:
            earlier = checkpoints.load(start, job.role, resuming=True)
            first_step, about["seconds"] = earlier.step, earlier.about["seconds"]
        log.info("Training %s in %s%s", spec["name"], folder, f", from step {first_step}" * bool(first_step))

        leader = ranks.is_leader()
        with wandb_run(settings if leader else {"logger": {"name": "csv"}}, folder, about["private"]) as remote:
            trainer.logger = tracker = Tracker(folder, first_step, remote)
            with progress(f"Training {spec['name']}", trainer.max_steps) as advance:
                trainer.callbacks.append(keeper := Keeper(last, about, tracker, advance))  # type: ignore[attr-defined]
                trainer.fit(job.module, datamodule=job.data, ckpt_path=start or None, weights_only=True)
            keeper.save(trainer)
            if not leader:
                return
            metrics, drawn = job.score(trained := checkpoints.load(last, job.role), folder)
            metrics |= {"training_seconds": trained.about["seconds"], "seconds": time.monotonic() - started}
            metrics = tracker.latest() | metrics
            paths = [folder / "figures" / f"{name}.png" for name in drawn]
            for figure, path in zip(drawn.values(), paths, strict=True):
                figures.save(figure, path)
            tracker.log_results(metrics, paths)
            write_json(folder / "metrics.json", metrics)  # last, as it marks the job finished
    log.info("Wrote %s and metrics.json", last)


class Keeper(Callback):
    """Shows progress, and saves the checkpoint and the log at every validation."""

    def __init__(self, path: Path, about: Config, tracker: Tracker, advance: Callable[[int], None]) -> None:
        self.path, self.about, self.tracker, self.advance = path, about, tracker, advance
        self.started = time.monotonic()

    def on_train_start(self, *_: Any) -> None:
        self.started = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.advance(trainer.global_step)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.save(trainer)

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        seconds = self.about["seconds"] + time.monotonic() - self.started
        checkpoint[checkpoints.KEY] = self.about | {"format": checkpoints.FORMAT, "seconds": seconds}

    def save(self, trainer: Trainer) -> None:
        """Save atomically. Every rank must call this; only the first writes."""
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.path, weights_only=False)
            return
        self.tracker.write()  # first: a resumed training drops rows past its checkpoint, but cannot make up lost ones
        with atomic(self.path) as scratch:
            trainer.save_checkpoint(scratch, weights_only=False)


def _set_damage_aside(ledger: Ledger, kind: type[Job], spec: Config) -> None:
    """Start afresh if the folder's own checkpoint was damaged or lost, as by a broken copy."""
    if (ledger.folder / checkpoints.LAST).exists() or (ledger.folder / "metrics.json").exists():
        try:
            if changed := _changes(kind, spec, checkpoints.load(ledger.folder, kind.role, resuming=True)):
                raise InputError(f"the checkpoint in {ledger.folder} has {', '.join(changed)}")
        except InputError as error:
            log.warning("Training again: %s", error)
            clear(ledger, keep=(SETTINGS, FINGERPRINT))


def _changes(kind: type[Job], spec: Config, earlier: checkpoints.Checkpoint) -> list[str]:
    keys = f"name optimizer {kind.structure}".split()
    return [f"model.{key}={earlier.model.get(key)}" for key in keys if earlier.model.get(key) != spec.get(key)]


def _job_class(settings: Config) -> type[Job]:
    return find_class("job", settings["model"]["job"])


def _trainer(settings: Config, folder: Path) -> Trainer:
    options = dict(settings["trainer"])
    if unknown := options.keys() - inspect.signature(Trainer).parameters.keys():
        raise InputError(f"unknown setting trainer.{unknown.pop()}")
    options["max_steps"] = options["max_steps"] or settings["model"]["steps"]
    options["val_check_interval"] = min(options["val_check_interval"], options["max_steps"])
    options["log_every_n_steps"] = min(options["log_every_n_steps"], options["max_steps"])
    if options["accelerator"] == "auto":
        # Apple's GPUs lack the float64 that the physics needs.
        options["accelerator"] = "cuda" if torch.cuda.device_count() >= options["devices"] else "cpu"
    fixed: Config = {
        "default_root_dir": folder,
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "use_distributed_sampler": False,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
    }
    if options["devices"] > 1:  # buffers hold scaling, which is the same on all ranks
        fixed["strategy"] = DDPStrategy(broadcast_buffers=False)
    try:
        return Trainer(**(fixed | options))
    except (MisconfigurationException, ValueError) as error:
        raise InputError(f"trainer: {error}") from None


def _vet(kind: type[Job], settings: Config, folder: Path) -> tuple[Config, list[Path]]:
    """Find what mistakes can be found before the folder's earlier results are moved aside."""
    spec = settings["model"]
    others = [key for key in OTHER_MODELS if settings[key]]
    if unused := [key for key in others if key != kind.builds_on]:
        raise InputError(f"model={spec['name']} has no use for {unused[0]}=...; to resume, use checkpoint=...")
    with _quiet_lightning(), torch.random.fork_rng([]):
        steps = _trainer(settings, folder).max_steps
        settings, sources = kind.review(settings)
    if path := settings["checkpoint"]:
        earlier = checkpoints.load(path, kind.role, resuming=True)
        if differences := _changes(kind, spec, earlier) + kind.differences(settings, earlier):
            raise InputError(f"{path} was trained with {', '.join(differences)}; resume it with the same")
        if earlier.step > steps:
            raise InputError(f"{path} is at step {earlier.step}, past trainer.max_steps={steps}")
    return settings, sources + [checkpoints.locate(settings[key]) for key in others]


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners, and its advice on loaders and epochs, which batches drawn by step do not need."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        warnings.filterwarnings("ignore", "Grad strides do not match")  # of 1 x 1 kernels, whose strides mean nothing
        yield
