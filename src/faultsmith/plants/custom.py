"""A process written by a user: a YAML file, and a Python file with `equations` and `hazard`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.interpreter import interpreter
from faultsmith.plants.process import Process
from faultsmith.plants.program import OPERATIONS
from faultsmith.plants.recording import record_file


class CustomProcess(Process):
    """Runs the programs in its spec. States that `equations` leaves out are learned from data."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        self._means = {
            name: torch.tensor(entry["mean"]).double() for name, entry in spec.get("disturbances", {}).items()
        }
        self._equations, self._hazard = (
            interpreter(spec["programs"][name], OPERATIONS) for name in ("equations", "hazard")
        )
        governed, states = spec["programs"]["equations"]["results"], [channel.name for channel in self.states]
        self.lawless = [name for name in states if name not in governed]
        if unknown := [name for name in governed if name not in states]:
            raise InputError(f"equations returns {unknown[0]!r}, but the states are {', '.join(states)}")
        if hidden := [name for name in self.lawless if name not in self.measured]:
            raise InputError(f"the state {hidden[0]} has neither an equation nor a measurement")

    def rates(self, state: Tensor, drive: Tensor, constants: Mapping[str, Tensor]) -> Tensor:
        values = dict(zip([*self.names, *self.conditions], state.unbind() + drive.unbind(), strict=True))
        results, shape = self._equations({**values, **self._means, **constants}), state.shape[1:]
        rates = [results.get(channel.name, 0.0) for channel in self.states]
        # A rate may be a plain number, or depend on the constants alone.
        whole = [r if getattr(r, "shape", None) == shape else state.new_zeros(shape) + r for r in rates]
        return torch.stack(whole).to(state)

    def hazard(self, values: Tensor) -> dict[str, Tensor]:
        channels = dict(zip(self.names, values.unbind(2), strict=True))
        parts = self._hazard(channels | self.constants)
        # Looking would stall a GPU's training step, whose runs have all been scored on the CPU before.
        for name, part in parts.items() if values.is_cpu else ():
            if not torch.as_tensor(part).isfinite().all():
                raise InputError(f"hazard's contribution {name} is not finite for some runs")
        return parts


def load_file(spec: Mapping[str, Any]) -> CustomProcess:
    """Run the Python file that `spec` names, and build a process that no longer needs it."""
    recorded = record_file(spec)
    if "hazard" not in recorded["programs"]:
        raise InputError(f"{spec['file']}: it must define hazard(run), by which generators and diagnosers class runs")
    process = CustomProcess(recorded)
    _try_out(process, spec["file"])
    return process


def _try_out(process: CustomProcess, path: str) -> None:
    """Evaluate both functions once, so that a mistake is reported before any long work."""
    middle = torch.cat([process.bounds("range"), process.corners({})], dim=1).mean(0)[:, None].expand(-1, 3)
    try:
        rates = process.rates(middle[: len(process.states)], middle[len(process.states) :], process.constants)
        hazard = process.hazard(middle[: len(process.channels)].T[:, None].expand(-1, process.rows, -1))
    except (RuntimeError, TypeError, IndexError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    if not rates.isfinite().all():
        raise InputError(f"{path}: equations is not finite in the middle of the declared ranges")
    if not hazard or any(getattr(part, "shape", None) != (3,) for part in hazard.values()):
        raise InputError(f"{path}: hazard must return a dictionary with one number a run, such as run.T.amax(1)")
    if taken := set(hazard) & {*process.names, *process.conditions, "run", "time", "hazard", "severity"}:
        raise InputError(f"{path}: hazard's contribution {taken.pop()!r} needs a name that no column has")
