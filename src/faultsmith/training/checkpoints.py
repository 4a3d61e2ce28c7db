"""Read checkpoints. They hold primitives and tensors only, so opening one runs no code.

torch is imported only when one is opened.
"""

from __future__ import annotations

import importlib
import io
import logging
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from faultsmith.errors import InputError
from faultsmith.files import write_bytes
from faultsmith.settings.models import ModelSettings, Pluggable
from faultsmith.settings.schema import SettingError
from faultsmith.training.migrations import FORMAT, migrate

if TYPE_CHECKING:
    from torch import Tensor, nn

    from faultsmith.plants.process import Process

log = logging.getLogger(__name__)
Network = TypeVar("Network", bound="nn.Module")

KEY = "faultsmith"  # our part of Lightning's checkpoint
LAST = Path("checkpoints", "last.ckpt")
# What a checkpoint can be used for: its `role`.
GENERATOR, DIAGNOSER, DYNAMICS, SURROGATE = "generator", "diagnoser", "absorber model", "flowsheet surrogate"
MONITOR, OPERATION = "monitor", "generator of records"
MARGIN = 0.02  # of a trained span, by which a condition may pass it and not count as extrapolated


@dataclass(frozen=True)
class Checkpoint:
    """A model's weights, and what it holds under KEY. See docs/training.md."""

    about: dict[str, Any]
    weights: dict[str, Tensor]
    step: int
    trust: Collection[str] = ()  # the classes from outside faultsmith that the user lets it import

    @cached_property
    def stated(self) -> ModelSettings:
        """The model's settings, under the same limits as a user's. They are for looking at; build from `model`."""
        try:
            return ModelSettings.parse(self.about["model"])
        except SettingError as error:
            raise InputError(f"the checkpoint's {f'model.{error.key}'!r} is missing, or does not fit") from None

    @property
    def model(self) -> ModelSettings:
        """The model's settings, if building its network would import nothing that the user has not named."""
        self.check_trust()
        return self.stated

    def check_trust(self) -> None:
        """Refuse a network that is a class from outside faultsmith, unless it is in `trust`."""
        if isinstance(self.stated, Pluggable) and (name := self.stated.own_network) and name not in self.trust:
            raise InputError(
                f"the checkpoint's network is the class {name}, and importing it runs its code; "
                f"if you trust that, give trust={name}"
            )

    def changes(self, spec: ModelSettings, keys: Sequence[str]) -> list[str]:
        """Name the model's settings, among `keys`, that `spec` does not share."""
        then, now = self.stated.plain(), spec.plain()
        return [f"model.{key}={then.get(key)}" for key in keys if then.get(key) != now.get(key)]

    @property
    def private(self) -> bool:
        """Whether anything of the user's own may have gone into it: a process, a flowsheet or a table."""
        return self.about["private"]

    @cached_property
    def process(self) -> Process:
        """The equations of a generator or a diagnoser."""
        from faultsmith.plants.loading import build_process

        return build_process(self.about["process"])

    def is_extrapolated(self, conditions: Tensor) -> Tensor:
        """Mark the conditions (run, condition) that lie in none of the trained boxes."""
        return outside(self.about["coverage"], conditions)

    def fill(self, network: Network) -> Network:
        """Give `network` the weights, and make it ready to predict."""
        from faultsmith.training.devices import current_device

        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise InputError("the checkpoint's weights do not fit the model that it describes") from None
        return network.eval().to(current_device())


def outside(boxes: Tensor, points: Tensor) -> Tensor:
    """Mark the points (case, setting) that lie in none of the boxes (box, 2, setting)."""
    low, high = boxes.unbind(1)
    margin = MARGIN * (high - low) + 1e-9
    return ~((points[:, None] >= low - margin) & (points[:, None] <= high + margin)).all(2).any(1)


def load(
    path: str | Path, *roles: str, resuming: bool = False, arrays: bool = False, trust: Collection[str] = ()
) -> Checkpoint:
    """Open a checkpoint, or a run's folder, whose model has one of the `roles`, if any are given.

    With `arrays`, its tensors come as NumPy's arrays, and torch is not imported.
    """
    content = load_tensors(file := locate(path), arrays)
    if not isinstance(content, dict) or not isinstance(about := content.get(KEY), dict):
        raise InputError(f"{file} is not a faultsmith checkpoint")
    if about.get("format") not in range(1, FORMAT + 1):
        raise InputError(f"{file} has format version {about.get('format')}; this faultsmith reads up to {FORMAT}")
    whole = {"process", "model", "coverage", "private", "steps"} <= about.keys()
    if not whole or not {"state_dict", "global_step"} <= content.keys():
        raise InputError(f"checkpoint {file} is damaged: part of it is missing")
    about = migrate(about)
    if roles and about["role"] not in roles:
        raise InputError(f"{file} holds a {about['model']['name']} model, which is no {' or '.join(roles)}")
    if content["global_step"] < about["steps"] and not resuming:
        log.warning(
            "%s is from step %d of %d: its training is unfinished", file, content["global_step"], about["steps"]
        )
    weights = {name.removeprefix("network."): weight for name, weight in content["state_dict"].items()}
    return Checkpoint(about, weights, content["global_step"], [trust] if isinstance(trust, str) else trust)


def load_tensors(path: Path, arrays: bool = False) -> Any:
    """Read what torch saved, after testing the archive's checksums, which torch itself never does."""
    with path.open("rb") as file:
        try:
            if (archive := zipfile.ZipFile(file)).testzip():
                raise zipfile.BadZipFile
            if arrays:
                return importlib.import_module("faultsmith.training.arrays").read_arrays(archive)
            file.seek(0)
            return importlib.import_module("torch").load(file, map_location="cpu", weights_only=True)
        except Exception:  # a damaged archive fails in many ways, none of which tells the user more
            raise InputError(f"cannot read {path}: it is cut off, damaged or not faultsmith's") from None


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    """Write tensors atomically. Through a buffer, since torch's own writer hides a full disk in a RuntimeError."""
    import torch

    torch.save(content, buffer := io.BytesIO())
    write_bytes(path, buffer.getvalue())


def locate(path: str | Path) -> Path:
    """Return the checkpoint file that `path` names."""
    file = Path(str(path)).expanduser()
    file = file / LAST if file.is_dir() else file
    if not file.is_file():
        raise InputError(f"checkpoint {file} does not exist")
    return file
