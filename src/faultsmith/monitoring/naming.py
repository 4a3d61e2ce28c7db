"""Run the trained networks without torch, and settle on a name over the course of an alarm."""

from collections.abc import Mapping, Sequence

import numpy as np

from faultsmith.solving.layers import dense
from faultsmith.solving.native import kernel

STEADINESS = 0.1  # of probability, by which another name must lead before it replaces the present one


class Network:
    """The members of `module.Namers`, from its weights."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        count = sum(name.startswith("weights.") for name in weights)
        self.layers = [
            [np.ascontiguousarray(weights[f"{part}.{index}"]) for part in ("weights", "biases")]
            for index in range(count)
        ]
        self.bounds = weights["bounds"]

    def __call__(self, features: np.ndarray, members: Sequence[int] | None = None) -> tuple[np.ndarray, ...]:
        """Return the log-odds of a fault (step,), and the probability and size of each (step, class - 1), given one."""
        members = range(len(self.layers[0][0])) if members is None else members
        features, total = np.minimum(np.maximum(features, self.bounds[0]), self.bounds[1]), np.zeros((1, 1), np.float32)
        for member in members:
            hidden = features
            for index, (weights, biases) in enumerate(self.layers, 1):
                hidden = dense(hidden, weights[member], biases[member], index < len(self.layers))
            total = total + hidden
        total /= len(members)
        classes = total.shape[1] // 2
        odds, shares = np.empty(len(total)), np.empty((len(total), classes - 1), np.float32)
        _normalise(total, odds, shares)
        return odds, shares, total[:, classes + 1 :]

    def by_member(self, features: np.ndarray, members: np.ndarray) -> list[np.ndarray]:
        """As a call, but each step is judged by one of the `members` (step,) alone."""
        parts = [self(features[members == each], [each]) for each in np.unique(members)]
        order = np.argsort(np.argsort(members, kind="stable"))
        return [np.concatenate(each)[order] for each in zip(*parts, strict=True)]


@kernel
def _normalise(logits: np.ndarray, odds: np.ndarray, shares: np.ndarray) -> None:
    for step in range(len(logits)):
        largest, total = logits[step, 1], 0.0
        for index in range(shares.shape[1]):
            largest = max(largest, logits[step, 1 + index])
        for index in range(shares.shape[1]):
            shares[step, index] = np.exp(logits[step, 1 + index] - largest)
            total += shares[step, index]
        for index in range(shares.shape[1]):
            shares[step, index] /= total
        odds[step] = largest + np.log(total) - logits[step, 0]


class Namer:
    """One run's belief about which fault it has. The longer an alarm has lasted, the slower that changes."""

    def __init__(self, faults: int, memory: float, longest: float) -> None:
        self._belief, self._state, self._pace = np.zeros(faults), np.zeros(2, np.int64), np.array([memory, longest])

    def update(self, alarms: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each step's fault, as an index into `shares` (step, fault) or -1 for no alarm, and its probability."""
        chosen, confidence = np.full(len(alarms), -1), np.full(len(alarms), np.nan)
        _settle(alarms, shares, self._pace, self._belief, self._state, chosen, confidence)
        return chosen, confidence


@kernel
def _settle(
    alarms: np.ndarray,
    shares: np.ndarray,
    pace: np.ndarray,
    belief: np.ndarray,
    state: np.ndarray,
    chosen: np.ndarray,
    confidence: np.ndarray,
) -> None:
    """`state` holds the steps in alarm, and the present name."""
    for step in range(len(alarms)):
        if not alarms[step]:
            state[0] = 0
            continue
        weight = 1 / min(1 + pace[0] * state[0], pace[1])
        for index in range(len(belief)):
            belief[index] += weight * (shares[step, index] - belief[index])
        best = belief.argmax()
        if state[0] == 0 or belief[best] > belief[state[1]] + STEADINESS:
            state[1] = best
        state[0] += 1
        chosen[step], confidence[step] = state[1], belief[state[1]]
