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


def convert(values: np.ndarray, name: str, unit: str, wanted: str) -> np.ndarray:
    """Return the values of channel `name` in `wanted`; the very same array if `unit` means the same."""
    if unit == wanted or (unit.lower() in NO_UNIT and not wanted):
        return values
    spelling = _spelling(unit, wanted)
    if spelling is None:
        raise InputError(
            f"the unit {unit!r} of {name} cannot be converted to {wanted or 'a pure number'}; "
            f"set table.columns.{name}.unit"
            + " to tonne or short_ton, as in tonne/h"
            * unit.lower().startswith(("ton", "tph"))
        )
    if _registry().Unit(spelling) == _registry().Unit(wanted):
        return values
    return _registry().Quantity(values, spelling).m_as(wanted)


def check_basis(column: Column, unit: str) -> None:
    """Refuse shares by mass where moles are wanted. To pint, both are pure numbers."""
    if column.molar and re.search(r"(g|lb|t)\s*/", unit, re.IGNORECASE):
        raise InputError(f"{column.name} is in {unit}, by mass; give it by moles")


def check_limits(values: np.ndarray, written: np.ndarray, rows: np.ndarray, column: Column, unit: str) -> None:
    """Refuse `values` outside the column's limits. They were `written` in `unit`, on the file's `rows`."""
    low, high = column.limits[0] - column.slack, column.limits[1] + column.slack
    outside = (values < low) | (values > high)
    if not outside.any():
        return
    first = outside.argmax()

    def would_fit(guess: np.ndarray) -> bool:
        return not ((guess < low) | (guess > high)).any()

    setting = f"table.columns.{column.name}.unit"
    if re.fullmatch(r"-?9{3,}(\.\d+)?|-?3276[78]|-?[\d.]+e\+[2-9]\d", f"{written[first]:.10g}") or (
        written[first] == 0 and outside.mean() < 0.5
    ):
        cause = f"If it stands for a missing reading, set table.missing=[{written[first]:.10g}]"
    elif unit == "K" and would_fit(values + 273.15):
        cause = f"The values look like Celsius, not kelvin; if so, set {setting}=degC"
    elif measures(unit, "K") and unit != "K" and would_fit(convert(written, column.name, "K", column.unit)):
        cause = f"The values look like kelvin; if so, set {setting}=K"
    elif outside.mean() < 0.05:
        cause = f"If it is a faulty reading, empty the cell or set table.missing=[{written[first]:.17g}]"
    elif not unit and would_fit(values / 100):
        cause = f"The values look like percent; if so, set {setting}=percent"
    else:
        cause = f"The column may be in another unit, or be another tag; check {setting}"
    raise InputError(
        f"{column.name} is {f'{written[first]:.6g} {unit}'.strip()} in row {rows[first]}, outside the possible "
        f"{f'{column.limits[0]:g} to {column.limits[1]:g} {column.unit}'.strip()} "
        f"({outside.sum():,} of {len(values):,} rows are). {cause}"
    )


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
