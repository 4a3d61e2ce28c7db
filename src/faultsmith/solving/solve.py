"""Solve a process's equations along runs, through `torchdiffeq.odeint`."""

import torch
from torch import Tensor
from torchdiffeq import odeint

from faultsmith.errors import InputError, NumericalError
from faultsmith.plants.process import Process
from faultsmith.solving.stiff import DrivenProcess

CHUNK = 8192  # runs solved at once; more would spill out of the cache
ADAPTIVE_METHODS = ("dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun")
FIXED_METHODS = ("euler", "midpoint", "heun2", "heun3", "rk4", "explicit_adams", "implicit_adams")


def replay(process: Process, values: Tensor, conditions: Tensor, tighten: float = 1.0, together: int = 1) -> Tensor:
    """Solve runs (batch, time, channel) again from their first row, inputs and conditions (batch, condition).

    The states of a run that cannot be solved are NaN. `tighten` divides the tolerances.
    Each group of `together` neighbours shares its steps.
    """
    settings = process.spec["solver"]
    method, limit = settings["method"], settings["max_steps"]
    tolerances = {name: settings[name] / tighten for name in ("rtol", "atol")}
    methods = ("rodas4", *ADAPTIVE_METHODS, *FIXED_METHODS)
    if method not in methods:
        raise InputError(f"unknown process.solver.method {method!r}; choose from {', '.join(methods)}")
    if min(limit, *tolerances.values()) <= 0:
        raise InputError("process.solver.rtol, atol and max_steps must be positive")

    sources = (values, conditions, *process.constants.values())
    times = process.dt * torch.arange(values.shape[1]).to(values)
    solved, size = values.clone(), CHUNK - CHUNK % together
    tracked = torch.is_grad_enabled() and any(source.requires_grad for source in sources)
    # A step is hundreds of small operations, which inference mode makes cheaper.
    with torch.inference_mode(not tracked):
        for first in range(0, len(values), size):
            chunk = slice(first, first + size)
            start, system = unpack(process, values[chunk], conditions[chunk])
            if method == "rodas4":
                options = {"steps": limit, "together": together}
                states = odeint(system, start, times, method=method, options=options, **tolerances)
            else:
                states = _solve_by_rows(system, start, times, method, limit, tolerances)
            solved[chunk, :, : len(start)] = states.permute(2, 0, 1)
    return solved


def solve(process: Process, values: Tensor, conditions: Tensor) -> Tensor:
    """As `replay`, but a run that cannot be solved is an error."""
    solved = replay(process, values, conditions)
    if failed := int((~solved.isfinite()).flatten(1).any(1).sum()):
        settings = process.spec["solver"]
        stiff = settings["method"] == "rodas4"
        cause = "a state may blow up or fall below its limits" if stiff else "stiff equations need method=rodas4"
        raise NumericalError(
            f"{settings['method']} could not solve {failed} of {len(solved)} runs within "
            f"process.solver.max_steps={settings['max_steps']}: {cause}"
        )
    return solved


def unpack(process: Process, values: Tensor, conditions: Tensor) -> tuple[Tensor, DrivenProcess]:
    """Turn runs into the solvers' layout: first states (state, batch) and the driven process."""
    count = len(process.states)
    inputs = values[:, :-1, count:]
    drive = torch.cat([inputs, conditions[:, None].expand(-1, inputs.shape[1], -1)], dim=2)
    return values[:, 0, :count].T.contiguous(), DrivenProcess(process, drive)


class _StepLimitError(Exception):
    pass


def _solve_by_rows(
    system: DrivenProcess, start: Tensor, times: Tensor, method: str, limit: int, tolerances: dict[str, float]
) -> Tensor:
    """Run one of torchdiffeq's own methods, restarted at each row so that it cannot skip an input."""
    intervals = len(times) - 1
    options = {"step_size": system.process.dt / max(limit // intervals, 1)} if method in FIXED_METHODS else {}
    budget = iter(range(limit + intervals * (method in FIXED_METHODS)))

    class Row:
        def __init__(self, drive: Tensor) -> None:
            self.dynamics = system.process.dynamics(drive)

        def __call__(self, time: Tensor, state: Tensor) -> Tensor:
            return self.dynamics(state)

        def callback_step(self, time: Tensor, state: Tensor, step: Tensor) -> None:
            if next(budget, None) is None or not (time + step > time and state.isfinite().all()):
                raise _StepLimitError

    states = [start]
    try:
        for drive in system.drive.permute(1, 2, 0):
            states.append(odeint(Row(drive), states[-1], times[:2], method=method, options=options, **tolerances)[1])
    except _StepLimitError:
        return start.new_full((len(times), *start.shape), torch.nan)
    return torch.stack(states)
