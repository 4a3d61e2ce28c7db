"""Files as grids of cells, before any cell has a meaning."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from faultsmith.errors import InputError
from faultsmith.records.tables.notes import Notes, listed
from faultsmith.records.tables.options import Options

Source: TypeAlias = str | Path | pd.DataFrame
TEXT = pd.StringDtype("pyarrow")
TOP_ROWS = 100  # the header is looked for in these
FRAME_ROWS = 5  # of a table with typed columns, as a sample
EXCEL = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".prn", ".npz"} | EXCEL | PARQUET

# (rows to skip, columns in the header, wanted positions, those likely to hold plain numbers)
# -> text or numbers by position, indexed by row number
Body = Callable[[int, int, list[int], list[int]], pd.DataFrame]


@dataclass(frozen=True)
class Grid:
    """One way to see a file: text under one delimiter, or one `sheet` of a workbook."""

    top: list[list[str]]
    body: Body
    sheet: str | None = None
    split: Callable[[str], list[str]] = str.split  # one more line of text into cells
    named: bool = False  # whether the first row is known to be the header


def list_tables(source: Source, options: Options, notes: Notes) -> dict[str, Path | pd.DataFrame]:
    """Return by name the table itself, or a folder's tables with run_2 before run_10."""
    if isinstance(source, pd.DataFrame):
        return {"DataFrame": source}
    path = Path(source).expanduser()
    files = [path]
    if path.is_dir():
        entries = sorted((entry for entry in path.iterdir() if not entry.name.startswith((".", "~$"))), key=_natural)
        files = [entry for entry in entries if _is_table(entry)]
        if not files:
            raise InputError(f"the folder {path} holds no table ({listed(sorted(SUFFIXES), most=20)})")
        if skipped := [entry.name for entry in entries if not _is_table(entry)]:
            notes.say(f"Skipped what is not a table: {listed(skipped, most=5)}.")
    elif not path.is_file():
        raise InputError(f"there is no file or folder {path}")
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    if megabytes > options.max_megabytes:
        raise InputError(
            f"{path} holds {megabytes:.4g} MB, past the limit of {options.max_megabytes:g} MB; "
            "split it, or raise table.max_megabytes if memory allows"
        )
    return {file.name: file for file in files}


def open_grids(path: Path | pd.DataFrame, options: Options, notes: Notes) -> list[Grid]:
    """Return the ways to see a table, the likeliest first."""
    if isinstance(path, pd.DataFrame):
        return [frame_grid(path)]
    suffix = path.suffix.lower()
    if suffix in EXCEL:
        return _workbook(path, options)
    if suffix in PARQUET or suffix == ".npz":
        return [_arrays(path)]
    return text_grids(_utf8(path.read_bytes(), options.encoding), notes)


def text_grids(data: bytes, notes: Notes) -> list[Grid]:
    """Return the ways to split UTF-8 text into cells."""
    head = data[: csv.field_size_limit()].decode(errors="ignore")
    lines = list(islice(io.StringIO(head, newline=""), TOP_ROWS))
    grids = [_delimited(data, lines, mark, notes) for mark in "\t;|," if mark in head or mark == ","]
    return grids + [
        Grid([split(line.lstrip("#")) for line in lines], partial(_padded_body, data, notes), split=split)
        for split in (_split_at_padding, str.split)
        if " " in head or "\t" in head
    ]


def _is_table(entry: Path) -> bool:
    return entry.is_file() and entry.suffix.lower() in SUFFIXES and entry.stem.lower() not in ("readme", "license")


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _utf8(data: bytes, encoding: str) -> bytes:
    try:
        if encoding == "utf-8" and data.isascii():
            return data  # spares two copies of a large file
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError:
        raise InputError(
            f"this is not {encoding} text; save it as UTF-8, or set table.encoding (such as cp1252 or utf-16)"
        ) from None
    except LookupError:
        raise InputError(f"table.encoding={encoding} is not a known encoding") from None


def _delimited(data: bytes, lines: list[str], delimiter: str, notes: Notes) -> Grid:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    top, line_counts = [], [0]
    for row in reader:
        top.append([cell.strip() for cell in row])
        line_counts.append(reader.line_num)

    def body(skip: int, width: int, positions: list[int], numeric: list[int]) -> pd.DataFrame:
        start = len("".join(lines[: line_counts[skip]]).encode())
        for floats in (numeric, []) if numeric else ([],):
            if (cells := _regular_body(data, start, delimiter, width, positions, floats)) is not None:
                return cells.set_axis(cells.index + skip + 1)
        text = io.StringIO(data[start:].decode(), newline="")
        rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            return _ragged_body(list(rows), skip, width, positions, notes)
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
    cells = table.to_pandas(types_mapper={pa.large_string(): TEXT}.get, split_blocks=True, use_threads=False)
    return cells.set_axis(positions, axis=1)


def _ragged_body(rows: list[list[str]], skip: int, width: int, positions: list[int], notes: Notes) -> pd.DataFrame:
    for number, row in enumerate(rows, skip + 1):
        if "".join(row[width:]).strip() and not row[0].startswith("#"):
            raise InputError(
                f"row {number} has {len(row)} cells, but the header has {width}; "
                "a decimal comma or other delimiter inside a cell needs quotes around the cell"
            )
    # An export may leave off its last columns throughout, but one short row has lost a cell somewhere.
    usual = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    least = min(width, usual[0][0]) if usual else 1
    return _frame(rows, lambda row: len(row) >= least, skip, positions, notes)


def _split_at_padding(line: str) -> list[str]:
    """Split at tabs and at two or more spaces, which keeps "Bad Input" and timestamps whole."""
    return re.split(r"\s{2,}|\t", line.strip())


def _padded_body(data: bytes, notes: Notes, skip: int, width: int, positions: list[int], _: list[int]) -> pd.DataFrame:
    lines = islice(io.StringIO(data.decode(), newline=""), skip, None)
    rows = [cells if len(cells := line.split()) == width else _split_at_padding(line) for line in lines]
    return _frame(rows, lambda row: len(row) == width, skip, positions, notes)


def _frame(
    rows: Iterable[list[str]], aligned: Callable[[list[str]], bool], skip: int, positions: list[int], notes: Notes
) -> pd.DataFrame:
    kept = []
    for row in rows:
        if not aligned(row) and "".join(row).strip():
            notes.count("Ignored", 1, "row", "whose cells do not line up with the header")
            kept.append(["nan"] * len(positions))  # not empty: without a clock, it still takes up a time step
        else:
            kept.append([row[position] if position < len(row) else "" for position in positions])
    return pd.DataFrame(kept, index=range(skip + 1, skip + 1 + len(kept)), columns=positions, dtype=TEXT)


def _workbook(path: Path, options: Options) -> list[Grid]:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine")
    except (CalamineError, ValueError) as error:
        raise InputError(f"this is not a readable workbook ({error})") from None
    if options.sheet is not None and str(options.sheet) not in sheets:
        raise InputError(f"there is no sheet {options.sheet}; found {listed(sheets)}")

    def spell(cell: object) -> str:
        # Numbers stored as text follow table.decimal, so true numbers are spelled to match.
        return str(cell).replace(".", options.decimal or ".") if isinstance(cell, float) else str(cell).strip()

    def grid(name: str, sheet: pd.DataFrame) -> Grid:
        sheet = sheet.set_axis(sheet.index + 1)
        top = [list(map(spell, row)) for row in sheet.head(TOP_ROWS).to_numpy()]
        return Grid(top, lambda skip, _, wanted, __: sheet.iloc[skip:, wanted].map(spell).astype(TEXT), name)

    return [grid(name, sheet) for name, sheet in sheets.items() if options.sheet is None or name == str(options.sheet)]


def _arrays(path: Path) -> Grid:
    try:
        if path.suffix.lower() in PARQUET:
            frame = pyarrow.parquet.read_table(path).to_pandas()
        else:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                frame = pd.DataFrame({name: array for name, array in archive.items() if np.ndim(array)})
    except (ValueError, OSError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"this is not a {path.suffix} table with one plain array a column ({error})") from None
    return frame_grid(frame)


def frame_grid(frame: pd.DataFrame) -> Grid:
    """See a DataFrame as a table, with its index among the columns. Two levels of names are a tag and its unit."""
    index = with_index(frame.index, frame.columns.tolist())
    names = [
        " ".join([str(name[0]), *(f"({unit})" for unit in name[1:2] if unit)]) if isinstance(name, tuple) else str(name)
        for name in [*index, *frame.columns]
    ]
    arrays = [*(level.array for level in index.values()), *(column.array for _, column in frame.items())]
    rows = pd.RangeIndex(1, len(frame) + 1)

    def cells(position: int, count: int | None = None) -> pd.Series:
        column = pd.Series(arrays[position][:count], rows[:count], copy=False).infer_objects()
        return column if column.dtype.kind in "biufmM" else column.astype(object).astype(TEXT)

    def body(skip: int, width: int, positions: list[int], numeric: list[int]) -> pd.DataFrame:
        return pd.DataFrame({position: cells(position) for position in positions}, copy=False).iloc[max(skip - 1, 0) :]

    first = [cells(position, FRAME_ROWS).astype(TEXT).fillna("").tolist() for position in range(len(names))]
    return Grid([names, *map(list, zip(*first, strict=True))], body, named=True)


def with_index(index: pd.Index, columns: Sequence[Any]) -> dict[Any, pd.Index]:
    """Return by name the levels of an index that are data: those with a name, and a clock."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)] if index.nlevels > 1 else [index]
    levels = [level.to_timestamp() if isinstance(level, pd.PeriodIndex) else level for level in levels]
    named = {"time" if level.name is None and level.dtype.kind in "mM" else level.name: level for level in levels}
    return {name: level for name, level in named.items() if name is not None and name not in columns}
