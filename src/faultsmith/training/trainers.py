"""Build Lightning's Trainer from the settings, and run it."""

import inspect
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, Timer
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from faultsmith.errors import InputError
from faultsmith.settings.training import TrainCommand
from faultsmith.training import ranks
from faultsmith.training.devices import Devices

SET_ELSEWHERE = {"callbacks": "callbacks=", "logger": "logger=", "default_root_dir": "hydra.run.dir="}
LONGEST_WAIT = timedelta(hours=2)  # of the other ranks, while the first calibrates
# Warnings about what is so by design.
EXPECTED = (
    "The '.*_dataloader' does not have many workers",  # batches are drawn from tensors in memory
    "You're resuming from a checkpoint that ended before the epoch",  # a batch depends on its step alone
    "It is recommended to use `self.log.*sync_dist=True",  # every rank validates on all the data
    "`broadcast_buffers` is deprecated",  # its successor needs torch 2.13
    "GPU available but not used",  # the CPU was asked for
    "Grad strides do not match",  # of 1 x 1 kernels, whose strides mean nothing
    "The `srun` command is available on your system but is not used",  # we start the ranks
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",  # Lightning's own use of torch
)


def build_trainer(settings: TrainCommand, folder: Path) -> Trainer:
    """Return a Trainer that counts in steps, with the user's callbacks."""
    options, devices = settings.trainer.plain(), Devices.of(settings)
    if unknown := options.keys() - inspect.signature(Trainer).parameters.keys():
        raise InputError(f"unknown setting trainer.{unknown.pop()}")
    if taken := [key for key in SET_ELSEWHERE if key in options]:
        raise InputError(f"in place of trainer.{taken[0]}, give {SET_ELSEWHERE[taken[0]]}...")
    options["max_steps"] = settings.trainer.max_steps or settings.model.steps
    for interval in ("val_check_interval", "log_every_n_steps"):
        options[interval] = min(options[interval], options["max_steps"])
    options |= devices.arguments()
    options["strategy"] = _strategy(options.get("strategy", "auto"), len(devices), options.get("num_nodes", 1))
    callbacks = [_callback(name, spec) for name, spec in settings.callbacks.items() if spec is not None]
    defaults: dict[str, Any] = {
        # New at each start: under SLURM, Lightning loads any hpc_ckpt file that it finds here, whoever left it.
        "default_root_dir": folder / "lightning" / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}",
        "callbacks": callbacks,
        "logger": False,
        "enable_checkpointing": any(isinstance(each, ModelCheckpoint) for each in callbacks),
        "enable_progress_bar": any(isinstance(each, ProgressBar) for each in callbacks),
        "enable_model_summary": False,
        "use_distributed_sampler": False,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
    }
    try:
        trainer = Trainer(**(defaults | options))
        if isinstance(trainer.strategy, DDPStrategy) and trainer.strategy.cluster_environment:
            trainer.strategy.cluster_environment.validate_settings(len(devices), trainer.num_nodes)
    except (MisconfigurationException, ValueError, RuntimeError) as error:
        raise InputError(f"trainer: {error}") from None
    return trainer


def is_out_of_time(trainer: Trainer) -> bool:
    """Whether `trainer.max_time` has stopped the training before its last step."""
    left = [each.time_remaining() for each in trainer.callbacks if isinstance(each, Timer)]  # type: ignore[attr-defined]
    expired = any(seconds is not None and seconds <= 0 for seconds in left)
    return trainer.should_stop and trainer.global_step < trainer.max_steps and trainer.strategy.broadcast(expired)


@contextmanager
def true_endings() -> Iterator[None]:
    """Undo Lightning's exits: it ends with code 1 on Ctrl-C, and with 0 on SIGTERM."""
    try:
        yield
    except SIGTERMException:
        sys.exit(143)
    except SystemExit as ending:
        if isinstance(ending.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's banners, and the warnings that are `EXPECTED`."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for message in EXPECTED:
            warnings.filterwarnings("ignore", message)
        yield


def _strategy(name: str, devices: int, nodes: int) -> DDPStrategy | str:
    """Every kind of DDP, such as ddp_spawn, is plain DDP here, since Lightning does not start the ranks."""
    if name != "auto" and not str(name).startswith("ddp"):
        raise InputError(f"trainer.strategy={name} is not supported; several devices use DDP")
    if nodes != 1 and not ranks.launched_elsewhere():
        raise InputError(f"trainer.num_nodes={nodes} needs torchrun or srun to start the ranks")
    if devices == nodes == 1:
        if not ranks.is_leader():
            raise InputError("several ranks were started; set trainer.devices to their number on each node")
        return "auto"
    return DDPStrategy(
        cluster_environment=ranks.cluster_environment(),
        timeout=LONGEST_WAIT,
        broadcast_buffers=False,  # they hold scaling, which is the same on all ranks
        find_unused_parameters=name.endswith("unused_parameters_true"),
    )


def _callback(name: str, spec: Any) -> Callback:
    try:
        callback = instantiate(spec, _convert_="all") if isinstance(spec, dict) else None
    except InstantiationException as error:
        raise InputError(f"callbacks.{name}: {' '.join(str(error.__cause__ or error).split())}") from None
    if not isinstance(callback, Callback):
        raise InputError(f"callbacks.{name}._target_ must name a Callback of lightning.pytorch")
    return callback
