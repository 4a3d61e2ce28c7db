"""From scores to an alarm that does not chatter, and the level that gives the false alarms asked for."""

from typing import NamedTuple

import numpy as np

from faultsmith.solving.native import kernel

TAIL = 0.1  # share of the healthy scores that an exponential tail is fitted to
CALM_STEPS = 5  # below the lower level, before an alarm clears
DEAD_BAND = 2.0  # between the levels, in the logarithm of the chance


class Levels(NamedTuple):
    """A *suspicion* is about minus the logarithm of the chance that a healthy step scores as high."""

    standard: np.ndarray  # (2, statistic) the healthy mean and sd of each statistic of novelty
    tails: np.ndarray  # (2, detector) each score's value at a suspicion of 0, and its rise for each 1
    raised: float  # the suspicion that raises the alarm
    cleared: float


def detector_scores(novelty: np.ndarray, odds: np.ndarray | None, standard: np.ndarray) -> np.ndarray:
    """Return (step, detector): the most unusual statistic (step, statistic), and a network's log-odds of a fault."""
    unusual = ((novelty - standard[0]) / standard[1]).max(1)
    return unusual[:, None] if odds is None else np.column_stack([unusual, odds])


def suspicion(novelty: np.ndarray, odds: np.ndarray | None, levels: Levels) -> np.ndarray:
    """Return the suspicion (step,) of whichever detector has most."""
    return ((detector_scores(novelty, odds, levels.standard) - levels.tails[0]) / levels.tails[1]).max(1)


def find_levels(novelty: np.ndarray, odds: np.ndarray | None, rate: float, novelty_share: float = 0.5) -> Levels:
    """Return the lowest levels at which held-out healthy steps are in alarm for at most the share `rate`.

    Such steps hold few independent alarms, so the level must also satisfy a tail that is fitted to many more of them.
    """
    standard = np.array([novelty.mean(0), novelty.std(0).clip(min=1e-9)])
    scores = detector_scores(novelty, odds, standard)
    start = np.quantile(scores, 1 - TAIL, axis=0)
    rise = (np.maximum(scores - start, 0).mean(0) / TAIL).clip(min=1e-6)
    shares = [1.0] if odds is None else [novelty_share, 1 - novelty_share]
    levels = Levels(standard, np.array([start + rise * np.log(TAIL / np.array(shares)), rise]), 0, 0)
    healthy = suspicion(novelty, odds, levels)
    raised = -np.log(rate)
    while Alarm(levels := levels._replace(raised=raised, cleared=raised - DEAD_BAND)).update(healthy)[0].mean() > rate:
        raised += max(0.05, 0.02 * raised)
    return levels._replace(raised=float(levels.raised), cleared=float(levels.cleared))


class Alarm:
    """One run's alarm."""

    def __init__(self, levels: Levels) -> None:
        self.levels, self._state = levels, np.zeros(3, np.int64)

    def update(self, suspicions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each step is in alarm, and for how many steps before it the suspicion has been up."""
        alarms, ages = np.empty(len(suspicions), bool), np.empty(len(suspicions), np.int64)
        _latch(
            np.ascontiguousarray(suspicions, float), self.levels.raised, self.levels.cleared, self._state, alarms, ages
        )
        return alarms, ages


@kernel
def _latch(
    suspicions: np.ndarray, raised: float, cleared: float, state: np.ndarray, alarms: np.ndarray, ages: np.ndarray
) -> None:
    """`state` holds whether the alarm is on, the calm steps, and the age."""
    for step in range(len(suspicions)):
        state[1] = state[1] + 1 if suspicions[step] < cleared else 0
        state[0] = suspicions[step] >= raised or (state[0] == 1 and state[1] < CALM_STEPS)
        state[2] = state[2] + 1 if state[0] or suspicions[step] > min(-np.log(2 * TAIL), cleared) else 0
        alarms[step], ages[step] = state[0], max(state[2] - 1, 0)
