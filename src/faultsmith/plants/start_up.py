"""Which windows are start-ups, and the hazard rule for those that are not.

A hazard function spares the start-up by dropping first rows, as in `run.T[:, 20:].amax(1)`. Later in a record those
rows count like any others.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from torch import Tensor

from faultsmith.plants.process import Process
from faultsmith.plants.program import Program

NOISE_SLACK, RANGE_SLACK = 4, 0.05  # deviations of its sensor, and share of its range, by which a first row may be off
REDUCTIONS = ("amax", "amin", "max", "min", "mean", "std", "sum")


def outside_start_range(process: Process, values: Tensor) -> Tensor:
    """Mark the states (run, state) whose first value in runs (run, time, channel) no start-up has. NaN is unmarked."""
    low, high = process.bounds("range")
    slack = NOISE_SLACK * process.noise() + RANGE_SLACK * (high - low) + 1e-6 * high.abs()
    return ((values[:, 0] < low - slack) | (values[:, 0] > high + slack))[:, : len(process.states)]


def begins_like_start_up(process: Process, values: Tensor) -> Tensor:
    """Mark the runs (run,) whose states all begin in their ranges."""
    return ~outside_start_range(process, values).any(1)


@lru_cache(maxsize=8)
def without_exemption(process: Process) -> Process:
    """Return the process whose hazard function reads the first rows too."""
    if programs := process.spec.get("programs"):
        return process.replace(programs=programs | {"hazard": _reach_back(programs["hazard"], process.names)[0]})
    hazard = process.spec["hazard"]
    return process.replace(hazard=hazard | {"overheating": hazard["overheating"] | {"from_row": 0}})


def exempt_rows(process: Process) -> int:
    """Return how many first rows of a start-up some part of the hazard function spares."""
    if programs := process.spec.get("programs"):
        return _reach_back(programs["hazard"], process.names)[1]
    return process.spec["hazard"]["overheating"]["from_row"]


def _reach_back(program: Program, channels: Sequence[str]) -> tuple[Program, int]:
    """Extend each series that is reduced over time back to row 0, and say by how many rows at most.

    All slices under one reduction move alike, so that T[:, 21:] - T[:, 20:-1] becomes T[:, 1:] - T[:, :-1].
    """
    old, steps, extensions = program["steps"], [], [0]

    def skipped(value: Any) -> float:
        """Return how many first rows a series ignores. What is no series ignores them all."""
        if isinstance(value, list):
            return min(map(skipped, value), default=math.inf)
        if isinstance(value, dict) and "step" in value:
            return skipped_by_step(value["step"])
        return 0 if isinstance(value, dict) and value.get("name") in channels else math.inf

    @cache
    def skipped_by_step(index: int) -> float:
        name, arguments, keywords = old[index]
        if _reduces(name, arguments):
            return math.inf
        return skipped([*arguments, *keywords.values()]) + (_first_row(arguments[1]) if name == "getitem" else 0)

    def moved(value: Any, rows: int) -> Any:
        if isinstance(value, list):
            return [moved(item, rows) for item in value]
        return {"step": moved_step(value["step"], rows)} if isinstance(value, dict) and "step" in value else value

    @cache
    def moved_step(index: int, rows: int) -> int:
        name, arguments, keywords = old[index]
        if _reduces(name, arguments):
            ignored = skipped([*arguments, *keywords.values()])
            rows = 0 if name == "getitem" or ignored == math.inf else int(ignored)
            extensions.append(rows)
        elif name == "getitem" and (taken := min(rows, _first_row(arguments[1]))):
            *others, time = arguments[1]
            start, *rest = time["slice"]
            arguments, rows = [arguments[0], [*others, {"slice": [start - taken, *rest]}]], rows - taken
        steps.append([name, moved(arguments, rows), {key: moved(each, rows) for key, each in keywords.items()}])
        return len(steps) - 1

    results = {name: moved(each, 0) for name, each in program["results"].items()}
    return program | {"steps": steps, "results": results}, max(extensions)


def _reduces(name: str, arguments: list[Any]) -> bool:
    """Whether a step makes one number of a series. torch.max of two series does not."""
    if name == "getitem":
        return isinstance(arguments[1], list) and isinstance(arguments[1][-1], int)
    return name in REDUCTIONS and not any(isinstance(each, dict) for each in arguments[1:])


def _first_row(index: Any) -> int:
    """Return where an index such as [:, 20:] begins in time. One that counts from the end drops no start-up."""
    time = index[-1] if isinstance(index, list) and len(index) > 1 else None
    return max(time["slice"][0] or 0, 0) if isinstance(time, dict) and "slice" in time else 0
