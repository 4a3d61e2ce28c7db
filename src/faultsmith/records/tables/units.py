"""Converting units, and refusing values that the plant cannot have."""

import re
import unicodedata
from functools import cache
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables.record import Column

NO_UNIT = {"", "-", "--", "1", "\u2013", "\u2014", "none", "n/a"}
PLANT_SPELLINGS = {"c": "degC", "f": "degF", "k": "K", "lpm": "L/min", "gpm": "gallon/min", "pct": "%"}
PLANT_SPELLINGS |= {"bara": "bar", "bar(a)": "bar", "psia": "psi", "mol%": "%", "mol %": "%", "mole%": "%"}


def measures(unit: str, wanted: str) -> bool:
    """Tell whether values in `unit` can be given in `wanted`."""
    return unit == wanted or _spelling(unit, wanted) is not None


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
    spelling = _spelling(unit, wanted)
    if spelling is None:
        raise InputError(
            f"the unit {unit!r} of {name} cannot be converted to {wanted or 'a pure number'}; "
            f"set table.columns.{name}.unit"
            + " to tonne or short_ton, as in tonne/h"
            * unit.lower().startswith(("ton", "tph"))
        )
    zero, far = _registry().Quantity(np.array([0, 1e15]), spelling).m_as(wanted)
    return float(f"{(far - zero) / 1e15:.15g}"), float(zero)


def check_basis(column: Column, unit: str) -> None:
    """Refuse shares by mass where moles are wanted. To pint, both are pure numbers."""
    if column.molar and re.search(r"(g|lb|t)\s*/", unit, re.IGNORECASE):
        raise InputError(f"{column.name} is in {unit}, by mass; give it by moles")


@cache
def _spelling(unit: str, wanted: str) -> str | None:
    """Return `unit` as pint spells it. To pint, C is the coulomb and m3 is nothing."""
    plain = unicodedata.normalize("NFKC", unit.replace("\u00ba", "\u00b0")).replace("\u2212", "-").strip()
    if plain.lower() in NO_UNIT:
        return "" if not wanted else None
    if re.search(r"\btons?\b", plain, re.IGNORECASE):  # short, long or metric
        return None
    plain = re.sub(r"\bmt\b(?=\s*/)", "t", plain, flags=re.IGNORECASE)  # to pint, a thousandth of a tonne
    plain = re.sub(r"(?<=[A-Za-z])(-?[123])\b", r"**\1", plain)
    short = re.sub(r"^(deg(rees?)?|\u00b0)[\s._]*", "", plain.lower())
    # Letter case is given up last, as it is all that tells MW from mW.
    for spelling in (PLANT_SPELLINGS.get(short, plain), plain, short, wanted if short == wanted.lower() else short):
        try:
            if (known := _registry().Unit(spelling)).is_compatible_with(wanted):
                difference = wanted.startswith("delta_") and str(known) in ("degree_Celsius", "degree_Fahrenheit")
                return f"delta_{known}" if difference else spelling
        except Exception:  # pint's parser lets errors of many types through
            continue
    return None


@cache
def _registry() -> Any:
    import pint  # slow to load, and a clean table does not need it

    return pint.UnitRegistry()
