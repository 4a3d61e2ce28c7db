"""Rows as they come from a running plant, by the rules of a file, at a cost of microseconds a row."""

import io
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.cells import label
from faultsmith.records.tables.companions import holds_opc_codes
from faultsmith.records.tables.frames import frame_grid, with_index
from faultsmith.records.tables.grid import TOP_ROWS
from faultsmith.records.tables.header import is_mostly_readings
from faultsmith.records.tables.layout import Layout, find_layout
from faultsmith.records.tables.limits import check_range
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.numbers import CellReader, flag_word
from faultsmith.records.tables.options import GivenOptions, Options
from faultsmith.records.tables.record import Column, Log
from faultsmith.records.tables.remembered import options_for
from faultsmith.records.tables.stamps import StampReader, elapsed, holds_stamps
from faultsmith.records.tables.text import checked_row, text_grids
from faultsmith.records.tables.units import check_basis, scale_and_offset

FEW_ROWS = 50  # up to here, boxing every cell is quicker than taking a frame's columns one by one


@dataclass(frozen=True)
class _Plan:
    """What one header means. `scales` and `offsets` (column,) turn the `numeric` columns into their units."""

    layout: Layout
    numeric: list[Column]
    positions: list[int]
    scales: np.ndarray
    offsets: np.ndarray
    texts: list[str]
    flags: list[tuple[int, int, bool]]  # a numeric column's index, its quality's position, and whether that is coded
    stamped: bool


class _RepeatedTimeError(InputError):
    pass


class RowStream:
    """Turns rows into Logs with one time origin. As with read_log(strict=False), a broken sensor passes."""

    def __init__(
        self,
        columns: Sequence[Column],
        time_unit: str,
        options: GivenOptions = None,
        dt: float | None = None,
    ) -> None:
        self._columns, self._time_unit, self._dt = columns, time_unit, dt or 1.0
        self._use(Options.parse(options))
        self._plans: dict[Hashable, _Plan] = {}
        self._notes, self._said = Notes(), set[str]()
        self._unconfirmed = {column.name for column in columns if not column.text}  # never yet seen in range
        self._origin: np.datetime64 | None = None
        self._latest: dict[str, float] = {}  # time by run
        self._run = "0"

    def _use(self, options: Options) -> None:
        self._options, self._numbers, self._stamps = options, CellReader(options.decimal), StampReader(options)

    def _meet(self, header: Iterable[Any]) -> None:
        """The first header says whether the rows are the plant's, or of a table that faultsmith wrote."""
        if not self._plans:
            self._use(options_for(self._options, header, self._columns))

    def convert(self, rows: pd.DataFrame | pd.Series | Mapping[str, Any]) -> Log:
        """Read a frame of rows, or one row. A Series' name is its time, if it is a timestamp."""
        names, cells = _cells(rows)
        if names not in self._plans:
            self._meet(names)
            frame = pd.DataFrame({place: column[:FEW_ROWS] for place, column in enumerate(cells)})
            grid = frame_grid(frame.infer_objects().set_axis(pd.Index(names), axis=1))
            layout = find_layout([grid], self._columns, self._time_unit, self._options, self._notes)
            self._plans[names] = self._plan(layout, cells)
        return self._log(self._plans[names], cells)

    def decoded(self, pipe: BinaryIO) -> Iterator[Log]:
        """As `lines`, from bytes in the encoding of the options."""
        try:
            yield from self.lines(io.TextIOWrapper(pipe, self._options.encoding))
        except (UnicodeError, LookupError):
            raise InputError(f"this is not {self._options.encoding} text; set table.encoding, such as cp1252") from None

    def lines(self, text: Iterable[str]) -> Iterator[Log]:
        """Yield each row of delimited text as soon as its line has arrived."""
        lines = iter(text)
        if (opening := self._opening(lines)) is None:
            return
        layout, first = opening
        width = len(layout.names)
        plan = self._plan(layout, [[cell] for cell in first + [""] * width])
        least = min(width, len(first))
        for number, row in enumerate(chain([first], map(layout.grid.split, lines)), layout.first_row + 1):
            if not any(row) or row == layout.names:
                continue
            if len(row) < least:
                self._notes.say("Dropped rows that are cut short.")
                continue
            cells = [[cell] for cell in checked_row(row, width, number) + [""] * (width - len(row))]
            try:
                log = self._log(plan, cells)
            except _RepeatedTimeError:  # its verdict is given, and a plant's feed should not end for it
                self._notes.say("Dropped rows that repeat the time of the row before.")
                continue
            if len(log.times):
                yield log

    def _opening(self, lines: Iterator[str]) -> tuple[Layout, list[str]] | None:
        """Read past any title, header and units. Return the layout and the first row of data, if one comes."""
        top, failure = "", None
        for count, line in enumerate(lines):
            top += line.removeprefix("\ufeff").rstrip("\r\n") + "\n"
            grids, self._notes = text_grids(top.encode(), Notes()), Notes()
            if not count:
                self._meet(top.strip().split(","))
            try:
                layout = find_layout(grids, self._columns, self._time_unit, self._options, self._notes)
            except InputError as error:
                failure = error
                # Two rows of numbers are data, so their header has gone by.
                if count >= TOP_ROWS or any(
                    sum(map(is_mostly_readings, grid.top[-2:])) == 2 and len(grid.top[-1]) > 1 for grid in grids
                ):
                    raise
                continue
            if layout.has_data:
                return layout, layout.sample[0]
            failure = InputError("there is a header, but no row of data") if count >= TOP_ROWS else None
            if failure:
                break
        if failure:
            raise failure
        return None

    def _plan(self, layout: Layout, cells: Sequence[Any]) -> _Plan:
        if layout.clocks or layout.grid.stacked:
            raise InputError("rows that are read as they come need one time, and a column for each tag")
        self._dt = layout.step or self._dt
        found = [column for column in self._columns if column.name in layout.positions]
        numeric = [column for column in found if not column.text]
        factors = []
        for column in numeric:
            unit = layout.units.get(column.name, column.unit)
            check_basis(column, unit)
            factors.append(scale_and_offset(column.name, unit, column.unit))
        clock = layout.positions.get("time")
        stamped = clock is not None and holds_stamps(pd.Series(cells[clock][:FEW_ROWS]).infer_objects(), self._options)
        if clock is None:
            self._notes.say(f"There is no time column, so rows are taken as {self._dt:g} {self._time_unit} apart.")
        scales, offsets = np.reshape(factors, (-1, 2)).T
        positions = [layout.positions[column.name] for column in numeric]
        texts = [column.name for column in found if column.text]
        flags = [
            (index, place, holds_opc_codes(layout.sample, place))
            for index, column in enumerate(numeric)
            if (place := layout.flags.get(column.name)) is not None
        ]
        return _Plan(layout, numeric, positions, scales, offsets, texts, flags, stamped)

    def _log(self, plan: _Plan, cells: Sequence[Any]) -> Log:
        """Read `cells`, which holds a sequence (row,) for each position."""
        places = plan.layout.positions
        written = self._numbers.read([cells[place] for place in plan.positions])
        for index, place, coded in plan.flags:
            written[[bool(flag_word(flag, coded)) for flag in cells[place]], index] = np.nan
        if self._options.missing:
            written[np.isin(written, self._options.missing)] = np.nan
        if self._unconfirmed:
            self._check_units(plan, written)
        runs = self._runs(cells[places["run"]]) if "run" in places else [self._run] * len(written)
        times, stamps = self._clock(plan, cells, runs)
        values = written * plan.scales + plan.offsets
        texts = {name: np.array(list(map(label, cells[places[name]])), object) for name in plan.texts}
        if not (timed := times == times).all():
            self._notes.say("Dropped rows without a readable time.")
            values, times, stamps, runs = values[timed], times[timed], stamps[timed], np.array(runs)[timed].tolist()
            texts = {name: column[timed] for name, column in texts.items()}
        starts = self._starts(runs, times, stamps)
        notes = [note for note in self._notes.sentences() if note not in self._said]
        self._said.update(notes)
        names, labels = [column.name for column in plan.numeric], [runs[row] for row in starts]
        return Log(
            names, values, times, stamps, np.array([*starts, len(runs)]), labels, texts, notes, self._stamps.zone
        )

    def _check_units(self, plan: _Plan, written: np.ndarray) -> None:
        """Look at each column's first readings. What leaves its range later is a finding."""
        for index, column in enumerate(plan.numeric):
            if column.name in self._unconfirmed and not np.isnan(written[:, index]).all():
                unit = plan.layout.units.get(column.name, column.unit)
                check_range(written[:, index], column, unit, column.name in plan.layout.units, strict=False)
                self._unconfirmed.remove(column.name)
        self._unconfirmed &= {column.name for column in plan.numeric}

    def _runs(self, cells: Iterable[Any]) -> list[str]:
        """An empty cell carries on the run above it."""
        runs = []
        for cell in cells:
            self._run = label(cell) or self._run
            runs.append(self._run)
        return runs

    def _clock(self, plan: _Plan, cells: Sequence[Any], runs: list[str]) -> tuple[np.ndarray, np.ndarray]:
        places = plan.layout.positions
        if "time" not in places:
            latest, times = dict(self._latest), np.empty(len(runs))
            for row, run in enumerate(runs):
                times[row] = latest[run] = (round(latest.get(run, -self._dt) / self._dt) + 1) * self._dt
            return times, times
        if plan.stamped:
            stamps = self._stamps.read(cells[places["time"]], cells[places["date"]] if "date" in places else None)
            if self._origin is None and not np.isnat(stamps).all():
                self._origin = stamps[~np.isnat(stamps)][0]
            return elapsed(stamps, stamps if self._origin is None else self._origin, self._time_unit), stamps
        stamps = self._numbers.read([cells[places["time"]]], switches=False)[:, 0]
        unit = plan.layout.units.get("time", self._time_unit)
        return stamps * scale_and_offset("time", unit, self._time_unit or unit)[0], stamps

    def _starts(self, runs: list[str], times: np.ndarray, stamps: np.ndarray) -> list[int]:
        """Return the rows at which the run changes. Rows that are refused leave the clock as it was."""
        starts, latest = [], dict[str, float]()
        for row, (run, time) in enumerate(zip(runs, times.tolist(), strict=True)):
            if time <= (before := latest.get(run, self._latest.get(run, -np.inf))):
                local = stamps.dtype.kind == "M" and self._stamps.zone is None
                hint = "; if summer time ends there, set table.timezone" * (local and time < before)
                error = _RepeatedTimeError if time == before else InputError
                raise error(f"the time {stamps[row]} of run {run} is not later than the row before it{hint}")
            latest[run] = time
            if not row or run != runs[row - 1]:
                starts.append(row)
        self._latest |= latest
        return starts


def _cells(rows: pd.DataFrame | pd.Series | Mapping[str, Any]) -> tuple[tuple[Any, ...], Sequence[Any]]:
    """Return the names, and for each a sequence (row,) of cells."""
    if isinstance(rows, pd.DataFrame):
        names = rows.columns.tolist()
        if len(rows) <= FEW_ROWS:
            cells: list[Any] = rows.to_numpy(object).T.tolist()
        else:
            cells = [column.array for _, column in rows.items()]
        index = with_index(rows.index, names)
        return (*index, *names), [*(level if len(rows) > FEW_ROWS else list(level) for level in index.values()), *cells]
    if isinstance(rows, pd.Series):
        names, cells = rows.index.tolist(), [[cell] for cell in rows.tolist()]
        if isinstance(rows.name, pd.Timestamp | pd.Timedelta) and "time" not in names:
            return ("time", *names), [[rows.name], *cells]
        return tuple(names), cells
    if isinstance(rows, Mapping):
        if isinstance(next(iter(rows.values()), None), list | np.ndarray | pd.Series):
            return _cells(pd.DataFrame(rows))
        return tuple(rows), [[cell] for cell in rows.values()]
    raise InputError(f"rows must be a DataFrame, a Series or a mapping of tags to values, not {type(rows).__name__}")
