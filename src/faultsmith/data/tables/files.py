"""Files as grids of cells, before any cell has a meaning."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from faultsmith.data.tables.notes import Notes, listed
from faultsmith.data.tables.options import Options
from faultsmith.errors import InputError

TEXT = pd.StringDtype("pyarrow")
TOP_ROWS = 200  # the header is looked for in these
EXCEL = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".prn", ".npz"} | EXCEL | PARQUET

# (rows to skip, columns in the header, wanted positions) -> cells by position, indexed by row number
Body = Callable[[int, int, list[int]], pd.DataFrame]


@dataclass(frozen=True)
class Grid:
    """One way to see a file: text under one delimiter, or one `sheet` of a workbook."""

    top: list[list[str]]
    body: Body
    sheet: str | None = None


def list_files(path: Path, options: Options, notes: Notes) -> list[Path]:
    """Return the file itself, or a folder's tables with run_2 before run_10."""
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
    return files


def open_grids(path: Path, options: Options, notes: Notes) -> list[Grid]:
    """Return the ways to see a file, the likeliest first."""
    suffix = path.suffix.lower()
    if suffix in EXCEL:
        return _workbook(path, options)
    if suffix in PARQUET or suffix == ".npz":
        return [_arrays(path)]
    try:
        text = path.read_bytes().decode(options.encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"this is not {options.encoding} text; save it as UTF-8, or set table.encoding (such as cp1252 or utf-16)"
        ) from None
    except LookupError:
        raise InputError(f"table.encoding={options.encoding} is not a known encoding") from None
    lines = list(islice(io.StringIO(text[: 2**20], newline=""), TOP_ROWS))
    grids = [_delimited(text, lines, delimiter, notes) for delimiter in "\t;|,"]
    return grids + [
        Grid([split(line.lstrip("#")) for line in lines], partial(_padded_body, text, notes))
        for split in (_split_at_padding, str.split)
    ]


def _is_table(entry: Path) -> bool:
    return entry.is_file() and entry.suffix.lower() in SUFFIXES and entry.stem.lower() not in ("readme", "license")


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _delimited(text: str, lines: list[str], delimiter: str, notes: Notes) -> Grid:
    reader = csv.reader((line[:100_000] for line in lines), delimiter=delimiter, skipinitialspace=True)
    top, line_counts = [], [0]
    for row in reader:
        top.append([cell.strip() for cell in row])
        line_counts.append(reader.line_num)

    def body(skip: int, width: int, positions: list[int]) -> pd.DataFrame:
        rest = text[sum(map(len, lines[: line_counts[skip]])) :]
        cells = _regular_body(rest, delimiter, width, positions)
        if cells is not None:
            return cells.set_axis(cells.index + skip + 1)
        rows = csv.reader(io.StringIO(rest, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            return _ragged_body(list(rows), skip, width, positions, notes)
        except csv.Error as error:
            raise InputError(f"a quote is unmatched at or before row {skip + rows.line_num} ({error})") from None

    return Grid(top, body)


def _regular_body(text: str, delimiter: str, width: int, positions: list[int]) -> pd.DataFrame | None:
    """Read quickly, or return None unless each line is one row of `width` cells."""
    wanted = list(map(str, positions))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets an open quote swallow the rows below it, and misses a quote that follows a space.
    if '"' in text and (len(table) != text.count("\n", 0, -1) + 1 or f'{delimiter} "' in text):
        return None
    return table.to_pandas(types_mapper=lambda _: TEXT).set_axis(positions, axis=1)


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


def _padded_body(text: str, notes: Notes, skip: int, width: int, positions: list[int]) -> pd.DataFrame:
    lines = islice(io.StringIO(text, newline=""), skip, None)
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
        return Grid(top, lambda skip, _, positions: sheet.iloc[skip:, positions].map(spell).astype(TEXT), name)

    return [grid(name, sheet) for name, sheet in sheets.items() if options.sheet is None or name == str(options.sheet)]


def _arrays(path: Path) -> Grid:
    try:
        if path.suffix.lower() in PARQUET:
            frame = pyarrow.parquet.read_table(path).to_pandas(ignore_metadata=True)
        else:
            with np.lib.npyio.NpzFile(path, allow_pickle=False) as archive:
                frame = pd.DataFrame({name: array for name, array in archive.items() if np.ndim(array)})
    except (ValueError, OSError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"this is not a {path.suffix} table with one plain array a column ({error})") from None

    def body(skip: int, width: int, positions: list[int]) -> pd.DataFrame:
        cells = frame.iloc[:, positions].set_axis(positions, axis=1).set_axis(frame.index + 1)
        return cells.astype({position: TEXT for position in positions if cells[position].dtype.kind not in "biufmM"})

    return Grid([list(map(str, frame.columns))], body)
