"""A jacketed stirred tank with one exothermic reaction. Time is in minutes."""

import numpy as np


def equations(v):
    rate = v.k0 * np.exp(-v.E / v.T) * v.Ca
    cooling = v.qc / v.V * (1 - np.exp(-v.f * v.hA / (1000 * v.qc)))
    return {
        "Ca": v.q / v.V * (v.Ca_feed - v.Ca) - rate,
        "T": v.q / v.V * (v.T_feed - v.T) + v.heat * rate + cooling * (v.T_coolant - v.T),
    }


def hazard(run):
    settled = run.T[:, 20:]
    return {"overheating": ((settled.amax(1) - 444) / 25).clamp(min=0)}
