"""The callback that saves a training as it goes."""

import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from faultsmith.errors import InputError
from faultsmith.files import atomic
from faultsmith.training import checkpoints
from faultsmith.training.tracking import Tracker
from faultsmith.training.trainers import is_out_of_time


class Saver(Callback):
    """Shows progress, and saves the log and the checkpoint at every validation. It must be the last callback."""

    def __init__(self, path: Path, about: dict[str, Any], tracker: Tracker, advance: Callable[[int], None]) -> None:
        self.path, self.about, self.tracker, self.advance = path, about, tracker, advance
        self.started, self.on_sigterm = time.monotonic(), signal.getsignal(signal.SIGTERM)
        self.saved_step: int | None = None
        self.cpu_started = time.process_time()

    def on_train_start(self, *_: Any) -> None:
        self.started, self.cpu_started = time.monotonic(), time.process_time()
        if threading.current_thread() is threading.main_thread():
            # Lightning's handler waits for the other ranks, which may be gone.
            signal.signal(signal.SIGTERM, self.on_sigterm)

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        # Lightning logs by this count, which falls one behind on resuming from a validation out of turn.
        trainer.fit_loop.epoch_loop._batches_that_stepped = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.advance(trainer.global_step)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.sanity_checking:
            if trainer.should_stop and not is_out_of_time(trainer):  # stopped early, on purpose
                self.about["steps"] = trainer.global_step
            self.save(trainer)

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        seconds = self.about["seconds"] + time.monotonic() - self.started
        cpu_seconds = self.about["cpu_seconds"] + time.process_time() - self.cpu_started
        checkpoint[checkpoints.KEY] = self.about | {"seconds": seconds, "cpu_seconds": cpu_seconds}
        checkpoint.get("callbacks", {}).pop("Timer", None)  # each start gets the whole of trainer.max_time

    def save(self, trainer: Trainer) -> None:
        """Save atomically. Every rank must call this; only the first writes."""
        self.saved_step = trainer.global_step
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.path, weights_only=False)
            return
        self.tracker.write()  # first: a resumed training drops rows past its checkpoint, but cannot make up lost ones
        with atomic(self.path) as scratch:
            trainer.save_checkpoint(scratch, weights_only=False)
            if objects := torch.serialization.get_unsafe_globals_in_checkpoint(scratch):
                raise InputError(f"a callback's state holds {objects[0]}; checkpoints take only primitives and tensors")
