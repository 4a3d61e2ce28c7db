"""`faultsmith train`: the one path by which every model is fitted, saved and scored."""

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
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from faultsmith.config import Config
from faultsmith.data.datamodule import RunsDataModule
from faultsmith.data.simulation import derive_seed
from faultsmith.diagnosis.network import Diagnoser
from faultsmith.diffusion.denoiser import Denoiser
from faultsmith.errors import InputError
from faultsmith.evaluation import figures
from faultsmith.evaluation.intervals import prefixed
from faultsmith.files import atomic, write_json
from faultsmith.jobs import checkpoints, ranks
from faultsmith.jobs.diagnosers import DiagnoserJob, adopt_process
from faultsmith.jobs.folders import claim
from faultsmith.jobs.generators import GeneratorJob
from faultsmith.jobs.plant import Plant, source_files
from faultsmith.jobs.tracking import Tracker, wandb_run
from faultsmith.processes import load_process
from faultsmith.progress import progress

log = logging.getLogger(__name__)
# The settings that give a checkpoint's weights their meaning.
STRUCTURE = (
    "widths",
    "memory",
    "drivers_first",
    "prediction",
    "schedule",
    "channels",
    "width",
    "layers",
    "pooling",
    "optimizer",
)


def run(settings: Config, folder: Path) -> None:
    """Train in `folder`, carrying on from whatever the same job left there."""
    sources = source_files(settings)
    if settings["generator"]:
        sources.append(checkpoints.locate(settings["generator"]))
        settings = adopt_process(settings)
    start = settings["checkpoint"] and checkpoints.locate(settings["checkpoint"])
    if start and start.resolve() != (folder / checkpoints.LAST).resolve():
        sources.append(start)
    _vet(settings, folder)
    if not ranks.is_leader():
        fit(settings, folder)
        return
    with claim(folder, settings, sources) as aside:
        if aside and start and not start.exists():  # resuming in place, with other settings
            settings = settings | {"checkpoint": str(aside / checkpoints.LAST)}
        if (folder / "metrics.json").exists():
            log.info("%s is already finished", folder)
        elif settings["trainer"]["devices"] > 1 and not ranks.launched_elsewhere():
            Plant.of(settings, folder)  # calibrates once, for all ranks
            ranks.launch(settings, folder)
        else:
            fit(settings, folder)


def fit(settings: Config, folder: Path) -> None:
    """Do one rank's share of the training. Rank 0 then scores the model, so that no run counts twice."""
    started, spec, last = time.monotonic(), settings["model"], folder / checkpoints.LAST
    with torch.random.fork_rng([]), _quiet_lightning():
        torch.manual_seed(derive_seed(settings["seed"], "weights"))
        kind = DiagnoserJob if spec["name"] in checkpoints.DIAGNOSERS else GeneratorJob
        job = kind(settings, Plant.of(settings, folder))
        trainer = _trainer(settings, folder)
        start = last if last.exists() else settings["checkpoint"] and checkpoints.locate(settings["checkpoint"])
        first_step = 0
        if start:
            earlier = checkpoints.load(start, (spec["name"],), resuming=True)
            first_step, job.private = earlier.step, job.private or earlier.private
        log.info("Training %s in %s%s", spec["name"], folder, f", from step {first_step}" * bool(first_step))
        data = RunsDataModule(job.runs, spec["batch_size"], settings["seed"])
        data.setup("fit")
        train = data.splits["train"]
        job.module.prepare(train)
        about = checkpoints.describe(job.process, spec, job.coverage(train), job.private, trainer.max_steps)

        leader = ranks.is_leader()
        with wandb_run(settings if leader else {"logger": {"name": "csv"}}, folder, job.private) as remote:
            trainer.logger = tracker = Tracker(folder, first_step, remote)
            with progress(f"Training {spec['name']}", trainer.max_steps) as advance:
                trainer.callbacks.append(keeper := Keeper(last, about, tracker, advance))  # type: ignore[attr-defined]
                trainer.fit(job.module, datamodule=data, ckpt_path=start or None, weights_only=True)
            keeper.save(trainer)
            if not leader:
                return
            metrics, drawn = job.score(checkpoints.load(last, (spec["name"],)), train, folder)
            if job.plant.calibration:
                metrics |= prefixed("calibration", job.plant.calibration.metrics)
            metrics = tracker.latest() | metrics | {"seconds": time.monotonic() - started}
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

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.advance(trainer.global_step)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.save(trainer)

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint[checkpoints.KEY] = self.about

    def save(self, trainer: Trainer) -> None:
        """Save atomically. Every rank must call this; only the first writes."""
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.path, weights_only=False)
            return
        with atomic(self.path) as scratch:
            trainer.save_checkpoint(scratch, weights_only=False)
        self.tracker.write()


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
    try:
        return Trainer(**(fixed | options))
    except (MisconfigurationException, ValueError) as error:
        raise InputError(f"trainer: {error}") from None


def _vet(settings: Config, folder: Path) -> None:
    """Find what mistakes can be found before the folder's earlier results are moved aside."""
    spec, process = settings["model"], load_process(settings["process"])
    with _quiet_lightning(), torch.random.fork_rng([]):
        steps = _trainer(settings, folder).max_steps
        (Diagnoser if spec["name"] in checkpoints.DIAGNOSERS else Denoiser)(process, spec)
    if not (path := settings["checkpoint"]):
        return
    earlier = checkpoints.load(path, (spec["name"],), resuming=True)
    then = earlier.process.spec
    differences = [f"model.{key}={earlier.model[key]}" for key in STRUCTURE if earlier.model.get(key) != spec.get(key)]
    differences += [f"process.{key}={then[key]}" for key in ("name", "rows", "dt") if then[key] != process.spec[key]]
    if "calibrated" in then and "calibrated" not in process.spec and settings["data"]["name"] == "simulated":
        differences.append("equations calibrated on a plant's data")
    if differences:
        raise InputError(f"{path} was trained with {', '.join(differences)}; resume it with the same")
    if earlier.step > steps:
        raise InputError(f"{path} is at step {earlier.step}, past trainer.max_steps={steps}")


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners, and its advice on loaders and epochs, which batches drawn by step do not need."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        yield
