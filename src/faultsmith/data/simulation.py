"""Draw conditions, first rows and inputs at random, and solve them into runs."""

import hashlib
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from faultsmith.data.runs import Runs
from faultsmith.errors import InputError
from faultsmith.physics.process import Process
from faultsmith.physics.solve import solve


def derive_seed(seed: int, purpose: str) -> int:
    """Return a seed of its own for each purpose, which keeps test runs out of training."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest()[:7])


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
    if unknown := [name for name in fixed if name not in process.conditions]:
        raise InputError(f"unknown condition {unknown[0]!r}; the process has {', '.join(process.conditions)}")
    replaced = torch.tensor([name in fixed for name in process.conditions])
    corners = torch.where(replaced, process.corners(process.conditions | fixed), corners)
    places = (torch.randperm(count, generator=rng) + torch.rand((), generator=rng, dtype=torch.float64)) / count
    boxes = torch.searchsorted(shares.cumsum(0), places.double()).clamp(max=len(shares) - 1)
    return _uniform(*corners[boxes].unbind(1), (count, len(replaced)), rng)


def simulate_runs(process: Process, conditions: Tensor, rng: torch.Generator) -> Runs:
    """Solve one run for each row of `conditions`, from a random first row under random held inputs."""
    holds = -(-process.rows // process.hold)
    low, high = process.bounds("range")
    levels = _uniform(low, high, (len(conditions), holds, len(low)), rng)
    values = levels.repeat_interleave(process.hold, dim=1)[:, : process.rows]
    return Runs(solve(process, values, conditions), conditions)


def simulate_region(process: Process, region: str, count: int, rng: torch.Generator) -> Runs:
    """Simulate `count` runs across a region."""
    return simulate_runs(process, draw_conditions(process, region, count, rng), rng)


def add_noise(values: Tensor, noise: Tensor, rng: torch.Generator) -> Tensor:
    """Return runs as sensors would report them, given each channel's standard deviation."""
    return values + noise.to(values) * torch.randn(values.shape, generator=rng, dtype=values.dtype)


def _uniform(low: Tensor, high: Tensor, shape: tuple[int, ...], rng: torch.Generator) -> Tensor:
    return low + (high - low) * torch.rand(shape, generator=rng, dtype=torch.float64)
