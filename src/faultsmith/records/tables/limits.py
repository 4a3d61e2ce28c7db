"""Refusing values that the plant cannot have, with the likely cause."""

import re

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables.record import Column
from faultsmith.records.tables.units import convert, measures

PLACEHOLDER = re.compile(r"-?9{3,}(\.\d+)?|-?3276[78]|-?[\d.]+e\+[2-9]\d")
COMMON_UNITS = (
    "degC K degF percent L/min gpm m3/h L/h L/s m3/s m3/min mL/min bar kPa psi Pa MPa mbar kg/h t/h kg/s lb/h kg/min "
    "mol/L mmol/L mol/s kmol/h m cm mm ft inch W kW MW V mV A mA"
)
SPOKEN = {"degC": "Celsius", "K": "kelvin", "degF": "Fahrenheit"}


def check_range(written: np.ndarray, column: Column, unit: str, stated: bool, strict: bool) -> None:
    """Refuse a column that lies wholly outside its range, in a unit that nobody `stated`.

    A state may run away and a sensor may break, so the cause must be a likely unit. Only for an input, and
    if `strict`, is it enough to lie far outside.
    """
    if stated or (strict and column.range is None):
        return
    low, high = column.range or column.limits
    if ((written >= low - column.slack) & (written <= high + column.slack)).any():
        return
    if not (written := written[~np.isnan(written)]).any():
        return
    far = (np.abs(written - (low + high) / 2) > high - low).all() or column.range is None
    likely = _likely_unit(written, column, unit, low - 0.03 * abs(low), high + 0.03 * abs(high))
    # At a plant's temperatures, Fahrenheit and kelvin are numbers of much the same size.
    if (likely and (far or (column.held and likely != "degF"))) or (far and strict and column.held):
        raise InputError(
            f"{column.name} is {_span(written.min(), written.max(), '')} throughout, "
            f"but is declared as {_span(low, high, column.unit)}. {_advice(column, likely)}. "
            f"If the values are right as they stand, set it to {unit or 1}"
        )


def check_limits(written: np.ndarray, rows: np.ndarray, column: Column, unit: str) -> None:
    """Refuse values outside the column's limits. They were `written` in `unit`, on the file's `rows`."""
    low, high = column.limits[0] - column.slack, column.limits[1] + column.slack
    values = convert(written, column.name, unit, column.unit)
    outside = (values < low) | (values > high)
    if not outside.any():
        return
    first = outside.argmax()
    if PLACEHOLDER.fullmatch(f"{written[first]:.10g}") or (written[first] == 0 and outside.mean() < 0.5):
        cause = f"If it stands for a missing reading, set table.missing=[{written[first]:.10g}]"
    elif outside.mean() < 0.05:
        cause = f"If it is a faulty reading, empty the cell or set table.missing=[{written[first]:.17g}]"
    else:
        cause = _advice(column, _likely_unit(written[~np.isnan(written)], column, unit, low, high))
    raise InputError(
        f"{column.name} is {f'{written[first]:.6g} {unit}'.strip()} in row {rows[first]}, outside the possible "
        f"{_span(*column.limits, column.unit)} ({outside.sum():,} of {len(values):,} rows are). {cause}"
    )


def _likely_unit(written: np.ndarray, column: Column, unit: str, low: float, high: float) -> str | None:
    """Return the first common unit that would put most of the values between `low` and `high`."""
    for other in COMMON_UNITS.split():
        if other != unit and measures(other, column.unit):
            values = convert(written, column.name, other, column.unit)
            if ((values >= low) & (values <= high)).mean() > 0.5:
                return other
    return None


def _advice(column: Column, likely: str | None) -> str:
    setting = f"table.columns.{column.name}.unit"
    if likely is None:
        return f"The column may be in another unit, or be another tag; check {setting}"
    return f"The values look like {SPOKEN.get(likely, likely)}; if that is their unit, set {setting}={likely}"


def _span(low: float, high: float, unit: str) -> str:
    return (f"{low:.4g} to {high:.4g} {unit}" if low < high else f"{low:.4g} {unit}").strip()
