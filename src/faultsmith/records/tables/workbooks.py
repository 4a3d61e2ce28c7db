"""The sheets of a workbook as grids of cells."""

import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.grid import TEXT, TOP_ROWS, Grid, check_size
from faultsmith.records.tables.notes import listed
from faultsmith.records.tables.options import Options

WITH_FORMATS = {".xlsx", ".xlsm"}  # whose cells' formats can be read
EXCEL = WITH_FORMATS | {".xlsb", ".xls", ".ods"}
MOST_CELLS, MOST_BYTES = 30_000_000, 2e9  # each cell becomes a Python object
PERCENT_FORMAT = re.compile(r'(?:[^"\\%]|"[^"]*"|\\.)*%')  # a % in quotes is only shown, and scales nothing


def sheet_grids(path: Path, options: Options) -> list[Grid]:
    """Return a grid for each sheet, with its cells spelled as they would be in a CSV file."""
    from openpyxl.utils.exceptions import InvalidFileException
    from python_calamine import CalamineError

    formatted = path.suffix.lower() in WITH_FORMATS
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if (size := sum(entry.file_size for entry in archive.infolist())) > MOST_BYTES:
                    raise InputError(f"this unpacks to {size / 1e9:.1f} GB, too much for a workbook; save it as CSV")
        percent = _percent_columns(path) if formatted else {}
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine")
    except InputError:
        raise
    except (CalamineError, InvalidFileException, zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"this is not a readable workbook ({error})") from None
    if options.sheet is not None and str(options.sheet) not in sheets:
        raise InputError(f"there is no sheet {options.sheet}; found {listed(sheets)}")

    def spell(cell: object) -> str:
        # Numbers stored as text follow table.decimal, so true numbers are spelled to match.
        return str(cell).replace(".", options.decimal or ".") if isinstance(cell, float) else str(cell).strip()

    def as_percent(cell: object) -> object:
        return spell(float(f"{100 * cell:.15g}")) + "%" if isinstance(cell, int | float) else cell

    def grid(name: str, sheet: pd.DataFrame) -> Grid:
        for position in percent.get(name, set()) & set(sheet):
            sheet[position] = sheet[position].map(as_percent)
        sheet = sheet.set_axis(sheet.index + 1)
        return Grid(
            [list(map(spell, row)) for row in sheet.head(TOP_ROWS).to_numpy()],
            lambda skip, _, wanted, __: sheet.iloc[skip:, wanted].map(spell).astype(TEXT),
            name,
            hides_percent=not formatted,
        )

    return [grid(name, sheet) for name, sheet in sheets.items() if options.sheet is None or name == str(options.sheet)]


def _percent_columns(path: Path) -> dict[str, set[int]]:
    """Return by sheet the positions at which 0.08 shows as 8%. A sheet that is too large is refused on the way."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"), closing(openpyxl.load_workbook(path, True, data_only=True)) as book:
        percent = {}
        for sheet in book.worksheets:
            check_size(sheet.max_row or 0, sheet.max_column or 0, "save it as CSV", MOST_CELLS)
            sheet.reset_dimensions()  # some programs understate them
            numbers = [cell for row in sheet.iter_rows(max_row=TOP_ROWS) for cell in row if _is_number(cell.value)]
            shown = pd.Series([bool(PERCENT_FORMAT.match(cell.number_format or "")) for cell in numbers], dtype=bool)
            share = shown.groupby([cell.column - 1 for cell in numbers]).mean() if numbers else shown
            percent[sheet.title] = set(share.index[share > 0.5])
        return percent


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
