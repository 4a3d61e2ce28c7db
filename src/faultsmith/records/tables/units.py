"""Converting units as plants spell them."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables.record import Column

NO_UNIT = {"", "-", "--", "1", "\u2013", "\u2014", "none", "n/a"}
PLANT_SPELLINGS = {"c": "degC", "f": "degF", "k": "K", "bar(a)": "bar", "bar(g)": "barg"}
PLANT_SPELLINGS |= dict.fromkeys(("pct", "mol%", "mol %", "mole%"), "%")
# Words of a unit, in any letter case. To pint, a bbl is 31.5 gallons and an mt a thousandth of a tonne.
PLANT_WORDS = {"bbl": "oil_barrel", "mt": "t", "ppmv": "ppm", "bara": "bar", "psia": "psi", "hr": "hour"}
PLANT_WORDS |= {"lpm": "(L/min)", "gpm": "(gallon/min)", "bpd": "(oil_barrel/day)", "cfm": "(ft**3/min)"}
PLANT_WORDS |= dict.fromkeys(("kgmole", "kgmol"), "kmol") | dict.fromkeys(("lbmole", "lbmol"), "lbmol")
PLANT_WORDS |= {word.lower(): word for word in ("kPa", "MPa", "kW", "kWh", "kJ", "GJ", "Hz", "Btu", "MMBtu", "kPag")}
# Standard volumes and gauge pressures rest on conditions that the table does not give, so each is a kind of its own.
DEFINITIONS = """
lbmol = 453.59237 * mol
MMBtu = 1e6 * Btu
normal_cubic_metre = [normal_volume]
standard_cubic_metre = [standard_volume]
scf = [standard_volume_in_feet]
barg = [gauge_pressure]
psig = 0.06894757293168 * barg
kPag = 0.01 * barg
"""
# M is a thousand to some and a million to others; a ton is short, long or metric.
AMBIGUOUS = re.compile(r"\b(m(lbs?|btu|scf\w?|gal|bbl|bpd)|tons?|tph)\b", re.IGNORECASE)
TOWER = re.compile(r"[\d)]\s*(\*\*|\^)\W*(\d{3}|\d+\W*(\*\*|\^))")  # of powers, which pint would try to work out


def measures(unit: str, wanted: str) -> bool:
    """Tell whether values in `unit` can be given in `wanted`."""
    return unit == wanted or _parsed(unit, wanted) is not None


def is_unit(text: str) -> bool:
    """Tell whether `text` is a unit of something that plants commonly measure."""
    return any(measures(text, kind) for kind in ("K", "s", "Pa", "m", "kg/s", "m**3/s", "mol/L", "W", "V"))


def convert(values: np.ndarray, name: str, unit: str, wanted: str) -> np.ndarray:
    """Return the values of channel `name` in `wanted`; the very same array if `unit` means the same."""
    scale, offset = scale_and_offset(name, unit, wanted)
    return values if (scale, offset) == (1, 0) else values * scale + offset


@cache
def scale_and_offset(name: str, unit: str, wanted: str) -> tuple[float, float]:
    """Return a and b such that x in `unit` is a x + b in `wanted`."""
    if unit == wanted or (unit.lower() in NO_UNIT and not wanted):
        return 1.0, 0.0
    if (pair := _parsed(unit, wanted)) is None:
        problem = f"cannot be converted to {wanted or 'a pure number'}; set table.columns.{name}.unit"
        if AMBIGUOUS.search(unit):
            problem = f"is ambiguous; spell it out in table.columns.{name}.unit, with klb, tonne or short_ton"
        raise InputError(f"the unit {unit!r} of {name} {problem}")
    zero, far = _registry().Quantity(np.array([0, 1e15]), pair[0]).m_as(pair[1])
    return float(f"{(far - zero) / 1e15:.15g}"), float(zero)


def check_basis(column: Column, unit: str) -> None:
    """Refuse shares by mass where moles are wanted. To pint, both are pure numbers."""
    if column.molar and re.search(r"(g|lb|t)\s*/|ppmw", unit, re.IGNORECASE):
        raise InputError(f"{column.name} is in {unit}, by mass; give it by moles")


@cache
def _parsed(unit: str, wanted: str) -> tuple[Any, Any] | None:
    """Return pint's units for `unit` and `wanted`, or None unless the one converts to the other."""
    # To pint, a revolution is 2 pi, which is right only beside radians.
    turns = "rpm" if "rad" in unit + wanted else "(1/min)"
    for target in _meanings(wanted, turns):
        for known in _meanings(unit, turns):
            if wanted.startswith("delta_") and str(known) in ("degree_Celsius", "degree_Fahrenheit"):
                known = _registry().Unit(f"delta_{known}")
            if known.is_compatible_with(target):
                return known, target
        break
    return (_registry().Unit(""),) * 2 if wanted and unit.lower() == wanted.lower() else None


def _meanings(unit: str, turns: str) -> Iterator[Any]:
    """Yield what pint can make of a unit, the likeliest first. To pint, C is the coulomb and m3 is nothing."""
    plain = unicodedata.normalize("NFKC", unit.replace("\u00ba", "\u00b0")).replace("\u2212", "-").strip()
    if AMBIGUOUS.search(plain) or TOWER.search(plain) or len(plain) > 60:
        return
    plain = re.sub(r"\b(N[mM]|nm(?=\W*3/))(\^|\*\*)?3", "normal_cubic_metre", plain)
    plain = re.sub(r"\b[Ss][mM](\^|\*\*)?3", "standard_cubic_metre", plain)
    plain = re.sub(r"(?<=[A-Za-z])(-?[123])\b", r"**\1", "" if plain.lower() in NO_UNIT else plain)
    plain = re.sub(r"\bM(?=\*\*)", "m", plain)  # alone, M is moles a litre
    short = re.sub(r"^(deg(rees?)?|\u00b0)[\s._]*", "", plain.lower())
    words = PLANT_WORDS | {"rpm": turns}
    # Letter case is given up last, as it is all that tells MW from mW.
    for spelling in (PLANT_SPELLINGS.get(short, plain), plain, short):
        spelled = re.sub(
            r"[A-Za-z]+", lambda word: word[0] if word[0] == "mPa" else words.get(word[0].lower(), word[0]), spelling
        )
        try:
            yield _registry().Unit(spelled)
        except Exception:  # pint's parser lets errors of many types through
            continue


@cache
def _registry() -> Any:
    import pint  # slow to load, and a clean table does not need it

    registry: Any = pint.UnitRegistry()
    registry.load_definitions(DEFINITIONS.splitlines())
    return registry
