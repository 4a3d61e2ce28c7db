"""The base of every LightningModule here."""

import math
from collections.abc import Callable, Collection
from os import PathLike, fspath
from typing import Any, ClassVar, Self

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn

from faultsmith.errors import InputError, NumericalError
from faultsmith.seeds import derive_seed
from faultsmith.settings.models import ModelSettings
from faultsmith.training import checkpoints
from faultsmith.training.checkpoints import Checkpoint
from faultsmith.training.devices import computing_on
from faultsmith.training.muon import Muon
from faultsmith.training.recorded import RecordedStep, record_step
from faultsmith.training.schedule import WarmUpAndDecay


class Learner(LightningModule):
    """Optimises `network` on the terms of `losses`.

    The learning rate and the random numbers depend on the step alone, so a resumed training
    reaches the same weights as an unbroken one. A GPU replays `losses` without its Python, so whatever changes from
    step to step must be a tensor that is changed in place.
    """

    role: ClassVar[str]  # what its checkpoint is for
    network: nn.Module
    losses: Callable[..., dict[str, Tensor]]  # of a batch's parts: the total as "loss", and terms worth logging
    recorded: RecordedStep | None = None

    def __init__(self, spec: ModelSettings, seed: int) -> None:
        super().__init__()
        self.spec, self.seed, self.last_step = spec, seed, spec.steps
        self.about: dict[str, Any] = {}  # what its checkpoint holds besides: "process" and "coverage" at least

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | PathLike[str],
        map_location: torch.device | str = "cpu",
        *,
        trust: Collection[str] = (),
    ) -> Self:
        """Open a checkpoint of any Trainer's, or a run's folder, as the commands do: no code of the file's runs.

        `trust` names the class of its network, if that is from outside faultsmith.
        """
        checkpoint = checkpoints.load(fspath(checkpoint_path), cls.role, trust=trust)
        with torch.random.fork_rng([]), computing_on(torch.device(map_location)):
            module = cls.described_by(checkpoint, checkpoint.about.get("seed", 0))
            checkpoint.fill(module.network).train()
        if not isinstance(module, cls):
            raise InputError(f"{checkpoint_path} holds a {type(module).__name__}, which is no {cls.__name__}")
        module.about = checkpoint.about
        return module.to(map_location)

    @classmethod
    def described_by(cls, checkpoint: Checkpoint, seed: int) -> "Learner":
        """Build the untrained module that a checkpoint's weights fit."""
        raise NotImplementedError

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        rate, decay = self.spec.learning_rate, self.spec.weight_decay
        optimizer: torch.optim.Optimizer
        if self.spec.optimizer == "muon":
            optimizer = Muon(self.parameters(), rate)
        else:
            optimizer = torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, foreach=True)
        steps = self.trainer.max_steps if self.trainer.max_steps > 0 else self.trainer.estimated_stepping_batches
        self.last_step = int(steps) if 0 < steps < math.inf else self.spec.steps
        scheduler = WarmUpAndDecay(optimizer, self.last_step if self.spec.decay else None)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_start(self) -> None:
        self.first_step = self.global_step
        for config in self.trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, WarmUpAndDecay):
                config.scheduler.go_to(self.global_step)

    def on_train_batch_start(self, batch: tuple[Any, ...], index: int) -> None:
        if self.global_step == self.first_step:
            self.recorded = record_step(self.trainer, self.losses, batch)

    def on_train_end(self) -> None:
        self.recorded = None

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.recorded and not loss.requires_grad:
            self.recorded.backward()
        else:
            super().backward(loss, *args, **kwargs)

    def training_step(self, batch: tuple[Any, ...]) -> Tensor:
        step = self.global_step
        self.reseed(f"step {step} rank {self.global_rank}")
        terms = (self.recorded or self.losses)(*batch)
        # Looking at a value waits for the device, so it happens only when a line is logged.
        if (step + 1) % self.trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
            if not terms["loss"].isfinite():
                raise self.diverged()
            self.log_dict({f"train/{name}": term for name, term in terms.items()})
        return terms["loss"]

    def reseed(self, purpose: str) -> None:
        """Seed this device's random numbers. torch.manual_seed is too slow to call at every step."""
        seed = derive_seed(self.seed, purpose)
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not all(weight.isfinite().all() for weight in self.parameters()):
            raise self.diverged()
        own = {"role": self.role, "model": self.spec.plain(), "seed": self.seed, "format": checkpoints.FORMAT}
        # Only our own training knows what went into it, and says so through its Saver.
        unknown = {"private": True, "steps": self.global_step, "seconds": 0.0}
        checkpoint[checkpoints.KEY] = (
            {"from_tables": False} | self.about | own | unknown | checkpoint.get(checkpoints.KEY, {})
        )

    def diverged(self) -> NumericalError:
        """Return the error for a training that has left the finite numbers."""
        return NumericalError(f"the loss is not finite at step {self.global_step}; try a lower model.learning_rate")
