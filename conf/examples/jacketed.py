"""A jacketed stirred tank with one exothermic reaction, under temperature control. Time is in minutes."""

import numpy as np


def equations(v):
    rate = v.k0 * np.exp(-1e4 / v.T) * v.C
    to_jacket = v.UA * (v.T - v.Tc)
    return {
        "C": v.Q / 1500 * (v.Ci - v.C) - rate,
        "T": v.Q / 1500 * (v.Ti - v.T) + 200 * rate - to_jacket / 1500,
        "Tc": outputs(v)["Qc"] / 150 * (v.Tci - v.Tc) + to_jacket / 150,
    }


def outputs(v):
    return {"Qc": v.capacity * v.valve}
