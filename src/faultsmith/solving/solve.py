"""Solve a process's equations along runs: in machine code, or through torchdiffeq where gradients are wanted."""

from operator import attrgetter
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from faultsmith.errors import NumericalError
from faultsmith.plants.plant import Plant
from faultsmith.plants.process import Process
from faultsmith.solving.batches import explain_run, solve_runs
from faultsmith.solving.compiled import Machine

_WANTS_GRADIENT = attrgetter("requires_grad")
_COMPILED: WeakKeyDictionary[Process, tuple[Machine, np.ndarray, slice]] = WeakKeyDictionary()


def replay(process: Process, values: Tensor, conditions: Tensor, tighten: float = 1.0, start: int = 0) -> Tensor:
    """Solve runs (batch, time, channel) again from row `start`, along their inputs and conditions (batch, condition).

    Time is 0 at the first row, and a delayed input has its first value before that. The states of a run that cannot be
    solved are NaN. `tighten` divides the tolerances.
    """
    return _replay(process, values, conditions, tighten, start)[0]


def solve(process: Process, values: Tensor, conditions: Tensor, start: int = 0) -> Tensor:
    """As `replay`, but a run that cannot be solved is an error, which names the state and the time."""
    solved, failures = _replay(process, values, conditions, 1.0, start)
    if not failures:
        return solved
    settings, first = process.spec["solver"], solved[:, -1, 0].isnan().nonzero()[0]
    arguments = *_arguments(process, values[first], conditions[first], 1.0), start
    if solve_runs(*arguments)[1]:
        cause = f"in the first, {explain_run(*arguments)}"
    else:
        cause = f"they need more than process.solver.max_steps={settings['max_steps']}. Stiff equations and switches "
        cause += "need method=rodas4, and switches a solve without gradients"
    raise NumericalError(f"{settings['method']} could not solve {failures} of {len(solved)} runs: {cause}")


def _replay(process: Process, values: Tensor, conditions: Tensor, tighten: float, start: int) -> tuple[Tensor, int]:
    sources = (values, conditions, *process.constants.values())
    tracked = torch.is_grad_enabled() and any(map(_WANTS_GRADIENT, sources))
    if tracked or process.spec["solver"]["method"] != "rodas4":
        from faultsmith.solving.differentiable import solve_tensors  # torchdiffeq is slow to import

        solved = solve_tensors(process, values, conditions, tighten, start)
        return solved, int(solved[:, -1, 0].isnan().sum())
    array, failures = solve_runs(*_arguments(process, values, conditions, tighten), start)
    solved = torch.from_numpy(array)
    return solved if values.is_cpu and values.dtype is torch.float64 else solved.to(values), failures


def _arguments(
    process: Process, values: Tensor, conditions: Tensor, tighten: float
) -> tuple[Machine, np.ndarray, np.ndarray, np.ndarray]:
    machine, frame = machine_of(process)
    frame[-1] /= tighten
    return machine, frame, _array(values), _array(conditions)


def machine_of(process: Process) -> tuple[Machine, np.ndarray]:
    """Return a process's equations in machine code, and a frame with its constants as they are now."""
    if not (known := _COMPILED.get(process)):
        open_loop: dict[str, dict] = {key: {} for key in ("outputs", "controllers", "faults", "healthy")}
        plant = Plant(process.spec | open_loop | {"programs": {"equations": process.programs["equations"]}})
        machine, clock = Machine(plant, strict=True), plant.slots.index("time")
        known = _COMPILED[process] = machine, machine.frame(), slice(clock - len(process.constants), clock)
    machine, frame, constants = known[0], known[1].copy(), known[2]
    frame[constants] = list(map(Tensor.item, process.constants.values()))
    return machine, frame


def _array(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.cpu().numpy(force=True), float)
