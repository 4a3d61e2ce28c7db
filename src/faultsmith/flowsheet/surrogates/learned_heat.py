"""An enthalpy that is learned from stream tables: the sum of terms that units without outside heat leave unchanged.

Its unit is what warms a mole of steam by about 500 K.
"""

import numpy as np

from faultsmith.flowsheet.description.streams import FLOWS, H2O, VAPOUR, T, total

TERMS = 25
LINEAR = slice(7, 14)
RIDGE = 1e-9


def terms(states: list[np.ndarray]) -> np.ndarray:
    """Return the terms (sample, TERMS), summed over streams: each species' flow times powers of T, and the liquid's."""
    found = 0.0
    for state in states:
        flows, warmth = state[:, FLOWS], state[:, [T]] / 500 - 1
        moles = total(flows)[:, None]
        liquid = moles * (1 - state[:, [VAPOUR]])
        found += np.hstack(
            [flows, flows * warmth, flows * warmth**2, moles * warmth**3, liquid * warmth ** np.arange(3)]
        )
    return np.asarray(found)


def solve(gram: np.ndarray) -> np.ndarray:
    """Return the weights (TERMS,) that best cancel the imbalances whose outer products sum to `gram`.

    Where those say nothing, all species have steam's heat capacity, which is fixed to set the unit.
    """
    weights, free = np.zeros(TERMS), np.arange(TERMS) != LINEAR.start + H2O
    weights[LINEAR] = 1
    ridge = (RIDGE * np.trace(gram) + 1e-12) * np.eye(TERMS - 1)
    weights[free] -= np.linalg.solve(gram[free][:, free] + ridge, (gram @ weights)[free])
    return weights


def warmth(weights: np.ndarray, flows: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Return T / 500 K - 1 of a gas that holds `heat`, were its heat capacity constant and nothing condensed."""
    capacity = np.maximum(flows @ weights[LINEAR], 0.2 * total(flows) + 1e-300)
    return ((heat - flows @ weights[FLOWS]) / capacity).clip(-5, 6)
