"""Cantera's thermodynamics for many samples at once: an ideal gas, from which only water condenses.

Arrays are (sample,) or (sample, species), in K, bar and J/mol. One enthalpy function serves all streams.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize.elementwise import find_root
from scipy.special import xlogy

from faultsmith.flowsheet.description.streams import H2O, SPECIES, fractions, total
from faultsmith.flowsheet.extra import library

R = 8.31446261815324
STANDARD_PRESSURE = 1.01325
COLDEST, FREEZING, CRITICAL, HOTTEST = 200.0, 273.16, 646.0, 3500.0
SWITCH = 1000.0  # where the NASA polynomials change
WATER = np.eye(len(SPECIES))[[H2O]]


@cache
def _polynomials() -> tuple[np.ndarray, np.ndarray]:
    """Return the low and the high NASA coefficients (species, 7)."""
    known = {each.name: each for each in library("cantera").Species.list_from_file("gri30.yaml")}
    table = np.array([known[name].thermo.coeffs for name in SPECIES])
    return table[:, 8:], table[:, 1:8]


@cache
def _saturation() -> tuple[CubicSpline, CubicSpline]:
    """Return (ln pressure, enthalpy, volume) of saturated liquid water by temperature, and temperature by the first."""
    water, rows = library("cantera").Water(), []
    for temperature in (temperatures := np.linspace(FREEZING, CRITICAL, 200)):
        water.TQ = temperature, 0
        rows.append([np.log(water.P / 1e5), water.enthalpy_mole / 1e3, water.volume_mole * 1e2])
    return CubicSpline(temperatures, rows), CubicSpline(np.array(rows)[:, 0], temperatures)


class Gas:
    """An ideal gas of mole fractions `x`. With a reaction's coefficients instead, its properties are the changes."""

    def __init__(self, x: np.ndarray) -> None:
        self.low, self.high = (table.T @ x.T for table in _polynomials())

    def _coefficients(self, T: np.ndarray) -> np.ndarray:
        return self.low if (cool := T <= SWITCH).all() else np.where(cool, self.low, self.high)

    def heat_capacity(self, T: np.ndarray) -> np.ndarray:
        a = self._coefficients(T)
        return np.maximum(R * (a[0] + T * (a[1] + T * (a[2] + T * (a[3] + T * a[4])))), R)

    def enthalpy(self, T: np.ndarray) -> np.ndarray:
        a = self._coefficients(T)
        return R * (a[5] + T * (a[0] + T * (a[1] / 2 + T * (a[2] / 3 + T * (a[3] / 4 + T * a[4] / 5)))))

    def entropy(self, T: np.ndarray) -> np.ndarray:
        """At the standard pressure, without that of mixing."""
        a = self._coefficients(T)
        return R * (a[6] + a[0] * np.log(T) + T * (a[1] + T * (a[2] / 2 + T * (a[3] / 3 + T * a[4] / 4))))

    def temperature(self, enthalpy: np.ndarray) -> np.ndarray:
        return _newton(lambda T: (self.enthalpy(T) - enthalpy) / self.heat_capacity(T), np.full_like(enthalpy, 600))

    def temperature_at_entropy(self, entropy: np.ndarray, guess: np.ndarray) -> np.ndarray:
        return _newton(lambda T: T * -np.expm1((entropy - self.entropy(T)) / self.heat_capacity(T)), guess)


def _newton(step: Callable[[np.ndarray], np.ndarray], T: np.ndarray) -> np.ndarray:
    for _ in range(12):
        before, T = T, (T - step(T)).clip(COLDEST, HOTTEST)
        if not (np.abs(T - before) > 1e-5).any():
            break
    return T


def equilibrium_constant(reaction: np.ndarray, T: np.ndarray) -> np.ndarray:
    """Return K, for pressures in units of STANDARD_PRESSURE."""
    change = Gas(reaction[None])
    return np.exp(change.entropy(T) / R - change.enthalpy(T) / (R * T))


def liquid_volume(T: np.ndarray) -> np.ndarray:
    """Return water's molar volume in J/(mol bar)."""
    return _saturation()[0](T.clip(FREEZING, CRITICAL))[:, 2]


def liquid_enthalpy(T: np.ndarray, P: np.ndarray) -> np.ndarray:
    """Return that of water."""
    return Gas(WATER).enthalpy(T) - _condensation(np.ones_like(T), T, P)[1]


def dew_point(x: np.ndarray, P: np.ndarray) -> np.ndarray:
    """Return where water starts to condense, or FREEZING if that is lower."""
    inverse = _saturation()[1]
    return inverse(np.log(np.maximum(x[:, H2O] * P, 1e-300)).clip(inverse.x[0], inverse.x[-1]))


def _condensation(water: np.ndarray, T: np.ndarray, P: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of a stream under its dew point that is liquid, by Raoult's law, and the heat given off."""
    T = T.clip(FREEZING, CRITICAL)
    ln_pressure, enthalpy, volume = _saturation()[0](T).T
    pressure = np.exp(ln_pressure)
    liquid = np.maximum(water - (1 - water) * pressure / np.maximum(P - pressure, 1e-6), 0)
    return liquid, Gas(WATER).enthalpy(T) - enthalpy - volume * (P - pressure)


def at_temperature(x: np.ndarray, T: np.ndarray, P: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the enthalpy and the share of vapour."""
    enthalpy, vapour = Gas(x).enthalpy(T), np.ones_like(T)
    if (wet := dew_point(x, P) > T).any():
        liquid, latent = _condensation(x[wet, H2O], T[wet], P[wet])
        enthalpy[wet] -= liquid * latent
        vapour[wet] -= liquid
    return enthalpy, vapour


def at_enthalpy(x: np.ndarray, enthalpy: np.ndarray, P: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the temperature and the share of vapour."""
    T, vapour, dew = Gas(x).temperature(enthalpy), np.ones_like(P), dew_point(x, P)
    if (wet := (dew > T) & (dew > FREEZING + 1e-6)).any():
        x, enthalpy, P = x[wet], enthalpy[wet], P[wet]

        def excess(T: np.ndarray, rows: np.ndarray) -> np.ndarray:
            liquid, latent = _condensation(x[rows, H2O], T, P[rows])
            return Gas(x[rows]).enthalpy(T) - liquid * latent - enthalpy[rows]

        # Boiling water stays at the upper end; the heat that is left over then says how much is liquid.
        T[wet] = found = rising_root(excess, np.full_like(P, FREEZING), dew[wet])
        liquid = (Gas(x).enthalpy(found) - enthalpy) / _condensation(x[:, H2O], found, P)[1]
        vapour[wet] = 1 - liquid.clip(0, x[:, H2O])
        vapour[vapour < 1e-9] = 0
    return T, vapour


def _entropy(x: np.ndarray, T: np.ndarray, P: np.ndarray, liquid: np.ndarray) -> np.ndarray:
    """Return the entropy of a stream of which the share `liquid` has condensed."""
    gas = np.maximum(x - liquid[:, None] * WATER, 0)
    mixing = total(xlogy(gas, fractions(gas) * P[:, None] / STANDARD_PRESSURE))
    saturated = _saturation()[0](T.clip(FREEZING, CRITICAL))[:, 0] - np.log(STANDARD_PRESSURE)
    return Gas(x).entropy(T) - R * mixing - liquid * (R * saturated + _condensation(x[:, H2O], T, P)[1] / T)


def isentropic(x: np.ndarray, T: np.ndarray, P: np.ndarray, vapour: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the enthalpy after a reversible change of pressure from `P` to `after`."""
    gas, entropy, dew = Gas(x), _entropy(x, T, P, 1 - vapour), dew_point(x, after)
    wanted = entropy - _entropy(x, T, after, np.zeros_like(T)) + gas.entropy(T)
    end = gas.temperature_at_entropy(wanted, T)
    capacity = gas.heat_capacity(end)  # held, past the ends of the polynomials
    enthalpy = gas.enthalpy(end) + capacity * end * np.expm1((wanted - gas.entropy(end)) / capacity)
    if (wet := (dew > end) & (dew > FREEZING + 1e-6)).any():
        x, after, entropy = x[wet], after[wet], entropy[wet]

        def excess(T: np.ndarray, rows: np.ndarray) -> np.ndarray:
            liquid = _condensation(x[rows, H2O], T, after[rows])[0]
            return _entropy(x[rows], T, after[rows], liquid) - entropy[rows]

        end = rising_root(excess, np.full_like(after, FREEZING), dew[wet])
        liquid, latent = _condensation(x[:, H2O], end, after)
        # Boiling water takes up the entropy that is left over as heat at its own temperature.
        enthalpy[wet] = Gas(x).enthalpy(end) - liquid * latent - end * excess(end, np.arange(len(end)))
    return enthalpy


def rising_root(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Return where `function` of (values, the samples that they are for) is 0, or the end that comes nearest."""
    found = find_root(function, (low, high), args=(np.arange(len(low)),), tolerances={"xrtol": 1e-14})
    return np.where(found.status == 0, found.x, np.where(found.f_bracket[0] > 0, low, high))
