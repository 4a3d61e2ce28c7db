"""One file's rows as runs, times and values in the wanted units, still as they were sampled."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.files import open_grids
from faultsmith.records.tables.header import Layout, find_layout
from faultsmith.records.tables.limits import check_limits, check_range
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.numbers import holds_numbers, read_numbers
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.record import Column
from faultsmith.records.tables.stamps import elapsed, holds_stamps, read_stamps
from faultsmith.records.tables.units import check_basis, convert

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


@dataclass(frozen=True)
class Readings:
    """All arrays are (row,)."""

    values: dict[str, np.ndarray]  # NaN where a reading is missing
    times: np.ndarray  # in the caller's time unit, from any origin
    stamps: np.ndarray  # as the file gives them
    runs: np.ndarray  # indices into `ids`
    rows: np.ndarray  # row numbers in the file, for messages
    ids: list[str] | None  # None without a run column
    time_unit_assumed: bool
    zone: tzinfo | None
    unread: Sequence[str]  # the file's other columns

    def take(self, picks: np.ndarray) -> "Readings":
        values = {name: column[picks] for name, column in self.values.items()}
        times, stamps, runs, rows = (array[picks] for array in (self.times, self.stamps, self.runs, self.rows))
        return replace(self, values=values, times=times, stamps=stamps, runs=runs, rows=rows)


def read_table(table: Path | pd.DataFrame, request: Request, options: Options, notes: Notes) -> Readings:
    """Read one file or DataFrame."""
    time_unit, dt = request.time_unit, request.dt or 1.0
    layout = find_layout(open_grids(table, options, notes), request.columns, time_unit, options, notes)
    cells = _data_rows(layout, notes)
    found = [column for column in request.columns if column.name in cells and not column.text]
    if request.numbers_only:
        found = [column for column in found if holds_numbers(cells[column.name])]
    texts = [column.name for column in request.columns if column.name in cells and column.text]
    units = dict(layout.units)
    for column in found:
        text = cells[column.name]
        if text.dtype.kind == "O" and text.head(100).str.fullmatch(r"\s*[\d.,+-]+\s*%\s*").any():
            cells[column.name] = text.str.rstrip("% ")
            units[column.name] = "%"

    stamped = "time" in cells and holds_stamps(cells["time"], options)
    counted = ["time"] if "time" in cells and not stamped else []
    numbers = read_numbers(cells[[column.name for column in found] + counted], options.decimal, notes)
    runs, ids = _runs(cells["run"], notes) if "run" in cells else (np.zeros(len(cells), int), None)
    zone = None
    if stamped:
        stamps, zone = read_stamps(cells["time"], cells.get("date"), options, request.dated)
        times = elapsed(stamps, pd.Series(stamps).min().to_numpy(), time_unit or "")
    elif counted:
        stamps, unit = numbers.pop("time"), units.get("time", time_unit or "")
        times = _converted(stamps, "time", unit, time_unit or unit, notes)
    else:
        stamps = times = pd.Series(runs).groupby(runs).cumcount().to_numpy() * float(dt)
        if time_unit is not None:
            notes.say(f"There is no time column, so rows are taken as {f'{dt:g} {time_unit}'.strip()} apart.")

    numbers |= {name: cells[name].astype("string").fillna("").str.strip().to_numpy(object) for name in texts}
    assumed = bool(counted) and "time" not in units
    readings = Readings(numbers, times, stamps, runs, cells.index.to_numpy(), ids, assumed, zone, layout.unread)
    if request.summaries and (totals := _totals(runs, ids) | _totals(*_first_words(cells))).any():
        notes.count("Dropped", totals.sum(), "row", "of totals or statistics")
        readings = readings.take(~totals)
    untimed, unnamed = np.isnan(readings.times), readings.runs < 0
    if (untimed | unnamed).all():
        raise InputError(f"no row has a readable {'time' if untimed.all() else 'run id and time'}")
    if (untimed | unnamed).any():
        notes.count("Dropped", untimed.sum(), "row", "without a readable time")
        notes.count("Dropped", (unnamed & ~untimed).sum(), "row", "without a run id")
        readings = readings.take(~(untimed | unnamed))

    values = {name: readings.values[name] for name in texts}
    for column in found:
        written = readings.values[column.name]
        if (placeholders := np.isin(written, options.missing)).any():
            notes.count("Took", placeholders.sum(), "value", "listed in table.missing as missing")
            written = np.where(placeholders, np.nan, written)
        if request.strict and np.isnan(written).all():
            if column.required:
                raise InputError(f"the column {layout.names[layout.positions[column.name]]} holds no number")
            notes.say(f"Left out {column.name}, which holds no number.")
            continue
        unit = units.get(column.name, column.unit)
        check_basis(column, unit)
        values[column.name] = _converted(written, column.name, unit, column.unit, notes)
        if request.strict and not request.numbers_only:
            check_limits(values[column.name], written, readings.rows, column, unit)
        check_range(written, column, unit, column.name in units, request.strict)
    return replace(readings, values=values)


def run_label(run: object) -> str:
    """Return a run's id as text; 7.0 is 7."""
    return str(int(run)) if isinstance(run, float) and run.is_integer() else str(run).strip()


def _data_rows(layout: Layout, notes: Notes) -> pd.DataFrame:
    """Return the wanted cells by channel, without empty rows and repeats of the header."""
    # Where no missing time gives a row of totals away, its first cell may.
    positions = layout.positions | (
        {} if "time" in layout.positions or layout.positions.get("run") == 0 else {FIRST: 0}
    )
    body = layout.grid.body(layout.first_row, len(layout.names), sorted(set(positions.values())), layout.numeric)
    cells = pd.DataFrame({name: body[position] for name, position in positions.items()}, copy=False)
    empty, repeated = np.ones(len(cells), bool), np.ones(len(cells), bool)
    for name, position in reversed(layout.positions.items()):
        if not (empty.any() or repeated.any()):
            break
        if cells[name].dtype.kind == "O":
            text = cells[name].fillna("").str.strip()
            empty &= (text == "").to_numpy(bool)
            repeated &= (text == layout.names[position]).to_numpy(bool)
        else:
            empty &= cells[name].isna().to_numpy()
            repeated[:] = False
    if (empty | repeated).all():
        raise InputError("there is a header, but no row of data")
    notes.count("Skipped", empty[: len(empty) - empty[::-1].argmin()].sum(), "empty row", "among the data")
    notes.count("Skipped", repeated.sum(), "repeat", "of the header")
    return cells[~(empty | repeated)].copy() if (empty | repeated).any() else cells


def _runs(cells: pd.Series, notes: Notes) -> tuple[np.ndarray, list[str]]:
    """Return (row,) indices, -1 for no run, and the ids in order of first appearance."""
    runs, unique = pd.factorize(cells)
    if cells.dtype.kind == "O":
        tidied, unique = pd.factorize(pd.Series(unique).str.strip().replace("", None))
        runs = np.append(tidied, -1)[runs]
    ids = list(map(run_label, unique.tolist()))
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
    named = [index for index, label in enumerate(ids or []) if SUMMARY.fullmatch(label)]
    return np.isin(runs, [index for index in named if (runs == index).sum() == 1])


def _converted(written: np.ndarray, name: str, unit: str, wanted: str, notes: Notes) -> np.ndarray:
    values = convert(written, name, unit, wanted)
    if values is not written:
        notes.say(f"Converted {name} from {unit} to {wanted or 'a pure number'}.")
    return values
