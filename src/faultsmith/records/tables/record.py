"""What a caller asks of a table, what comes back, and its windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.notes import Notes


@dataclass(frozen=True)
class Column:
    """A wanted column. `unit` is read by pint, and is "" for a pure number.

    A value more than `slack` outside `limits` is refused; none is clipped. A `held` column, such as
    an input, keeps its last value between readings, where others are interpolated. A `text` column holds names.
    A `molar` one is a mole fraction or ratio. A column that lies wholly outside its usual `range` is taken to be
    in another unit, and refused, unless the table or the options state its unit.
    """

    name: str
    unit: str
    limits: tuple[float, float]
    slack: float = 0.0
    required: bool = True
    held: bool = False
    text: bool = False
    molar: bool = False
    aliases: tuple[str, ...] = ()
    range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Readings:
    """One table on its way through the reader. All arrays are (row,)."""

    values: dict[str, np.ndarray]  # NaN, BAD or SHUTDOWN where a reading is missing
    times: np.ndarray  # in the caller's time unit, from any origin
    stamps: np.ndarray  # as the file gives them
    runs: np.ndarray  # indices into `ids`
    rows: np.ndarray  # row numbers in the file, for messages
    ids: list[str] | None  # None without a run column
    time_unit_assumed: bool
    zone: tzinfo | None
    unread: Sequence[str]  # the file's other columns
    own_clocks: bool  # whether each tag was logged at its own times

    def take(self, picks: np.ndarray) -> "Readings":
        values = {name: column[picks] for name, column in self.values.items()}
        times, stamps, runs, rows = (array[picks] for array in (self.times, self.stamps, self.runs, self.rows))
        return replace(self, values=values, times=times, stamps=stamps, runs=runs, rows=rows)


@dataclass(frozen=True)
class Log:
    """Readings at the times when they were logged, run after run. Nothing is interpolated, held or resampled."""

    names: list[str]  # the numeric columns that were found, in the order asked
    values: np.ndarray  # (row, column) in each Column's unit, NaN where a reading is missing
    times: np.ndarray  # (row,) in the caller's time unit, strictly rising within a run
    stamps: np.ndarray  # (row,) the file's own numbers, or datetime64 (timedelta64 for times of day)
    starts: np.ndarray  # (run + 1,) row offsets
    labels: list[str]  # (run,) ids as written
    texts: dict[str, np.ndarray]  # (row,) for each text column that was found, "" where a cell is empty
    notes: list[str]  # what was dropped, sorted or converted
    zone: tzinfo | None = None  # where the stamps have a time zone; they are then in UTC

    def written_times(self) -> np.ndarray | pd.DatetimeIndex:
        """Return the stamps (row,) for a table of results, in their time zone if they have one."""
        return self.stamps if self.zone is None else pd.DatetimeIndex(self.stamps, tz="UTC").tz_convert(self.zone)


@dataclass(frozen=True)
class Record:
    """Evenly sampled stretches without gaps, laid end to end. Stretches of one run share a label."""

    names: list[str]  # the wanted columns that were found, in the order asked
    values: np.ndarray  # (row, column) in each Column's unit; finite, unless slow tags were asked to stay sparse
    starts: np.ndarray  # (stretch + 1,) row offsets
    labels: list[str]  # (stretch,) run ids as written
    times: np.ndarray  # (stretch,) time of the first row since its run began
    notes: list[str]  # what was dropped, filled, converted or resampled
    dt: float = 1.0  # time between rows


@dataclass(frozen=True)
class Rows:
    """A table without a clock, whose rows stand each for itself. All arrays are (row,)."""

    values: dict[str, np.ndarray]  # the columns that were found, in each Column's unit; NaN where a cell is empty
    runs: np.ndarray | None  # run ids as written, if there are any
    numbers: np.ndarray  # row numbers in the file, for messages
    unread: list[str]  # the names of the file's other columns
    notes: list[str]


@dataclass(frozen=True)
class Windows:
    """Pieces of a record that share no row."""

    values: np.ndarray  # (window, rows, column); a short window repeats its last row
    lengths: np.ndarray  # (window,) real rows
    labels: list[str]
    times: np.ndarray  # (window,) start time within the run
    notes: list[str]


def cut_windows(record: Record, rows: int, shortest: int) -> Windows:
    """Cut each stretch into windows of `rows` rows, keeping a last, short one if it has `shortest` rows."""
    if rows < 1:
        raise InputError(f"a window needs at least 1 row, not {rows}")
    shortest = min(max(shortest, 1), rows)
    sizes = np.diff(record.starts)
    whole, leftover = np.divmod(sizes, rows)
    counts = whole + (leftover >= shortest)
    if not counts.any():
        raise InputError(
            f"no run has {shortest} rows without a gap; the longest stretch has {sizes.max(initial=0)}. "
            f"{' '.join(record.notes)}".strip()
        )
    stretch = np.repeat(np.arange(len(sizes)), counts)
    offsets = places_within(counts) * rows
    lengths = np.minimum(rows, sizes[stretch] - offsets)
    picks = (record.starts[stretch] + offsets)[:, None] + np.minimum(np.arange(rows), lengths[:, None] - 1)
    labels = [record.labels[index] for index in stretch]

    notes = Notes()
    notes.count("Dropped", sizes.sum() - lengths.sum(), "row", f"in pieces shorter than {shortest} rows")
    notes.count("Lost", len(set(record.labels) - set(labels)), "whole run", "that way")
    times = record.times[stretch] + offsets * record.dt
    return Windows(record.values.take(picks, axis=0), lengths, labels, times, record.notes + notes.sentences())


def places_within(sizes: np.ndarray) -> np.ndarray:
    """Count from 0 within each group: sizes (2, 3) give (0, 1, 0, 1, 2)."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
