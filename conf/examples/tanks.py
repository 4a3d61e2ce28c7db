"""Two tanks in cascade: a pump fills the upper one, which has no sensor and drains into the lower. Time is in seconds.

Levels are in the sensor's volts. Both tanks overflow at 10 V, and a share of the upper spill lands in the lower one.
"""

import numpy as np


def spill(level):
    """Flow over the rim, with its corner rounded."""
    return (np.sqrt((level - 10) ** 2 + 1e-3) + level - 10) / 2


def equations(v):
    between = v.k_upper * np.sqrt(v.upper)
    drain = v.outlet * v.k_lower * np.sqrt(v.y)
    return {
        "upper": v.pump * v.k_pump * v.u - between - spill(v.upper),
        "y": v.areas * (between + v.caught * spill(v.upper)) - drain,
    }


def hazard(run):
    return {"high_level": ((run.y.mean(1) - 6) / 5).clamp(min=0)}
