"""Choose the few terms of a correction that the data ask for.

Terms that fit the data alike can part ways outside them. So the choice is averaged over the likely models of a
spike-and-slab regression, and draws from those give the spread.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

CHAINS, FLIPS, DRAWS = 6, 300, 16
HEAT = 6.0  # temperature at which a chain starts, cooling to 1
INCLUDED = 0.1  # posterior probability below which a term is dropped, to keep the correction cheap


class _Model(NamedTuple):
    log_posterior: Tensor
    chosen: Tensor
    mean: Tensor
    root: Tensor  # Cholesky factor of the chosen weights' precision


def select(gram: Tensor, target: Tensor, variance: Tensor, log_odds: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights (weight,) for normal equations `gram` w = `target`, and posterior draws (draw, weight).

    A weight is 0 or normal with prior `variance`, with prior `log_odds` of the latter: inf forces it in and -inf out.
    `start` marks the weights from which one of the searches begins.
    """
    rng, std = torch.Generator().manual_seed(0), variance.sqrt()
    precision, target = gram * std * std[:, None] + torch.eye(len(gram)), target * std
    forced = log_odds == torch.inf
    starts = [forced | (start & log_odds.isfinite()), *[forced] * (CHAINS - 1)]
    visited = (model for first in starts for model in _search(precision, target, log_odds, first.clone(), rng))
    models = list({tuple(model.chosen.tolist()): model for model in visited}.values())
    shares = torch.stack([model.log_posterior for model in models]).softmax(0)

    average, inclusion = torch.zeros_like(target), torch.zeros_like(target)
    for model, share in zip(models, shares, strict=True):
        average[model.chosen] += share * model.mean
        inclusion[model.chosen] += share
    # The kept terms stand in, as well as they can on the data, for those that are dropped.
    kept = inclusion > INCLUDED
    weights = average * kept
    weights[kept] += torch.linalg.solve(precision[kept][:, kept], precision[kept] @ (average - weights))

    draws = target.new_zeros(DRAWS, len(target))
    for draw, index in zip(draws, torch.multinomial(shares, DRAWS, replacement=True, generator=rng), strict=True):
        _, chosen, mean, root = models[index]
        normal = torch.randn(len(mean), 1, generator=rng, dtype=mean.dtype)
        draw[chosen] = mean + torch.linalg.solve_triangular(root.T, normal, upper=True)[:, 0]
    return weights * std, draws * std


def _search(
    precision: Tensor, target: Tensor, log_odds: Tensor, active: Tensor, rng: torch.Generator
) -> Iterator[_Model]:
    """Walk from model to model, adding or dropping one weight at a time with a liking for what the data favour."""
    for heat in torch.linspace(HEAT, 2 - HEAT, FLIPS).clamp(min=1):
        chosen = active.nonzero().flatten()
        rows = precision[chosen]
        root = torch.linalg.cholesky(rows[:, chosen])
        covariance = torch.cholesky_inverse(root)
        mean = torch.cholesky_solve(target[chosen, None], root)[:, 0]
        evidence = mean @ target[chosen] / 2 - root.diagonal().log().sum()
        yield _Model(evidence + log_odds[chosen].nan_to_num(posinf=0).sum(), chosen, mean, root)
        if not log_odds.isfinite().any():
            return
        # The log posterior odds of having each weight, given the others.
        explained = torch.linalg.solve_triangular(root, rows, upper=False).square().sum(0)
        left = (precision.diagonal() - explained).clamp(min=1)
        gain = (target - mean @ rows).square() / left - left.log()
        gain[chosen] = mean.square() / covariance.diagonal() + covariance.diagonal().log()
        odds = gain / 2 + log_odds
        # While the data still ask loudly for something, the loudest few are followed.
        appeal = torch.where(active, -odds, odds)
        flip = torch.multinomial((appeal / max(float(heat), float(appeal.max()) / 20)).softmax(0), 1, generator=rng)
        active[flip] = ~active[flip]
