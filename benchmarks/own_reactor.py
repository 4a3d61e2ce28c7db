"""The water-gas-shift reactor as a user would write it, with no Jacobian. solving.py times it."""

import torch


def equations(v):
    reverse = v.CO2 * v.H2 * torch.exp(v.K_offset - v.K_slope / v.T)
    rate = v.k0 * torch.exp(-v.Ea * v.f_Ea / (v.R * v.T)) * (v.CO * v.H2O - reverse)
    dilution = v.q / v.V
    return {
        "CO": dilution * (v.CO_feed - v.CO) - rate,
        "H2O": dilution * (v.H2O_feed - v.H2O) - rate,
        "CO2": dilution * (v.CO2_feed - v.CO2) + rate,
        "H2": dilution * (v.H2_feed - v.H2) + rate,
        "T": dilution * (v.T_feed - v.T) - v.dH * rate / v.rho_Cp + v.UA * v.f * (v.Tc - v.T) / (v.V * v.rho_Cp),
    }


def hazard(run):
    return {"overheating": (run.T.amax(1) - 650) / 400}
