"""A process written by a user: a YAML file, and a Python file with `equations` and `hazard`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.hazard import contributions
from faultsmith.plants.interpreter import interpreter
from faultsmith.plants.process import Process
from faultsmith.plants.tensor_operations import OPERATIONS


class CustomProcess(Process):
    """Scores runs by the hazard function in its spec."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self._hazard = interpreter(self.programs.get("hazard"), OPERATIONS)

    def hazard(self, values: Tensor) -> dict[str, Tensor]:
        channels = dict(zip(self.names, values.unbind(2), strict=True))
        return self._hazard(channels | self.constants)


def load_recorded(recorded: Mapping[str, Any], path: str) -> CustomProcess:
    """Build a process from what was recorded of the file at `path`, and try it out."""
    if "hazard" not in recorded["programs"]:
        raise InputError(f"{path}: it must define hazard(run), by which generators and diagnosers class runs")
    process = CustomProcess(recorded)
    _try_out(process, path)
    return process


def _try_out(process: CustomProcess, path: str) -> None:
    """Evaluate both functions once, so that a mistake is reported before any long work."""
    middle = torch.cat([process.bounds("range"), process.corners({})], dim=1).mean(0)[:, None].expand(-1, 3)
    try:
        rates = process.derivative(
            middle[: len(process.states)], middle[len(process.states) :], torch.tensor(process.dt)
        )
        hazard = contributions(process, middle[: len(process.channels)].T[:, None].expand(-1, process.rows, -1))
    except (InputError, RuntimeError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    if not rates.isfinite().all():
        raise InputError(f"{path}: equations is not finite in the middle of the declared ranges")
    if not hazard or any(getattr(part, "shape", None) != (3,) for part in hazard.values()):
        raise InputError(f"{path}: hazard must return a dictionary with one number a run, such as run.T.amax(1)")
    if taken := set(hazard) & {*process.names, *process.conditions, "run", "time", "hazard", "severity"}:
        raise InputError(f"{path}: hazard's contribution {taken.pop()!r} needs a name that no column has")
