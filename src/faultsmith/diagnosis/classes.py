"""Sets of runs with a given number of each hazard class, for training and testing a diagnoser."""

import hashlib
import json
import logging
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from faultsmith.diffusion.generator import open_generator
from faultsmith.plants.hazard import CLASSES, class_counts
from faultsmith.plants.loading import build_process
from faultsmith.plants.process import Process
from faultsmith.progress import progress
from faultsmith.records.by_class import LARGEST_DRAW, draw_by_class
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import draw_conditions, simulate_runs, stream
from faultsmith.settings.commands import SamplerSettings
from faultsmith.training.checkpoints import Checkpoint

log = logging.getLogger(__name__)
Solve = Callable[[Tensor, torch.Generator], Runs]  # conditions -> runs
Classes = tuple[int, ...]  # 1 for each class that is wanted

ALL, ONLY_DISASTERS, NO_DISASTERS = (1, 1, 1, 1), (0, 0, 0, 1), (1, 1, 1, 0)
OBSERVED, RARE, POOL = ("observed",), ("rare",), ("observed", "rare")
DRAWS_PER_RUN = 20


def collect(
    process: Process, solve: Solve, seed: int, purpose: str, regions: tuple[str, ...], classes: Classes, count: int
) -> Runs:
    """Gather `count` runs of each of `classes` from equal shares of `regions`, or say that there are too few."""
    rng, wanted = stream(seed, f"diagnoser {purpose}"), [count * each for each in classes]

    def draw(size: int) -> Runs:
        pool = torch.cat([draw_conditions(process, region, size, rng) for region in regions])
        return solve(pool[torch.randperm(len(pool), generator=rng)[:size]], rng)

    parts = []
    with progress(f"Drawing {purpose} runs", sum(wanted)) as advance:
        for part in draw_by_class(process, draw, wanted, max(DRAWS_PER_RUN * count, LARGEST_DRAW // 8)):
            parts.append(part)
            advance(sum(map(len, parts)))
    runs = Runs.join(parts)
    for name, found, target in zip(CLASSES, class_counts(process, runs.values), wanted, strict=True):
        if found < target:
            log.warning("Too few %s runs: %d of %d are %s", purpose, found, target, name)
    return runs


@lru_cache(maxsize=8)
def solve_by_class(spec: str, seed: int, purpose: str, regions: tuple[str, ...], classes: Classes, count: int) -> Runs:
    """As `collect`, from the process whose spec is this JSON. A study's diagnosers all ask for the same sets."""
    process = build_process(json.loads(spec))
    return collect(process, partial(simulate_runs, process), seed, purpose, regions, classes, count)


_GENERATED: dict[str, Runs] = {}


def generate_by_class(
    checkpoint: Checkpoint, sampler: SamplerSettings, process: Process, seed: int, *order: Any
) -> Runs:
    """As `collect`, from a generator. The latest runs are kept, since a study's diagnosers ask for the same."""
    weights = b"".join(weight.numpy().tobytes() for weight in checkpoint.weights.values())
    asked = checkpoint.about["process"], checkpoint.model, sampler, process.spec, seed, order
    if (key := hashlib.sha256(weights + repr(asked).encode()).hexdigest()) not in _GENERATED:
        _GENERATED.clear()
        _GENERATED[key] = collect(process, open_generator(checkpoint, sampler).sample, seed, "added", *order)
    return _GENERATED[key]
