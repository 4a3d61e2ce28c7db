"""Which devices a job computes on."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from faultsmith.errors import InputError
from faultsmith.settings.training import TrainingSetup
from faultsmith.training.device_choice import asked_for, asking_for

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Devices:
    """A training's devices on one node: the indices of GPUs, or one for each CPU process."""

    accelerator: str
    indices: tuple[int, ...]

    @classmethod
    def of(cls, settings: TrainingSetup) -> "Devices":
        """Resolve `device` and the trainer's own settings. Too few GPUs are an error, and no reason for the CPU."""
        accelerator, wanted = settings.trainer.accelerator, settings.trainer.devices
        asked_for()
        if settings.device != "auto":
            device = _named(settings.device)
            if accelerator.replace("gpu", "cuda") not in ("auto", device.type) or (
                device.index is not None and wanted != 1
            ):
                raise InputError(f"device={settings.device} contradicts trainer.accelerator or trainer.devices")
            accelerator, wanted = device.type, wanted if device.index is None else [device.index]
        elif accelerator == "auto":  # never Apple's GPUs, which lack the float64 that the physics needs
            accelerator = default_device().type
        if (accelerator := "cuda" if accelerator == "gpu" else accelerator) not in ("cpu", "cuda"):
            raise InputError(f"unknown trainer.accelerator {accelerator!r}; choose from auto, cpu, gpu")
        gpus = torch.cuda.device_count()
        if wanted in ("auto", -1):
            wanted = max(gpus, 1) if accelerator == "cuda" else 1
        indices = list(range(wanted)) if type(wanted) is int else wanted
        whole = isinstance(indices, list) and all(type(index) is int and index >= 0 for index in indices)
        if not whole or not 0 < len(indices) == len(set(indices)):
            raise InputError(f"trainer.devices must be a count, auto, -1 or a list of GPUs like [0,2], not {wanted!r}")
        if (accelerator == "cuda" or isinstance(wanted, list)) and (accelerator == "cpu" or max(indices) >= gpus):
            found = "trainer.accelerator is cpu" if gpus and accelerator == "cpu" else f"torch finds {gpus}"
            raise InputError(
                f"trainer.devices={wanted} asks for GPUs, but {found}; "
                "for CPU processes give trainer.accelerator=cpu and their number"
            )
        return cls(accelerator, tuple(indices))

    def __len__(self) -> int:
        return len(self.indices)

    def __str__(self) -> str:
        if self.accelerator == "cpu":
            return f"{len(self)} CPU processes" if len(self) > 1 else "the CPU"
        return ", ".join(map(_name, self.indices))

    def arguments(self) -> dict[str, Any]:
        """Return them as Lightning's Trainer takes them."""
        return {"accelerator": self.accelerator, "devices": len(self) if self.accelerator == "cpu" else [*self.indices]}


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """Open checkpoints on a training's own device, so that each rank keeps to its GPU and scoring follows."""
    with asking_for(str(device)), torch.cuda.device(device if device.type == "cuda" else -1):
        asked_for()
        yield


def current_device() -> torch.device:
    """Return where an opened checkpoint's network runs."""
    return default_device() if (name := asked_for()) == "auto" else _named(name)


@cache
def default_device() -> torch.device:
    """Return the current GPU if torch has one, and otherwise the CPU. Say so once if the machine has a GPU."""
    if torch.cuda.is_available():
        log.info("Using a GPU. torch finds %s", ", ".join(map(_name, range(torch.cuda.device_count()))))
        return torch.device("cuda")
    if shutil.which("nvidia-smi"):
        log.warning("Using the CPU: NVIDIA's driver is installed, but torch %s finds no GPU", torch.__version__)
    return torch.device("cpu")


def _named(name: str) -> torch.device:
    device = torch.device("cuda" if name == "gpu" else name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"device={name} asks for a GPU, but torch finds {torch.cuda.device_count()}")
    return device


def _name(index: int) -> str:
    return f"cuda:{index} ({torch.cuda.get_device_name(index)})"
