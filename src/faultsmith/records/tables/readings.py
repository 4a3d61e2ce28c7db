"""One file's rows as runs, times and values in the wanted units, still as they were sampled."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.companions import holds_opc_codes
from faultsmith.records.tables.files import open_grids
from faultsmith.records.tables.grid import cell_at
from faultsmith.records.tables.layout import Layout, find_layout
from faultsmith.records.tables.limits import check_limits, check_range
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.numbers import BAD, PLAIN, flagged, holds_numbers, only_finite, read_numbers
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.order import interleave, put_in_order
from faultsmith.records.tables.record import Column, Readings
from faultsmith.records.tables.stacked import OWNER, VALUE, stack
from faultsmith.records.tables.stamps import elapsed, holds_stamps, read_stamps
from faultsmith.records.tables.units import check_basis, convert

PLAIN_OR_EMPTY = re.compile(f"({PLAIN})?")
SUMMARY = re.compile(
    r"\s*((grand )?totals?|sum|mean|average|avg|median|(min|max)(imum)?|s\.?d|std|st(d|andard)?\.? ?dev\w*)[\s.:]*",
    re.IGNORECASE,
)
FIRST = "first cell"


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
    layout = find_layout(open_grids(table, options, notes), request.columns, request.time_unit, options, notes)
    found = {column.name: column for column in request.columns if column.name in layout.positions}
    cells = _data_rows(layout, [name for name, column in found.items() if not column.text], options, notes)
    layout = replace(layout, grid=replace(layout.grid, body=lambda *_: pd.DataFrame()))  # lets go of the file's text
    stacked = OWNER in cells
    if stacked:
        rows = cells.groupby(OWNER).indices
        picks = {name: rows.get(layout.positions[name], np.zeros(0, int)) for name in found if name not in cells}
        written = {name: cells[VALUE].iloc[own] for name, own in picks.items()}
    else:
        written = {name: cells.pop(name) for name in found if name != "run"}
    texts = {name: written.pop(name) if name in written else cells[name] for name in found if found[name].text}
    if request.numbers_only:
        written = {name: column for name, column in written.items() if holds_numbers(column)}
    if "time" in cells and not holds_stamps(cells["time"], options):
        written["time"] = cells["time"]
    numbers = read_numbers(written, options.decimal, notes)
    del written

    clocked = _clocked(cells, numbers.pop("time", None), layout, request, options, notes)
    kept = _is_data(clocked, cells, request.summaries, notes)
    values = {name: _texts(text) for name, text in texts.items()}
    values |= numbers
    del numbers
    parts = [(replace(clocked, values=values), kept)]
    if stacked:
        shared = replace(clocked, values={name: text for name, text in values.items() if name not in picks})
        parts = [(shared.take(picks[name]), kept[picks[name]]) for name in values if name in picks]
        for (part, _), name in zip(parts, [name for name in values if name in picks], strict=True):
            part.values[name] = values[name]

    ordered = []
    for part, own in parts:
        part = part if own.all() else part.take(own)
        for name in [name for name in part.values if not found[name].text]:
            if (checked := _checked(part, found[name], layout, request, options, notes)) is not None:
                part.values[name] = checked
            else:
                del part.values[name]
        held = [name for name, column in found.items() if column.held]
        ordered.append(part if request.time_unit is None else put_in_order(part, held, notes))
    return interleave(ordered) if stacked and ordered else ordered[0] if ordered else clocked


def label(cell: object) -> str:
    """Return a run's id or another name as text; 7.0 is 7, and an empty cell is ""."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if pd.isna(cell) else unicodedata.normalize("NFC", str(cell)).strip()


def _texts(cells: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    return np.array([*map(label, distinct.tolist()), ""], object)[codes]


def _data_rows(layout: Layout, channels: list[str], options: Options, notes: Notes) -> pd.DataFrame:
    """Return the wanted cells by channel, or stacked, without empty rows and repeats of the header."""
    # Where no missing time gives a row of totals away, its first cell may.
    positions = layout.positions | (
        {} if "time" in layout.positions or layout.positions.get("run") == 0 else {FIRST: 0}
    )
    read = sorted({*positions.values(), *layout.clocks.values(), *layout.flags.values()})
    plain = [
        positions[name]
        for name in [*channels, "time"]
        if name in positions
        and options.decimal != ","
        and not (name == "time" and (options.date_format or layout.clocks))
        and all(PLAIN_OR_EMPTY.fullmatch(cell_at(row, positions[name])) for row in layout.sample[:-1])
    ]
    body = layout.grid.body(layout.first_row, len(layout.names), read, plain)
    if layout.grid.stacked:
        if "time" not in positions:
            raise InputError("a table with a row for each tag and value needs a time; name it in table.columns.time")
        shared = {name: body[position] for name, position in positions.items() if position in body}
        return pd.DataFrame(shared | {OWNER: body[OWNER], VALUE: body[VALUE]}, copy=False)

    empty, repeated = np.ones(len(body), bool), np.ones(len(body), bool)
    for position in sorted({*layout.positions.values(), *layout.clocks.values()}, reverse=True):
        if not (empty.any() or repeated.any()):
            break
        if body[position].dtype.kind == "O":
            text = body[position].fillna("").str.strip()
            empty &= (text == "").to_numpy(bool)
            repeated &= (text == layout.names[position]).to_numpy(bool)
        else:
            empty &= body[position].isna().to_numpy()
            repeated[:] = False
    if (empty | repeated).all():
        raise InputError("there is a header, but no row of data")
    notes.count("Skipped", empty[: len(empty) - empty[::-1].argmin()].sum(), "empty row", "among the data")
    notes.count("Skipped", repeated.sum(), "repeat", "of the header")
    body = body[~(empty | repeated)] if (empty | repeated).any() else body

    by_name = {name: body[position] for name, position in positions.items()}
    for name, position in layout.flags.items():
        by_name[name] = flagged(by_name[name], body[position], holds_opc_codes(layout.sample, position))
    cells = pd.DataFrame(by_name, copy=False)
    if layout.clocks:
        notes.say("Read each tag by its own time column.")
        return stack(cells, positions, {name: body[position] for name, position in layout.clocks.items()})
    return cells


def _clocked(
    cells: pd.DataFrame, counted: np.ndarray | None, layout: Layout, request: Request, options: Options, notes: Notes
) -> Readings:
    """Return the rows' runs and times, as yet without values. `counted` is the time, if that is in plain numbers."""
    time_unit, zone = request.time_unit or "", None
    runs, ids = _runs(cells["run"], notes) if "run" in cells else (np.zeros(len(cells), int), None)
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
    totals = (_totals(readings.runs, readings.ids) | _totals(*_first_words(cells))) & summaries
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


def _runs(cells: pd.Series, notes: Notes) -> tuple[np.ndarray, list[str]]:
    """Return (row,) indices, -1 for no run, and the ids in order of first appearance."""
    runs, unique = pd.factorize(cells)
    if cells.dtype.kind == "O":
        tidied, unique = pd.factorize(pd.Series(unique).str.strip().replace("", None))
        runs = np.append(tidied, -1)[runs]
    ids = list(map(label, unique.tolist()))
    if (runs >= 0).sum() == len(ids) < len(runs) and ids:
        notes.say("Each run id is written once, so it is carried down to the rows below it.")
        runs = np.maximum.accumulate(runs)
    return runs, ids


def _first_words(cells: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    if FIRST not in cells or cells[FIRST].dtype.kind != "O":
        return np.zeros(len(cells), int), []
    codes, words = pd.factorize(cells[FIRST])
    return codes, words.tolist()


def _totals(runs: np.ndarray, ids: list[str] | None) -> np.ndarray:
    """Mark the rows (row,) that alone have a label such as Total or Mean."""
    named = [index for index, name in enumerate(ids or []) if SUMMARY.fullmatch(name)]
    return np.isin(runs, [index for index in named if (runs == index).sum() == 1])


def _converted(written: np.ndarray, name: str, unit: str, wanted: str, notes: Notes) -> np.ndarray:
    values = convert(written, name, unit, wanted)
    if values is not written:
        notes.say(f"Converted {name} from {unit} to {wanted or 'a pure number'}.")
    return values
