"""One file's rows as runs, times and values in the wanted units, still as they were sampled."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.cells import find_totals, read_cells, read_labels, read_runs
from faultsmith.records.tables.files import open_grids
from faultsmith.records.tables.layout import Layout, find_layout
from faultsmith.records.tables.limits import check_limits, check_range
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.numbers import BAD, holds_numbers, only_finite, read_numbers
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.order import interleave, put_in_order
from faultsmith.records.tables.record import Column, Readings
from faultsmith.records.tables.remembered import PlantOptions, options_for
from faultsmith.records.tables.stacked import OWNER, VALUE
from faultsmith.records.tables.stamps import elapsed, holds_stamps, read_stamps
from faultsmith.records.tables.units import check_basis, convert


@dataclass(frozen=True)
class Request:
    """What a caller wants of a table."""

    columns: Sequence[Column]
    time_unit: str | None  # "" takes a numeric clock as it is; None has no clock
    dt: float | None = None  # between rows, where the table has no clock
    strict: bool = True  # whether an empty column or an impossible value is an error
    dated: bool = False  # whether the dates matter, and not just the time that passes
    summaries: bool = True  # whether rows such as Total are dropped
    numbers_only: bool = False  # whether a column of other things is just left out


def read_table(table: Path | pd.DataFrame, request: Request, options: Options, notes: Notes) -> Readings:
    """Read one file or DataFrame. With a clock, the rows come in order of run and time."""
    options = _options_of(table, request.columns, options)
    layout = find_layout(open_grids(table, options, notes), request.columns, request.time_unit, options, notes)
    found = {column.name: column for column in request.columns if column.name in layout.positions}
    cells = read_cells(layout, [name for name, column in found.items() if not column.text], options, notes)
    layout = replace(layout, grid=replace(layout.grid, body=lambda *_: pd.DataFrame()))  # lets go of the file's text
    picks = {}  # the rows of each tag that has its own
    if OWNER in cells:
        rows = cells.groupby(OWNER).indices
        picks = {name: rows.get(layout.positions[name], np.zeros(0, int)) for name in found if name not in cells}
    values, counted = _values(cells, found, picks, request.numbers_only, options, notes)
    clocked = _clocked(cells, counted, layout, request, options, notes)
    kept = _is_data(clocked, cells, request.summaries, notes)

    def finished(readings: Readings, kept: np.ndarray) -> Readings:
        readings = readings if kept.all() else readings.take(kept)
        for name in [name for name in readings.values if not found[name].text]:
            if (checked := _checked(readings, found[name], layout, request, options, notes)) is None:
                del readings.values[name]
            else:
                readings.values[name] = checked
        held = [name for name, column in found.items() if column.held]
        return readings if request.time_unit is None else put_in_order(readings, held, notes)

    own = {name: values.pop(name) for name in picks if name in values}
    whole = replace(clocked, values=values)
    if not own:
        return finished(whole, kept)
    parts = {name: whole.take(picks[name]) for name in own}
    return interleave(
        [
            finished(replace(part, values=part.values | {name: own[name]}), kept[picks[name]])
            for name, part in parts.items()
        ]
    )


def _options_of(table: Path | pd.DataFrame, columns: Sequence[Column], options: Options) -> Options:
    if isinstance(options, PlantOptions):
        with suppress(InputError):  # the plant's file may be in another encoding than ours
            headers = [grid.top[0] for grid in open_grids(table, options.ours, Notes()) if grid.top]
            return options_for(options, chain(*headers), columns)
    return options


def _values(
    cells: pd.DataFrame,
    found: Mapping[str, Column],
    picks: Mapping[str, np.ndarray],
    numbers_only: bool,
    options: Options,
    notes: Notes,
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """Take the `found` columns out of `cells`. Return them as written, and the time if that is in plain numbers."""
    written = {name: cells[VALUE].iloc[rows] for name, rows in picks.items()}
    written |= {name: cells[name] if name == "run" else cells.pop(name) for name in found if name not in picks}
    texts = {name: read_labels(written.pop(name)) for name, column in found.items() if column.text}
    if numbers_only:
        written = {name: column for name, column in written.items() if holds_numbers(column)}
    if "time" in cells and not holds_stamps(cells["time"], options):
        written["time"] = cells["time"]
    numbers = read_numbers(written, options.decimal, notes)
    counted = numbers.pop("time", None)
    return texts | numbers, counted


def _clocked(
    cells: pd.DataFrame, counted: np.ndarray | None, layout: Layout, request: Request, options: Options, notes: Notes
) -> Readings:
    """Return the rows' runs and times, as yet without values. `counted` is the time, if that is in plain numbers."""
    time_unit, zone = request.time_unit or "", None
    runs, ids = read_runs(cells["run"], notes) if "run" in cells else (np.zeros(len(cells), int), None)
    if counted is not None:
        stamps, unit = only_finite(counted), layout.units.get("time", time_unit)
        times = _converted(stamps, "time", unit, time_unit or unit, notes)
    elif "time" in cells:
        series = runs * (cells[OWNER].max() + 1) + cells[OWNER].to_numpy() if OWNER in cells else runs
        stamps, zone = read_stamps(cells["time"], cells.get("date"), options, request.dated, series)
        times = elapsed(stamps, pd.Series(stamps).min().to_numpy(), time_unit)
    else:
        dt = layout.step or request.dt or 1.0
        stamps = times = pd.Series(runs).groupby(runs).cumcount().to_numpy() * float(dt)
        if request.time_unit is not None:
            notes.say(f"There is no time column, so rows are taken as {f'{dt:g} {time_unit}'.strip()} apart.")
    assumed = counted is not None and "time" not in layout.units
    return Readings({}, times, stamps, runs, cells.index.to_numpy(), ids, assumed, zone, layout.unread, OWNER in cells)


def _is_data(readings: Readings, cells: pd.DataFrame, summaries: bool, notes: Notes) -> np.ndarray:
    """Mark the rows (row,) that have a run and a time, and are no totals."""
    totals = find_totals(cells, readings.runs, readings.ids) & summaries
    untimed = np.isnan(readings.times) & ~totals
    unnamed = (readings.runs < 0) & ~totals & ~untimed
    if (totals | untimed | unnamed).all():
        raise InputError(f"no row has a readable {'run id and time' if unnamed.any() else 'time'}")
    notes.count("Dropped", totals.sum(), "row", "of totals or statistics")
    notes.count("Dropped", untimed.sum(), "row", "without a readable time")
    notes.count("Dropped", unnamed.sum(), "row", "without a run id")
    return ~(totals | untimed | unnamed)


def _checked(
    readings: Readings, column: Column, layout: Layout, request: Request, options: Options, notes: Notes
) -> np.ndarray | None:
    """Return a column in its wanted unit, or None if it is to be left out."""
    written = readings.values[column.name]
    if options.missing and (placeholders := np.isin(written, options.missing)).any():
        notes.count("Took", placeholders.sum(), "value", "listed in table.missing as missing")
        written = np.where(placeholders, BAD, written)
    finite = only_finite(written)
    if request.strict and np.isnan(finite).all():
        if column.required:
            raise InputError(f"the column {layout.names[layout.positions[column.name]]} holds no number")
        notes.say(f"Left out {column.name}, which holds no number.")
        return None
    unit = layout.units.get(column.name, column.unit)
    if layout.grid.hides_percent and unit == "%" and not (finite > 1).any() and options.unit(column.name) is None:
        raise InputError(
            f"{column.name} may be formatted as percent, which this kind of workbook hides; "
            f"save it as .xlsx or CSV, or set table.columns.{column.name}.unit to percent or 1"
        )
    check_basis(column, unit)
    if request.strict and not request.numbers_only:
        check_limits(finite, readings.rows, column, unit)
    check_range(finite, column, unit, column.name in layout.units, request.strict)
    return _converted(written, column.name, unit, column.unit, notes)


def _converted(written: np.ndarray, name: str, unit: str, wanted: str, notes: Notes) -> np.ndarray:
    values = convert(written, name, unit, wanted)
    if values is not written:
        notes.say(f"Converted {name} from {unit} to {wanted or 'a pure number'}.")
    return values
