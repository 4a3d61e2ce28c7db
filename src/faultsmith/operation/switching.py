"""A plant whose controllers throw switches, such as a pump between two levels.

A written record throws them a little early or late, which the equations would take for huge shocks. So only its free
inputs are used, and the shocks are drawn from those that the plant had.
"""

from typing import NamedTuple

import numpy as np

from faultsmith.operation.habits import before_rounding
from faultsmith.plants.plant import Plant

MOST_SHOCKS = 4000  # rows that are kept
PROMPT = 3.0  # times its usual shock: that of an output which shows a switch in the row in which it is thrown


class Switching(NamedTuple):
    switches: np.ndarray  # among the tags
    prompt: np.ndarray  # the tags that show a switch in its own row, one before the equations do
    shocks: np.ndarray  # (row, sensor) of the plant's record, in no order

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Return shocks (row, sensor)."""
        return self.shocks[rng.integers(len(self.shocks), size=rows)]

    def logged(self, readings: np.ndarray) -> np.ndarray:
        """Return a solved record (row, tag) in which the prompt tags move with their switches."""
        rows = np.flatnonzero(thrown(readings, self.switches)[:-1])
        readings[np.ix_(rows, self.prompt)] = readings[np.ix_(rows + 1, self.prompt)]
        return readings


def thrown(values: np.ndarray, switches: np.ndarray) -> np.ndarray:
    """Mark the rows of a record (row, tag) in which any of the `switches` moves."""
    return np.abs(np.diff(values[:, switches], axis=0, prepend=values[:1, switches])).sum(1) > 0


def fit_switching(
    plant: Plant, switches: np.ndarray, resolution: np.ndarray, shocks: np.ndarray, moved: np.ndarray
) -> Switching:
    """Learn from the tags' `resolution`, the plant's shocks (row, sensor) and the rows in which a switch `moved`."""
    calm, sensors = shocks[~moved], np.array([plant.tags.index(each) for each in plant.sensors])
    loud = (shocks[moved] ** 2).sum(0) > PROMPT**2 * moved.sum() * calm.var(0)
    prompt = sensors[loud & [each not in plant.states for each in plant.sensors]]
    kept = np.random.default_rng(0).permutation(calm)[:MOST_SHOCKS]
    return Switching(switches, prompt, (kept - kept.mean(0)) * before_rounding(kept.var(0), resolution[sensors]))
