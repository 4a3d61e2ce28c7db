"""The water-gas-shift reactor under temperature control. Time is in minutes. See docs/reactor.md."""

import numpy as np


def balances(v, activity=1.0, transfer=1.0, coolant=None):
    equilibrium = np.exp(4577.8 / v.T - 4.33)
    rate = activity * v.k0 * np.exp(-v.Ea / (8.314 * v.T)) * (v.CO * v.H2O - v.CO2 * v.H2 / equilibrium)
    dilution, cooling = v.q / 100, transfer * v.UA * ((v.Tc if coolant is None else coolant) - v.T) / 100
    return {
        "CO": dilution * (v.CO_feed - v.CO) - rate,
        "H2O": dilution * (v.H2O_feed - v.H2O) - rate,
        "CO2": rate - dilution * v.CO2,
        "H2": rate - dilution * v.H2,
        "T": dilution * (v.T_feed - v.T) + (v.heat * rate + cooling) / 239,
    }


def equations(v):
    return balances(v)
