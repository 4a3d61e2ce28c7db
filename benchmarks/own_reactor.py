"""Water-gas-shift reactors as a user would write them: one, or several in series. solving.py times them."""

import torch

SPECIES = ("CO", "H2O", "CO2", "H2", "T")


def equations(v):
    rates, feed, tank = {}, (v.CO_feed, v.H2O_feed, v.CO2_feed, v.H2_feed, v.T_feed), 0
    while hasattr(v, f"T_{tank}"):
        names = [f"{name}_{tank}" for name in SPECIES]
        co, h2o, co2, h2, kelvin = state = [getattr(v, name) for name in names]
        reverse = co2 * h2 * torch.exp(v.K_offset - v.K_slope / kelvin)
        rate = v.k0 * torch.exp(-v.Ea * v.f_Ea / (v.R * kelvin)) * (co * h2o - reverse)
        heating = -v.dH * rate / v.rho_Cp + v.UA * v.f * (v.Tc - kelvin) / (v.V * v.rho_Cp)
        for name, inlet, inside, source in zip(names, feed, state, (-rate, -rate, rate, rate, heating), strict=True):
            rates[name] = v.q / v.V * (inlet - inside) + source
        feed, tank = state, tank + 1
    return rates


def hazard(run):
    return {"overheating": (run.T_0.amax(1) - 650) / 400}
