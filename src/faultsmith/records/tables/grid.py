"""A table as a grid of cells, before any cell has a meaning, and how large one may be."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from faultsmith.errors import InputError

TEXT = pd.StringDtype("pyarrow")
TOP_ROWS = 100  # the header is looked for in these
MOST_ROWS, MOST_CELLS = 20_000_000, 300_000_000  # a year of minutes for 500 tags is 263 million cells

# (rows to skip, columns in the header, wanted positions, those likely to hold plain numbers)
# -> text or numbers by position, indexed by row number
Body = Callable[[int, int, list[int], list[int]], pd.DataFrame]


@dataclass(frozen=True)
class Grid:
    """One way to see a table: text under one delimiter, one `sheet` of a workbook, or a DataFrame."""

    top: list[list[str]]
    body: Body
    sheet: str | None = None
    split: Callable[[str], list[str]] = str.split  # one more line of text into cells
    named: bool = False  # whether the first row is known to be the header
    stacked: bool = False  # whether the body has a row for each reading; see stacked.py
    hides_percent: bool = False  # whether a cell that shows 8% arrives as 0.08


def check_size(
    rows: int, columns: int, advice: str = "split the table, or export fewer tags", most_cells: int = MOST_CELLS
) -> None:
    """Refuse a table that is too large, before memory is spent on it."""
    if rows > MOST_ROWS or rows * columns > most_cells:
        raise InputError(
            f"{rows:,} rows by {columns:,} columns is past the limit of {MOST_ROWS:,} rows and {most_cells:,} cells; "
            + advice
        )


def cell_at(row: list[str], position: int) -> str:
    """Return a cell of a row that may be cut short."""
    return row[position] if position < len(row) else ""
