"""What a diagnoser has to beat: a threshold alarm, boosted trees, and augmentation without physics."""

from collections.abc import Callable
from itertools import combinations_with_replacement, product

import torch
from torch import Tensor

from faultsmith.plants.hazard import CLASSES
from faultsmith.records.runs import Runs
from faultsmith.threads import review_threads

Score = Callable[[Tensor], Tensor]  # readings (run, time, channel) -> suspicion of a disaster (run, time)
JITTER, WARP, KNOTS = 0.03, 0.15, 5  # the first two in units of a channel's spread
PREFIXES = 4  # of each run, which the trees learn from


def threshold_alarms(names: list[str], rows: int) -> dict[str, Score]:
    """Return every high or low alarm on one channel or its running mean, armed from one of several rows."""

    def alarm(column: int, sign: int, averaged: bool, armed: int) -> Score:
        def score(readings: Tensor) -> Tensor:
            signal = sign * (_running_mean(readings) if averaged else readings)[..., column]
            return signal.masked_fill(torch.arange(signal.shape[1]) < armed, -torch.inf)

        return score

    starts = [int(rows * share) for share in (0, 0.05, 0.1, 0.2, 0.3, 0.5)]
    return {
        f"{'high' if sign > 0 else 'low'} {'mean ' * averaged}{names[column]} from row {armed}": alarm(
            column, sign, averaged, armed
        )
        for column, sign, averaged, armed in product(range(len(names)), (1, -1), (False, True), starts)
    }


class BoostedTrees:
    """Gradient boosting on running summaries of the readings, so that it too can judge a run at any row."""

    def __init__(self, readings: Tensor, labels: Tensor, rng: torch.Generator) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import, and seldom needed in diagnosing

        review_threads()
        rows = torch.randint(readings.shape[1], (len(readings), PREFIXES), generator=rng)
        rows[:, 0] = -1
        features = torch.cat(
            [
                _summaries(part)[torch.arange(len(part))[:, None], chosen]
                for part, chosen in zip(readings.split(512), rows.split(512), strict=True)
            ]
        )
        weights = torch.where(rows < 0, PREFIXES - 1.0, 1.0).flatten()
        self.model = HistGradientBoostingClassifier(
            max_iter=min(200, len(labels)), early_stopping=False, random_state=0
        )
        self.model.fit(features.flatten(0, 1), labels.repeat_interleave(PREFIXES), sample_weight=weights)

    def probabilities(self, readings: Tensor) -> Tensor:
        """Return class probabilities (run, time, class)."""
        known = torch.from_numpy(self.model.predict_proba(_summaries(readings).flatten(0, 1)))
        full = known.new_zeros(len(known), len(CLASSES))
        full[:, self.model.classes_] = known[:, : len(self.model.classes_)]
        return full.unflatten(0, readings.shape[:2])


def _running_mean(x: Tensor) -> Tensor:
    return x.cumsum(1) / torch.arange(1, x.shape[1] + 1)[:, None]


def _summaries(x: Tensor) -> Tensor:
    """Return the row, the reading, and running means, extremes and covariances, as (run, time, feature)."""
    mean = _running_mean(x)
    first, second = torch.tensor(list(combinations_with_replacement(range(x.shape[2]), 2))).T
    covariance = _running_mean(x[..., first] * x[..., second]) - mean[..., first] * mean[..., second]
    row = torch.arange(x.shape[1])[:, None]
    settled = x.masked_fill(row < x.shape[1] // 10, 0).cummax(1).values
    extremes = [x.cummax(1).values, x.cummin(1).values, settled]
    return torch.cat(
        [row.expand(len(x), -1, 1), x, x.diff(dim=1, prepend=x[:, :1]), mean, covariance, *extremes], 2
    ).float()


def jitter_and_warp(runs: Runs, conditions: Tensor, rng: torch.Generator) -> Runs:
    """Return copies of random runs with added noise, a smooth drift and a smoothly warped clock.

    `conditions` only says how many: with no physics, a copy keeps those of its original.
    """
    count = len(conditions)
    chosen = runs[torch.randint(len(runs), (count,), generator=rng)]
    _, rows, channels = chosen.values.shape
    knots = torch.randn(count, channels + 1, KNOTS, generator=rng, dtype=torch.float64)
    curves = torch.nn.functional.interpolate(knots, rows, mode="linear", align_corners=True).mT
    clock = (2 * WARP * curves[..., 0]).exp().cumsum(1)
    clock = (clock - clock[:, :1]) / (clock[:, -1:] - clock[:, :1]) * (rows - 1)
    before = clock.floor().long().clamp(max=rows - 2)
    run = torch.arange(count)[:, None]
    warped = chosen.values[run, before].lerp(chosen.values[run, before + 1], (clock - before)[..., None])
    jitter = torch.randn(warped.shape, generator=rng, dtype=torch.float64)
    return Runs(warped + runs.values.std((0, 1)) * (WARP * curves[..., 1:] + JITTER * jitter), chosen.conditions)
