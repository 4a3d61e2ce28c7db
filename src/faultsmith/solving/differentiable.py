"""Solve runs through `torchdiffeq.odeint`, on any device and with gradients."""

from typing import Any

import torch
from torch import Tensor
from torchdiffeq import odeint

import faultsmith.solving.stiff  # noqa: F401  (it adds our method to torchdiffeq's)
from faultsmith.errors import InputError
from faultsmith.plants.channels import negligible
from faultsmith.plants.interpreter import TIME, Program
from faultsmith.plants.process import Process
from faultsmith.solving.compiled import PUSH
from faultsmith.solving.dynamics import DrivenProcess, unpack

CHUNK = 8192  # runs solved at once; more would spill out of the cache
ADAPTIVE_METHODS = ("dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun")
FIXED_METHODS = ("euler", "midpoint", "heun2", "heun3", "rk4", "explicit_adams", "implicit_adams")


def solve_tensors(process: Process, values: Tensor, conditions: Tensor, tighten: float = 1.0, start: int = 0) -> Tensor:
    """As `solve.replay`."""
    settings, count = process.spec["solver"], len(process.states)
    method, limit, rtol = settings["method"], settings["max_steps"], settings["rtol"] / tighten
    methods = ("rodas4", *ADAPTIVE_METHODS, *FIXED_METHODS)
    if method not in methods:
        raise InputError(f"unknown process.solver.method {method!r}; choose from {', '.join(methods)}")
    if process.timed and _may_pulse(process.programs["equations"]):
        raise InputError(f"a pulse in v.{TIME} needs method=rodas4 and a solve without gradients; or make it an input")
    atol = rtol * values.new_tensor(negligible(process.states, settings) + [process.dt] * process.timed)[:, None]

    sources = (values, conditions, *process.constants.values())
    times = process.dt * torch.arange(values.shape[1] - start).to(values)
    solved = values.clone()
    tracked = torch.is_grad_enabled() and any(source.requires_grad for source in sources)
    # A step is hundreds of small operations, which inference mode makes cheaper.
    with torch.inference_mode(not tracked):
        for first in range(0, len(values) if len(times) > 1 else 0, CHUNK):
            chunk = slice(first, first + CHUNK)
            states, drive = unpack(process, values[chunk], conditions[chunk])
            system, begin = DrivenProcess(process, drive[:, start:]), states[:, start].T.contiguous()
            if method == "rodas4":
                options = {"steps": limit}
                states = odeint(system, begin, times, method=method, options=options, rtol=rtol, atol=atol)
            else:
                states = _solve_by_rows(system, begin, times, method, limit, {"rtol": rtol, "atol": atol})
            solved[chunk, start:, :count] = states[:, :count].permute(2, 0, 1)
    return solved


def _may_pulse(program: Program) -> bool:
    """Whether the time can switch something on and off again within one step, unseen by these methods."""
    timed, edges = [{"name": TIME}], 0
    for index, (name, arguments, keywords) in enumerate(program["steps"]):
        if any(each in timed for each in (*arguments, *keywords.values())):
            timed.append({"step": index})  # type: ignore[dict-item]
            edges += (name in ("lt", "le", "gt", "ge", "sign")) + 2 * (name in ("floor", "mod"))
    return edges > 1


class _StepLimitError(Exception):
    pass


def _solve_by_rows(
    system: DrivenProcess, start: Tensor, times: Tensor, method: str, limit: int, tolerances: dict[str, Any]
) -> Tensor:
    """Run one of torchdiffeq's own methods, restarted at each row so that it cannot skip an input."""
    intervals = len(times) - 1
    options = {"step_size": system.process.dt / max(limit // intervals, 1)} if method in FIXED_METHODS else {}
    budget = iter(range(limit + intervals * (method in FIXED_METHODS)))

    class Row:
        def __init__(self, drive: Tensor) -> None:
            self.drive = drive

        def __call__(self, time: Tensor, state: Tensor) -> Tensor:
            return system.limited(state, self.drive)

        def callback_step(self, time: Tensor, state: Tensor, step: Tensor) -> None:
            if next(budget, None) is None or not (time + step > time and state.isfinite().all()):
                raise _StepLimitError

    states = [start]
    try:
        for drive in system.drive.permute(1, 2, 0):
            end = odeint(Row(drive), states[-1], times[:2], method=method, options=options, **tolerances)[1]
            states.append(end.clamp(system.floor, system.ceiling))
            passed = (end - states[-1]).abs() > PUSH * (tolerances["atol"] + tolerances["rtol"] * end.abs())
            states[-1] = states[-1].masked_fill((passed & ~system.saturates).any(0), torch.nan)
    except _StepLimitError:
        return start.new_full((len(times), *start.shape), torch.nan)
    return torch.stack(states)
