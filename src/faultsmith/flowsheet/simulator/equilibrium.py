"""Reforming and shift at equilibrium, as extents, so that atoms are kept to rounding."""

from collections.abc import Callable

import numpy as np

from faultsmith.flowsheet.description.streams import CH4, CO, CO2, H2, H2O, REFORMING, SHIFT, fractions, react, total
from faultsmith.flowsheet.simulator import thermo

# (flows, T, P, the approach to equilibrium in K) -> flows
Reactor = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _shifted(flows: np.ndarray, K: np.ndarray) -> np.ndarray:
    """Solve K (CO - e)(H2O - e) = (CO2 + e)(H2 + e) for its one root that leaves no flow below 0."""
    monoxide, water, dioxide, hydrogen = flows[:, [CO, H2O, CO2, H2]].T
    linear, constant = K * (monoxide + water) + dioxide + hydrogen, K * monoxide * water - dioxide * hydrogen
    root = np.sqrt(np.maximum(linear**2 - 4 * (K - 1) * constant, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        extent = np.where(linear > 0, 2 * constant / (linear + root), (linear - root) / (2 * (K - 1)))
    return react(flows, SHIFT, np.nan_to_num(extent))


def shift(flows: np.ndarray, T: np.ndarray, _: np.ndarray, approach: np.ndarray) -> np.ndarray:
    """Methane is inert. The gas is at the equilibrium of a temperature higher by `approach`."""
    return _shifted(flows, thermo.equilibrium_constant(SHIFT, T + approach))


def reform(flows: np.ndarray, T: np.ndarray, P: np.ndarray, approach: np.ndarray) -> np.ndarray:
    """Reforming is at the equilibrium of a temperature lower by `approach`, and the shift at that of `T`."""
    K = (
        thermo.equilibrium_constant(REFORMING, np.maximum(T - approach, thermo.COLDEST))
        * (thermo.STANDARD_PRESSURE / P) ** 2
    )
    K_shift = thermo.equilibrium_constant(SHIFT, T)
    # The shift can lend water or CO, so the limits are those of the atoms.
    oxides, hydrogen = flows[:, CO] + flows[:, CO2], flows[:, H2] + flows[:, H2O]
    spare_oxygen = flows[:, CO2] + flows[:, H2O]
    low = np.maximum.reduce([-oxides, -hydrogen / 2, (spare_oxygen - oxides - hydrogen) / 4])

    def outlet(extent: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return _shifted(flows[rows] + extent[:, None] * REFORMING, K_shift[rows])

    def excess(extent: np.ndarray, rows: np.ndarray) -> np.ndarray:
        x = fractions(outlet(extent, rows)) + 1e-30
        return np.log(x[:, CO] * x[:, H2] ** 3 / (K[rows] * x[:, CH4] * x[:, H2O]))

    return outlet(thermo.rising_root(excess, low, np.minimum(flows[:, CH4], spare_oxygen)), slice(None))


def adiabatic(reactor: Reactor, flows: np.ndarray, heat: np.ndarray, P: np.ndarray, approach: np.ndarray) -> np.ndarray:
    """Return the flows at the temperature where they hold the inlet's enthalpy, `heat` in kJ/h."""

    def excess(T: np.ndarray, rows: np.ndarray) -> np.ndarray:
        outlet = reactor(flows[rows], T, P[rows], approach[rows])
        return total(outlet) * thermo.at_temperature(fractions(outlet), T, P[rows])[0] - heat[rows]

    return reactor(flows, thermo.rising_root(excess, np.full_like(P, 300), np.full_like(P, 2000)), P, approach)
