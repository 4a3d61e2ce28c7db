"""Choose the few terms of a correction that the data ask for.

Terms that fit the data alike can part ways outside them. So the choice is averaged over the likely models of a
spike-and-slab regression, which also gives the spread.
"""

import numpy as np

from faultsmith.solving.native import kernel

CHAINS, FLIPS, MOST_MODELS = 6, 300, 40
HEAT = 6.0  # temperature at which a chain starts, cooling to 1
INCLUDED = 0.1  # posterior probability below which a term is dropped, to keep the correction cheap


def select(
    gram: np.ndarray, target: np.ndarray, log_odds: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights (weight,) for normal equations `gram` w = `target`, and their posterior covariance.

    A weight is 0 or standard normal, with prior `log_odds` of the latter: inf forces it in and -inf out.
    `start` marks the weights from which one of the searches begins.
    """
    precision, forced = gram + np.eye(len(gram)), log_odds == np.inf
    models, shares = forced[None], np.ones(1)
    if np.isfinite(log_odds).any():
        rng, system = np.random.default_rng(0), np.block([[precision, target[:, None]], [target, np.zeros(1)]])
        visited, scores = np.zeros((CHAINS * FLIPS, len(gram)), bool), np.zeros(CHAINS * FLIPS)
        for at in range(0, len(scores), FLIPS):
            first = forced | (start & np.isfinite(log_odds) & (at == 0))
            _search(system.copy(), log_odds, first, rng.random(FLIPS), visited[at:], scores[at:])
        scores[np.isnan(scores)] = -np.inf
        best = list({visited[at].tobytes(): at for at in np.argsort(-scores)}.values())[:MOST_MODELS]
        shares = np.exp(scores[best] - scores[best].max())
        models, shares = visited[best][shares > 1e-3], shares[shares > 1e-3] / shares[shares > 1e-3].sum()

    means, covariance = np.zeros(models.shape), np.zeros_like(gram)
    for chosen, share, mean in zip(models, shares, means, strict=True):
        own = np.linalg.inv(precision[np.ix_(chosen, chosen)])
        mean[chosen] = np.linalg.solve(precision[np.ix_(chosen, chosen)], target[chosen])
        covariance[np.ix_(chosen, chosen)] += share * own
    # The kept terms stand in, as well as they can on the data, for those that are dropped.
    average, kept = shares @ means, shares @ models > INCLUDED
    weights = average * kept
    weights[kept] += np.linalg.solve(precision[np.ix_(kept, kept)], precision[kept] @ (average - weights))
    return weights, covariance + (means - weights).T * shares @ (means - weights)


@kernel
def _sweep(system: np.ndarray, pivot: int, sign: float, row_of_pivot: np.ndarray) -> None:
    """Goodnight's sweep: bring a weight into the regression, or with the sign -1 take it out."""
    inverse = 1 / system[pivot, pivot]
    for column in range(len(system)):
        row_of_pivot[column] = system[pivot, column]
    for row in range(len(system)):
        factor = row_of_pivot[row] * inverse
        for column in range(len(system)):
            system[row, column] -= factor * row_of_pivot[column]
    for row in range(len(system)):
        system[row, pivot] = system[pivot, row] = sign * row_of_pivot[row] * inverse
    system[pivot, pivot] = -inverse


@kernel
def _search(
    system: np.ndarray,
    log_odds: np.ndarray,
    first: np.ndarray,
    chances: np.ndarray,
    visited: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Walk from model to model, adding or dropping one weight at a time with a liking for what the data favour."""
    count, score = len(first), 0.0
    gains, spare = np.empty(count), np.empty(count + 1)
    for at in range(count):
        if first[at]:
            left = max(system[at, at], 1.0)
            score += (system[at, count] ** 2 / left - np.log(left)) / 2 + (log_odds[at] if log_odds[at] < np.inf else 0)
            _sweep(system, at, 1.0, spare)
    for flip in range(len(chances)):
        scores[flip], loudest = score, -np.inf
        for at in range(count):  # what flipping each would add to the log posterior
            visited[flip, at] = first[at]
            if first[at]:
                variance = max(-system[at, at], 1e-300)
                gains[at] = -(system[at, count] ** 2 / variance + np.log(variance)) / 2 - log_odds[at]
            else:
                left = max(system[at, at], 1.0)
                gains[at] = (system[at, count] ** 2 / left - np.log(left)) / 2 + log_odds[at]
            loudest = max(loudest, gains[at])
        # While the data still ask loudly for something, the loudest few are followed.
        heat, total = max(HEAT + (2 - 2 * HEAT) * flip / len(chances), 1.0, loudest / 20), 0.0
        for at in range(count):
            total = spare[at] = total + np.exp((gains[at] - loudest) / heat)
        at = 0
        while at < count - 1 and spare[at] <= chances[flip] * total:
            at += 1
        score += gains[at]
        _sweep(system, at, -1.0 if first[at] else 1.0, spare)
        first[at] = not first[at]
