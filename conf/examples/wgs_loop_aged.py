"""The plant that stands behind wgs_loop in the study. No monitor sees these equations.

CO2 inhibits its catalyst, its jacket depends on the flow and lags its command, and it loses heat.
"""

from wgs_loop import balances


def equations(v):
    rates = balances(v, 2.5 / (1 + 0.6 * v.CO2) ** 2, 0.85 * (v.q / 100) ** 0.4, v.jacket)
    return rates | {"T": rates["T"] - 0.08 * (v.T - v.air), "jacket": (v.Tc - v.jacket) / 0.08}
