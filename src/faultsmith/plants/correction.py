"""A learned correction to a plant's equations: a sparse polynomial in its states, inputs and conditions.

It has an *entry* for each uncertain constant, whose logarithm it shifts, and one for each direction in which a source
can be added without breaking a conservation law. A spec stores it as

    middle, reach   (variable,) the middle of the data and half their span
    factors         (term, 3) indices into: 1, the scaled variables, the saturated variables
    weights         (entry, term)
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from faultsmith.plants.channels import UNLIMITED, Channel
from faultsmith.plants.expressions import ONE, ZERO, Expression, apply, clamp, where

SATURATION = 1.5  # half-spans of the data, past which curved terms level off
TAPER = 0.01  # of a state's size: a learned source fades out this close to a limit that it pushes the state towards


def term_values(correction: Mapping[str, Any], variables: Sequence[Expression]) -> list[Expression]:
    """Return the value of each term, given the states, inputs and conditions."""
    spans = zip(variables, correction["middle"], correction["reach"], strict=True)
    scaled = [(variable - middle) * (1 / reach) for variable, middle, reach in spans]
    table = [ONE, *scaled, *(SATURATION * apply("tanh", each * (1 / SATURATION)) for each in scaled)]
    return [math.prod((table[index] for index in factors), start=ONE) for factors in correction["factors"]]


def entry_values(
    correction: Mapping[str, Any], variables: Sequence[Expression], named: Mapping[str, Expression]
) -> list[Expression]:
    """Return the value of each entry. A weight is a number, or one of `named`, which can change without compiling."""
    terms = term_values(correction, variables)
    return [
        sum((term * named.get(weight, weight) for term, weight in zip(terms, weights, strict=True) if weight), ZERO)
        for weights in correction["weights"]
    ]


def added_rates(
    channels: Sequence[Channel], state: Sequence[Expression], directions: np.ndarray, sources: Sequence[Expression]
) -> list[Expression]:
    """Return what `sources` along `directions` (state, direction) add to each rate. None passes a limit."""
    room = [
        [
            clamp(gap * (1 / (TAPER * max(*map(abs, each.range), 1e-3))), 0, 1)
            for gap in (x - each.limits[0], each.limits[1] - x)
        ]
        for each, x in zip(channels, state, strict=True)
    ]
    added = [ZERO] * len(state)
    for direction, source in zip(directions.T, sources, strict=True):
        moved = np.flatnonzero(direction * (source is not ZERO)).tolist()
        shares = [
            where(apply("lt", source * direction[at], 0), *room[at]) for at in moved if channels[at].limits != UNLIMITED
        ]
        share = reduce(lambda first, second: apply("min", first, second), shares) if shares else ONE
        for at in moved:
            added[at] = added[at] + source * direction[at] * share
    return added


def free_directions(conserved: Sequence[Mapping[str, float]], states: Sequence[str]) -> tuple[np.ndarray, list[int]]:
    """Return directions (state, direction) that change none of the `conserved` sums.

    Each moves one state by 1, and those states are returned too.
    """
    if not conserved:
        return np.eye(len(states)), list(range(len(states)))
    from scipy import linalg  # slow to import, and seldom needed

    basis = linalg.null_space(np.array([[law.get(name, 0) for name in states] for law in conserved], float))
    leaders = sorted(linalg.qr(basis.T, pivoting=True)[2][: basis.shape[1]].tolist())
    return (basis @ np.linalg.inv(basis[leaders])).round(12), leaders
