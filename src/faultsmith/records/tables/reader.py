"""Reading a file or a folder into one Record, or into Rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables.files import list_files
from faultsmith.records.tables.notes import Notes, listed
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.order import put_in_order
from faultsmith.records.tables.readings import read_file
from faultsmith.records.tables.record import Column, Record, Rows
from faultsmith.records.tables.resample import resample


def read_record(
    path: str | Path, columns: Sequence[Column], dt: float, time_unit: str, options: Mapping[str, Any] | None = None
) -> Record:
    """Read `columns` from a file or a folder of files, with rows `dt` (in `time_unit`) apart.

    `options` has the keys of conf/table/default.yaml. What cannot be read safely is an InputError.
    """
    settings, notes = Options.parse(options), Notes()
    readings = {}
    for file in list_files(Path(path).expanduser(), settings, notes):
        with _blaming(file):
            readings[file] = put_in_order(read_file(file, columns, dt, time_unit, settings, notes), notes)

    found = Counter(name for table in readings.values() for name in table.values)
    shared = [column for column in columns if found[column.name] == len(readings)]
    if not shared:
        raise InputError(f"{path}: none of the wanted columns has numbers throughout")
    for name, count in found.items():
        if count < len(readings):
            notes.say(f"Left out {name}, which only {count} of {len(readings)} files have.")
    parts = {}
    for file, table in readings.items():
        with _blaming(file):
            parts[file] = resample(table, shared, dt, time_unit, settings.max_gap, notes)

    records = list(parts.values())
    return Record(
        names=records[0].names,
        values=np.concatenate([record.values for record in records]) if len(records) > 1 else records[0].values,
        starts=np.cumsum(np.concatenate([[0], *(np.diff(record.starts) for record in records)])),
        labels=_distinct_labels(parts),
        times=np.concatenate([record.times for record in records]),
        notes=notes.sentences(),
        dt=dt,
    )


def read_rows(
    path: str | Path, columns: Sequence[Column], options: Mapping[str, Any] | None = None, summaries: bool = True
) -> Rows:
    """Read `columns` from a file that has no clock. Without `summaries`, a row called Mean or Max is data too."""
    settings, notes, file = Options.parse(options), Notes(), Path(path).expanduser()
    if file.is_dir():
        raise InputError(f"{file} is a folder; give one table")
    known = [*(column.name for column in columns), "run"]
    if unknown := [name for name in settings.columns if name not in known]:
        raise InputError(f"table.columns.{unknown[0]} is not one of {', '.join(known)}")
    list_files(file, settings, notes)
    with _blaming(file):
        table = read_file(file, columns, 1, "", settings, notes, summaries)
    runs = None if table.ids is None else np.array(table.ids, dtype=object)[table.runs]
    if table.unread:
        notes.say(f"Did not use the columns {listed(table.unread)}.")
    return Rows(table.values, runs, table.rows, list(table.unread), notes.sentences())


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{file.name}: {error}") from None


def _distinct_labels(parts: dict[Path, Record]) -> list[str]:
    stems = Counter(file.stem for file in parts)
    names = {file: file.stem if stems[file.stem] == 1 else file.name for file in parts}
    uses = Counter(label or names[file] for file, part in parts.items() for label in set(part.labels))
    return [
        f"{names[file]}/{label}" if label and uses[label] > 1 else label or names[file]
        for file, part in parts.items()
        for label in part.labels
    ]
