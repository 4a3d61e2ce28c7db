"""Read checkpoints. They hold primitives and tensors only, so opening one runs no code."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from faultsmith.diagnosis.network import Diagnoser
from faultsmith.diffusion.denoiser import Denoiser
from faultsmith.diffusion.generator import Generator
from faultsmith.diffusion.samplers import USUAL_STEPS
from faultsmith.errors import InputError
from faultsmith.physics.process import Process
from faultsmith.processes import build_process

log = logging.getLogger(__name__)
Network = TypeVar("Network", bound=nn.Module)

FORMAT = 1
KEY = "faultsmith"  # our part of Lightning's checkpoint
LAST = Path("checkpoints", "last.ckpt")
GENERATORS, DIAGNOSERS = ("pgcddpm", "cddpm"), ("gru",)
MARGIN = 0.02  # of a trained span, by which a condition may pass it and not count as extrapolated


@dataclass(frozen=True)
class Checkpoint:
    """A model's settings and weights, its process, and the boxes (box, 2, condition) that it was trained in."""

    process: Process
    model: dict[str, Any]
    weights: dict[str, Tensor]
    coverage: Tensor
    private: bool  # whether the user's own data went into it
    step: int

    def generator(self, sampler: Mapping[str, Any]) -> Generator:
        """Build the generator. Sampler settings that are null take the model's own."""
        own, asked = self.model["sampler"], {key: value for key, value in sampler.items() if value is not None}
        method = asked.get("method", own["method"])
        settings = own | ({} if method == own["method"] else {"steps": USUAL_STEPS[method]}) | asked
        return Generator(self.process, self._fill(Denoiser(self.process, self.model)), settings)

    def diagnoser(self) -> Diagnoser:
        """Build the diagnoser."""
        return self._fill(Diagnoser(self.process, self.model))

    def is_extrapolated(self, conditions: Tensor) -> Tensor:
        """Mark the conditions (run, condition) that lie in none of the trained boxes."""
        low, high = self.coverage[:, 0], self.coverage[:, 1]
        margin = MARGIN * (high - low) + 1e-9
        return ~((conditions[:, None] >= low - margin) & (conditions[:, None] <= high + margin)).all(2).any(1)

    def _fill(self, network: Network) -> Network:
        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise InputError("the checkpoint's weights do not fit the model that it describes") from None
        return network.eval().to("cuda" if torch.cuda.is_available() else "cpu")


def describe(process: Process, model: Mapping[str, Any], coverage: Tensor, private: bool, steps: int) -> dict[str, Any]:
    """Return what a checkpoint holds under KEY."""
    parts = {"process": process.spec, "model": dict(model), "coverage": coverage, "private": private, "steps": steps}
    return {"format": FORMAT, **parts}


def load(path: str | Path, kinds: tuple[str, ...], resuming: bool = False) -> Checkpoint:
    """Open a checkpoint, or a run's folder, whose model is one of `kinds`."""
    file = locate(path)
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception:  # a damaged archive fails in many ways, none of which tells the user more
        raise InputError(f"cannot read checkpoint {file}: it is cut off, damaged or not faultsmith's") from None
    if not isinstance(content, dict) or not isinstance(about := content.get(KEY), dict):
        raise InputError(f"{file} is not a faultsmith checkpoint")
    if about.get("format") != FORMAT:
        raise InputError(f"{file} has format version {about.get('format')}; this faultsmith reads version {FORMAT}")
    if (kind := about["model"]["name"]) not in kinds:
        raise InputError(f"{file} holds a {kind} model, but this needs {' or '.join(kinds)}")
    if content["global_step"] < about["steps"] and not resuming:
        log.warning(
            "%s is from step %d of %d: its training is unfinished", file, content["global_step"], about["steps"]
        )
    weights = {name.removeprefix("network."): weight for name, weight in content["state_dict"].items()}
    process = build_process(about["process"])
    return Checkpoint(process, about["model"], weights, about["coverage"], about["private"], content["global_step"])


def locate(path: str | Path) -> Path:
    """Return the checkpoint file that `path` names."""
    file = Path(str(path)).expanduser()
    file = file / LAST if file.is_dir() else file
    if not file.is_file():
        raise InputError(f"checkpoint {file} does not exist")
    return file
