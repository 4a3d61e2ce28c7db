"""The equations of the built-in reactor, written and recorded as a user's are.

The water-gas shift, CO + H2O <=> CO2 + H2, runs in a cooled stirred tank. Time is in minutes, concentrations in mol/L
and temperatures in K. The constants are in conf/process/wgs.yaml.
"""

from collections.abc import Mapping
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.plants.channels import is_number
from faultsmith.plants.interpreter import Program
from faultsmith.plants.program import record


def reactor(v: Any) -> dict[str, Any]:
    """`f` is the share of heat transfer that fouling leaves, and `f_Ea` the rise in activation energy with decay."""
    inverse_equilibrium = np.exp(v.K_offset - v.K_slope / v.T)
    rate = v.k0 * np.exp(-v.Ea * v.f_Ea / v.R / v.T) * (v.CO * v.H2O - v.CO2 * v.H2 * inverse_equilibrium)
    dilution, cooling = v.q / v.V, v.UA * v.f / (v.V * v.rho_Cp)
    return {
        "CO": dilution * (v.CO_feed - v.CO) - rate,
        "H2O": dilution * (v.H2O_feed - v.H2O) - rate,
        "CO2": dilution * (v.CO2_feed - v.CO2) + rate,
        "H2": dilution * (v.H2_feed - v.H2) + rate,
        "T": dilution * (v.T_feed - v.T) + cooling * (v.Tc - v.T) - v.dH / v.rho_Cp * rate,
    }


def aged_reactor(v: Any) -> dict[str, Any]:
    """A stand-in for a real plant. `reactor` lacks its inhibition by CO2, flow-dependent jacket and heat loss."""
    actual = {"k0": v.k0 * 2.5 / (1 + 0.6 * v.CO2) ** 2, "UA": v.UA * 0.85 * (v.q / 100) ** 0.4}
    rates = reactor(SimpleNamespace(**vars(v) | actual))
    return rates | {"T": rates["T"] - 0.08 * (v.T - 300)}


EQUATIONS = {"wgs": reactor, "wgs_aged": aged_reactor}


def programs_of(spec: Mapping[str, Any]) -> dict[str, Program]:
    """Return a process's recorded functions: those that its spec holds, or else a built-in one's."""
    if "programs" in spec:
        return spec["programs"]
    if spec["name"] not in EQUATIONS:
        raise InputError(f"process={spec['name']} has no equations in time; give your own .yaml file or an example")
    for name, value in spec["constants"].items():
        if name in ("V", "rho_Cp", "R", "T_feed") and is_number(value) and value <= 0:
            raise InputError(f"process.constants.{name} must be positive")
        if name not in ("dH", "K_slope", "K_offset") and is_number(value) and value < 0:
            raise InputError(f"process.constants.{name} cannot be negative")
    groups = ("states", "inputs", "disturbances", "conditions", "constants")
    return {"equations": _recorded(spec["name"], tuple(name for key in groups for name in spec.get(key, {})))}


@cache
def _recorded(process: str, names: tuple[str, ...]) -> Program:
    try:
        return record(EQUATIONS[process], names)
    except AttributeError as error:
        raise InputError(f"process={process} needs {error.name}") from None
