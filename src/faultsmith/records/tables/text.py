"""Delimited and padded text as grids of cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import webencodings

from faultsmith.errors import InputError
from faultsmith.records.tables.grid import TEXT, TOP_ROWS, Grid, cell_at, check_size
from faultsmith.records.tables.notes import Notes

HEAD = 2**20  # bytes in which the top rows are looked for
BATCH = 2000  # rows that are held as Python strings at a time


def read_text(path: Path, encoding: str) -> bytes:
    """Return a file's text as UTF-8. A byte-order mark wins over `encoding`."""
    text = io.BytesIO()
    try:
        with path.open("rb") as file:
            fallback = webencodings.Encoding(encoding, codecs.lookup(encoding))
            pieces, _ = webencodings.iter_decode(iter(partial(file.read, HEAD), b""), fallback, errors="strict")
            text.writelines(piece.encode() for piece in pieces)
    except UnicodeError:
        raise InputError(
            f"this is not {encoding} text; save it as UTF-8, or set table.encoding (such as cp1252)"
        ) from None
    except LookupError:
        raise InputError(f"table.encoding={encoding} is not a known encoding") from None
    return text.getvalue()


def text_grids(data: bytes, notes: Notes) -> list[Grid]:
    """Return the ways to split UTF-8 text into cells, the likeliest first."""
    lines = list(islice(io.StringIO(data[:HEAD].decode(errors="ignore"), newline=""), TOP_ROWS))
    head = "".join(lines)
    try:
        grids = [_delimited(data, lines, mark, notes) for mark in "\t;|," if mark in head or mark == ","]
    except csv.Error as error:
        raise InputError(f"this is not a table, or a quote is unmatched ({error})") from None
    return grids + [
        Grid([split(line.lstrip("#")) for line in lines], partial(_padded_body, data, notes), split=split)
        for split in (_split_at_padding, str.split)
        if " " in head or "\t" in head
    ]


def _delimited(data: bytes, lines: list[str], delimiter: str, notes: Notes) -> Grid:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    top, line_counts = [], [0]
    for row in reader:
        top.append([cell.strip() for cell in row])
        line_counts.append(reader.line_num)

    def body(skip: int, width: int, positions: list[int], numeric: list[int]) -> pd.DataFrame:
        _check_size(data, positions)
        start = len("".join(lines[: line_counts[skip]]).encode())
        for floats in (numeric, []) if numeric else ([],):
            if (cells := _regular_body(data, start, delimiter, width, positions, floats)) is not None:
                return cells.set_axis(cells.index + skip + 1)
        rows = csv.reader(_lines(data, start), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            return _ragged_body(rows, skip, width, positions, notes)
        except csv.Error as error:
            raise InputError(f"a quote is unmatched at or before row {skip + rows.line_num} ({error})") from None

    def split(line: str) -> list[str]:
        return [cell.strip() for row in csv.reader([line], reader.dialect) for cell in row]

    return Grid(top, body, split=split)


def _regular_body(
    data: bytes, start: int, delimiter: str, width: int, positions: list[int], floats: list[int]
) -> pd.DataFrame | None:
    """Read quickly, or return None unless each line is a row of `width` cells with plain numbers at `floats`."""
    types = {str(position): pa.float64() if position in floats else pa.large_string() for position in positions}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(memoryview(data)[start:]),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=list(types), column_types=types, null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets an open quote swallow the rows below it, and misses a quote that follows a space.
    if data.find(b'"', start) >= 0 and (
        len(table) != data.count(b"\n", start, -1) + 1 or f'{delimiter} "'.encode() in data[start : start + 2**16]
    ):
        return None
    text = {pa.large_string(): TEXT}.get
    cells = table.to_pandas(types_mapper=text, split_blocks=True, self_destruct=True, use_threads=False)
    return cells.set_axis(positions, axis=1)


def _ragged_body(rows: Iterator[list[str]], skip: int, width: int, positions: list[int], notes: Notes) -> pd.DataFrame:
    # An export may leave off its last columns throughout, but one short row has lost a cell somewhere.
    firsts = list(islice(rows, BATCH))
    usual = Counter(len(row) for row in firsts if len(row) > 1).most_common(1)
    least = min(width, usual[0][0]) if usual else 1
    checked = (checked_row(row, width, number) for number, row in enumerate(chain(firsts, rows), skip + 1))
    return _frame(checked, lambda row: len(row) >= least, skip, positions, notes)


def checked_row(row: list[str], width: int, number: int) -> list[str]:
    """Refuse a row with more cells than the header."""
    if len(row) > width and "".join(row[width:]).strip() and not row[0].startswith("#"):
        raise InputError(
            f"row {number} has {len(row)} cells, but the header has {width}; "
            "a decimal comma or other delimiter inside a cell needs quotes around the cell"
        )
    return row


def _split_at_padding(line: str) -> list[str]:
    """Split at tabs and at two or more spaces, which keeps "Bad Input" and timestamps whole."""
    return re.split(r"\s{2,}|\t", line.strip())


def _padded_body(data: bytes, notes: Notes, skip: int, width: int, positions: list[int], _: list[int]) -> pd.DataFrame:
    _check_size(data, positions)
    lines = islice(_lines(data), skip, None)
    rows = (cells if len(cells := line.split()) == width else _split_at_padding(line) for line in lines)
    return _frame(rows, lambda row: len(row) == width, skip, positions, notes)


def _frame(
    rows: Iterator[list[str]], aligned: Callable[[list[str]], bool], skip: int, positions: list[int], notes: Notes
) -> pd.DataFrame:
    def picked(row: list[str]) -> list[str]:
        if not aligned(row) and "".join(row).strip():
            notes.count("Ignored", 1, "row", "whose cells do not line up with the header")
            return ["nan"] * len(positions)  # not empty: without a clock, it still takes up a time step
        return [cell_at(row, position) for position in positions]

    batches = [pd.DataFrame(columns=positions, dtype=TEXT)]
    while batch := list(map(picked, islice(rows, BATCH))):
        batches.append(pd.DataFrame(batch, columns=positions, dtype=TEXT))
    cells = pd.concat(batches, ignore_index=True)
    return cells.set_axis(cells.index + skip + 1)


def _lines(data: bytes, start: int = 0) -> io.TextIOWrapper:
    (buffer := io.BytesIO(data)).seek(start)
    return io.TextIOWrapper(buffer, encoding="utf-8", newline="")


def _check_size(data: bytes, positions: list[int]) -> None:
    if len(data) > 10 * HEAD:
        check_size(data.count(b"\n") or data.count(b"\r"), len(positions))
