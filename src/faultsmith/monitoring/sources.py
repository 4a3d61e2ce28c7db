"""Which source of healthy operation teaches the networks best: the record itself, or a generator."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from faultsmith.monitoring.episodes import Episodes, Examples
from faultsmith.monitoring.lessons import Lessons
from faultsmith.monitoring.residuals import Residuals
from faultsmith.operation.autoregression import held_out
from faultsmith.operation.rivals import Source
from faultsmith.records.steps import Steps

REPLAY = "replay"
TRIAL_SHARE, DRAWS, BATCH = 0.15, 8, 512  # of the examples; how often each is drawn; how many at once
MARGIN = 0.05  # of the loss, by which a source must beat the record itself; repeated trials differ by nearly as much
MOST_CELLS = 600_000  # of a generated record


class Trial(NamedTuple):
    """How a small network that was taught by one source does on faults that are added to held-out healthy steps."""

    loss: float  # cross-entropy
    named: float  # the share of examples that get their class


class Choice(NamedTuple):
    source: str
    residuals: Residuals | None  # of a long record from it; None for the record itself
    trials: dict[str, Trial]


def choose_source(lessons: Lessons, sources: Mapping[str, Source]) -> Choice:
    """Take the source that `model.source` names, or try each."""
    wanted = lessons.spec.source
    pools = {name: _residuals(lessons, source) for name, source in sources.items() if wanted in ("auto", name)}
    if wanted != "auto":
        return Choice(wanted, pools.get(wanted), {})
    unseen, count = held_out(len(lessons.healthy.steps)), int(TRIAL_SHARE * lessons.spec.examples) + 1

    def draw(
        purpose: str, count: int, unseen: np.ndarray, pool: Residuals | None = None, mixed: bool = True
    ) -> Examples:
        return lessons.draw(
            Episodes(lessons.healthy, lessons.scales, unseen, lessons.rng(purpose), pool, mixed), 0, count
        )

    validation = draw("source validation", count // 2 + 1, ~unseen, mixed=False)
    trials = {
        name: _try(draw("source trial", count, unseen, pool), validation, len(lessons.classes))
        for name, pool in {REPLAY: None, **pools}.items()
    }
    best = min(trials, key=lambda name: trials[name].loss * (1 - MARGIN * (name == REPLAY)))
    return Choice(best, pools.get(best), trials)


def _residuals(lessons: Lessons, source: Source) -> Residuals:
    rows = max(min(lessons.spec.generated_steps // 20, MOST_CELLS // len(lessons.effects.names)), lessons.steps)
    steps = Steps(source(rows, lessons.rng("source")), np.full(rows, lessons.effects.dt), np.arange(rows))
    return lessons.healthy.usual.stream().update(steps[:])


def _try(taught: Examples, validation: Examples, classes: int) -> Trial:
    """Every source gets the same first weights and the same draws, so that they differ by their data alone."""
    features, wanted, steps = (
        torch.from_numpy(taught.features),
        torch.from_numpy(taught.classes),
        1 + DRAWS * len(taught.classes) // BATCH,
    )
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        network = nn.Sequential(nn.Linear(features.shape[1], 64), nn.ReLU(), nn.Linear(64, classes))
        optimizer = torch.optim.AdamW(network.parameters(), 0.01, weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        for chosen in torch.randint(len(features), (steps, BATCH)):
            optimizer.zero_grad()
            functional.cross_entropy(network(features[chosen].float()), wanted[chosen]).backward()
            optimizer.step()
            schedule.step()
    logits, truth = (
        network(torch.from_numpy(validation.features).float()).detach(),
        torch.from_numpy(validation.classes),
    )
    return Trial(float(functional.cross_entropy(logits, truth)), float((logits.argmax(1) == truth).float().mean()))
