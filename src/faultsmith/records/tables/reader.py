"""Reading a file, a folder or a DataFrame: as it was logged, at even steps, or as rows without a clock."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables.discovery import find_columns
from faultsmith.records.tables.files import Source, is_folder, list_tables, open_grids
from faultsmith.records.tables.notes import Notes, listed
from faultsmith.records.tables.numbers import only_finite
from faultsmith.records.tables.options import GivenOptions, Options
from faultsmith.records.tables.readings import Request, read_table
from faultsmith.records.tables.record import Column, Log, Readings, Record, Rows
from faultsmith.records.tables.resample import check_time_unit, resample, usual_step


def read_log(
    source: Source,
    columns: Sequence[Column],
    time_unit: str,
    options: GivenOptions = None,
    *,
    dt: float | None = None,
    strict: bool = True,
) -> Log:
    """Read `columns` at the times when they were logged. Without a clock, rows are `dt` (or 1) apart.

    `options` has the keys of conf/table/default.yaml. What cannot be read safely is an InputError.
    With `strict=False`, a broken sensor is no error: a column may be empty, or pass its limits.
    """
    settings, notes = Options.parse(options), Notes()
    parts, shared = _read_all(source, Request(columns, time_unit, dt, strict, dated=True), settings, notes)
    tables = list(parts.values())
    for file, table in parts.items():
        if dt and table.time_unit_assumed:
            with _blaming(file):
                check_time_unit(table, (usual_step(table) or dt) / dt, dt, time_unit)
    if len({table.stamps.dtype.kind for table in tables}) > 1 or len({table.zone is None for table in tables}) > 1:
        raise InputError(f"the files in {source} have different kinds of clock")
    firsts = [np.flatnonzero(np.diff(table.runs, prepend=-1)) for table in tables]
    sizes = [np.diff(rows, append=len(table.runs)) for table, rows in zip(tables, firsts, strict=True)]
    ids = {
        file: [table.ids[run] if table.ids else "" for run in table.runs[rows]]
        for (file, table), rows in zip(parts.items(), firsts, strict=True)
    }
    labels = _distinct_labels(ids) if is_folder(source) else [label or "0" for each in ids.values() for label in each]
    names = [column.name for column in shared if not column.text]
    values = np.empty((sum(len(table.runs) for table in tables), len(names)), order="F")
    for index, name in enumerate(names):
        np.concatenate([only_finite(table.values.pop(name)) for table in tables], out=values[:, index])
    return Log(
        names=names,
        values=values,
        times=np.concatenate([table.times for table in tables]),
        stamps=np.concatenate([table.stamps for table in tables]),
        starts=np.cumsum(np.concatenate([[0], *sizes])),
        labels=labels,
        texts={
            each.name: np.concatenate([table.values[each.name] for table in tables]) for each in shared if each.text
        },
        notes=notes.sentences(),
        zone=tables[0].zone,
    )


def discover(source: Source, options: GivenOptions = None) -> tuple[list[Column], float, str]:
    """Return the numeric columns of a table, the usual step of its clock, and that step's unit."""
    settings, notes = Options.parse(options), Notes()
    name, first = next(iter(list_tables(source, settings, notes).items()))
    with _blaming(name):
        columns, time_unit = find_columns(open_grids(first, settings, notes), settings)
    parts, shared = _read_all(source, Request(columns, time_unit, None, numbers_only=True), settings, notes)
    steps = [step for table in parts.values() if (step := usual_step(table))]
    dt = float(f"{np.median(steps):.6g}") if steps else 1.0
    return [Column(column.name, column.unit, column.limits) for column in shared], dt, time_unit


def read_record(
    source: Source,
    columns: Sequence[Column],
    dt: float,
    time_unit: str,
    options: GivenOptions = None,
    *,
    sparse: bool = False,
) -> Record:
    """Read `columns` as read_log does, and then put the rows `dt` (in `time_unit`) apart.

    With `sparse`, a slow tag such as a lab sample is NaN between its readings.
    """
    settings, notes = Options.parse(options), Notes()
    readings, shared = _read_all(source, Request(columns, time_unit, dt), settings, notes)
    parts = {}
    for file, table in readings.items():
        with _blaming(file):
            parts[file] = resample(table, shared, dt, time_unit, settings.max_gap, sparse, notes)

    records = list(parts.values())
    return Record(
        names=records[0].names,
        values=np.concatenate([record.values for record in records]) if len(records) > 1 else records[0].values,
        starts=np.cumsum(np.concatenate([[0], *(np.diff(record.starts) for record in records)])),
        labels=_distinct_labels({file: part.labels for file, part in parts.items()}),
        times=np.concatenate([record.times for record in records]),
        notes=notes.sentences(),
        dt=dt,
    )


def read_rows(source: Source, columns: Sequence[Column], options: GivenOptions = None, summaries: bool = True) -> Rows:
    """Read `columns` from a table that has no clock. Without `summaries`, a row called Mean or Max is data too."""
    settings, notes = Options.parse(options), Notes()
    if is_folder(source):
        raise InputError(f"{source} is a folder; give one table")
    settings.check_names([*(column.name for column in columns), "run"])
    ((name, file),) = list_tables(source, settings, notes).items()
    with _blaming(name):
        table = read_table(file, Request(columns, None, summaries=summaries), settings, notes)
    runs = None if table.ids is None else np.array(table.ids, dtype=object)[table.runs]
    if table.unread:
        notes.say(f"Did not use the columns {listed(table.unread)}.")
    values = {name: cells if cells.dtype == object else only_finite(cells) for name, cells in table.values.items()}
    return Rows(values, runs, table.rows, list(table.unread), notes.sentences())


def _read_all(
    source: Source, request: Request, options: Options, notes: Notes
) -> tuple[dict[str, Readings], list[Column]]:
    """Return each table's ordered readings by its name, and the columns that all of them have."""
    parts = {}
    for name, table in list_tables(source, options, notes).items():
        with _blaming(name):
            parts[name] = read_table(table, request, options, notes)
    # A file without labels is no reason to lose those of the others.
    for column in request.columns:
        if column.text and any(column.name in part.values for part in parts.values()):
            for part in parts.values():
                part.values.setdefault(column.name, np.full(len(part.runs), "", object))
    found = Counter(name for part in parts.values() for name in part.values)
    shared = [column for column in request.columns if found[column.name] == len(parts)]
    if all(column.text for column in shared):
        raise InputError(f"{listed(parts, most=3)}: none of the wanted columns has numbers throughout")
    for name, count in found.items():
        if count < len(parts):
            notes.say(f"Left out {name}, which only {count} of {len(parts)} files have.")
    return parts, shared


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{name}: {error}") from None


def _distinct_labels(ids: dict[str, list[str]]) -> list[str]:
    """Label the runs of files, given their ids by file name; "" stands for no id."""
    stems = Counter(Path(file).stem for file in ids)
    names = {file: Path(file).stem if stems[Path(file).stem] == 1 else file for file in ids}
    uses = Counter(label or names[file] for file, labels in ids.items() for label in set(labels))
    return [
        f"{names[file]}/{label}" if label and uses[label] > 1 else label or names[file]
        for file, labels in ids.items()
        for label in labels
    ]
