"""Draw conditions, first rows and inputs at random, and solve them into runs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.records.tables.grid import check_size
from faultsmith.seeds import derive_seed


def stream(seed: int, purpose: str) -> torch.Generator:
    """Return the random numbers for one purpose."""
    return torch.Generator().manual_seed(derive_seed(seed, purpose))


def draw_conditions(
    process: Process, region: str, count: int, rng: torch.Generator, fixed: Mapping[str, Any] | None = None
) -> Tensor:
    """Draw (count, condition) from a region, each box getting its share, in random order.

    `fixed` replaces the region's span of a condition by a number or a range.
    """
    shares, corners = process.boxes(region)
    fixed = {name: value for name, value in (fixed or {}).items() if value is not None}
    replaced = torch.tensor([name in fixed for name in process.conditions], dtype=torch.bool)
    corners = torch.where(replaced, process.corners(fixed), corners)
    places = (torch.randperm(count, generator=rng) + torch.rand((), generator=rng, dtype=torch.float64)) / count
    boxes = torch.searchsorted(shares.cumsum(0), places.double()).clamp(max=len(shares) - 1)
    return _uniform(corners[boxes, 0], corners[boxes, 1], (count, len(replaced)), rng)


def draw_drivers(process: Process, count: int, rng: torch.Generator) -> Tensor:
    """Return runs (run, time, channel) with a random first row and random held inputs, for a solver to fill in."""
    check_size(count * process.rows, len(process.channels), "ask for fewer runs or a smaller process.rows")
    holds = -(-process.rows // process.hold)
    low, high = process.bounds("range")
    levels = process.snap(_uniform(low, high, (count, holds, len(low)), rng))
    return process.fill_starts(levels[:, torch.arange(process.rows) // process.hold])


def simulate_runs(process: Process, conditions: Tensor, rng: torch.Generator) -> Runs:
    """Solve one run for each row of `conditions`, from random drivers."""
    from faultsmith.solving.solve import solve  # numba is slow to import, and diagnosing needs only noise from here

    if process.lawless and process.correction is None:
        raise InputError(f"{process.lawless[0]} has no equation, so it must be learned: train with data=table")
    return Runs(solve(process, draw_drivers(process, len(conditions), rng), conditions), conditions)


def simulate_region(process: Process, region: str, count: int, rng: torch.Generator) -> Runs:
    """Simulate `count` runs across a region."""
    return simulate_runs(process, draw_conditions(process, region, count, rng), rng)


def add_noise(values: Tensor, noise: Tensor, rng: torch.Generator) -> Tensor:
    """Return runs as sensors would report them, given each channel's standard deviation."""
    return values + noise.to(values) * torch.randn(values.shape, generator=rng, dtype=values.dtype)


def add_state_noise(process: Process, values: Tensor, rng: torch.Generator) -> Tensor:
    """Return runs with sensor noise on their states, and their inputs as they were set."""
    return add_noise(values, process.noise() * (torch.arange(len(process.channels)) < len(process.states)), rng)


def _uniform(low: Tensor, high: Tensor, shape: tuple[int, ...], rng: torch.Generator) -> Tensor:
    return low + (high - low) * torch.rand(shape, generator=rng, dtype=torch.float64)
