"""Finding the header, and the wanted columns in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from faultsmith.errors import InputError
from faultsmith.records.tables.companions import DATE, TIME_OF_DAY
from faultsmith.records.tables.grid import Grid, cell_at
from faultsmith.records.tables.names import match
from faultsmith.records.tables.notes import Notes, listed
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.record import Column

OTHER_NAMES = {"time": ["timestamp", "datetime", "elapsed time"], "run": ["run id", "run no", "run number"], "date": []}
ROW_IDS = ["sample", "case", "exp", "experiment", "sample id", "case id"]  # a run's other names without a clock
NO_READING = re.compile(r"bad( input)?|i/o timeout|shutdown|no data", re.IGNORECASE)
NUMBER = re.compile(r"['+\u2212-]?[.,]?\d[\d.,\s']*([eEdD][+-]?\d+)?\s*%?")


@dataclass(frozen=True)
class Header:
    """A row of a grid, taken as its header, and the positions of the channels that it names."""

    grid: Grid
    names: list[str]
    row: int  # -1 for table.header
    matches: dict[str, list[int]]

    def rank(self) -> tuple[int, int]:
        """Count the channels named, and the rows below of the same width."""
        width = _width(self.names)
        return len(self.matches), sum(_width(row) == width for row in self.grid.top[self.row + 1 :]) * (width > 1)

    def fit(self) -> int:
        """Count the numbers in the first block of data below, if it lines up with these names."""
        width, count = _width(self.names), 0
        for row in filter(any, self.grid.top[self.row + 1 :]):
            if not any(map(_is_reading, row)) and (count or _width(row) > width):
                break
            if _width(row) <= width <= len(row) + 1:
                count += sum(bool(NUMBER.fullmatch(cell)) for cell in row)
        return count


def find_header(grids: list[Grid], columns: Sequence[Column], timed: bool, options: Options, notes: Notes) -> Header:
    """Take as the header the row, in any grid, that names the most wanted columns."""
    others = OTHER_NAMES if timed else OTHER_NAMES | {"run": OTHER_NAMES["run"] + ROW_IDS}
    if not any(any(row) for grid in grids for row in grid.top):
        raise InputError("the file is empty")
    tags = {name: [name, *aliases] for name, aliases in others.items()}
    tags |= {column.name: [column.name, *column.aliases] for column in columns if column.name not in others}
    tags |= {name: [tag] for name in tags if (tag := options.tag(name)) is not None}
    required = [column.name for column in columns if column.required]
    required += [name for name in OTHER_NAMES if options.tag(name) is not None]

    def header(grid: Grid, row: int) -> Header:
        names = grid.top[row] if row >= 0 else list(options.header)
        return Header(grid, names, row, match(names, tags))

    # A header has words in it; the first row with content is there for the message if none has.
    candidates = [
        header(grid, index)
        for grid in grids
        for index, row in enumerate(grid.top[: 1 if grid.named else None])
        if any(row) and not (any(map(any, grid.top[:index])) and is_mostly_readings(row))
    ]
    most = max(len(candidate.matches) for candidate in candidates)
    best = max((candidate for candidate in candidates if len(candidate.matches) == most), key=Header.rank)
    if options.header and not (best.matches and set(required) <= set(best.matches)):
        best = max((header(grid, -1) for grid in grids), key=Header.rank)
        if len(best.names) > 1 and not best.rank()[1]:
            raise InputError(f"table.header has {len(best.names)} names, but no row has that many cells")

    lacking = [name for name in required if name not in best.matches]
    if lacking or not any(column.name in best.matches for column in columns):
        # No name begins with a letter; the e of 1e-3 begins nothing.
        if not re.search(r"\b[^\W\d]", " ".join(best.names)):
            raise InputError("there is no header row; name the columns in order with table.header=[...]")
        asked = [name if tags[name][0] == name else f"{tags[name][0]} (for {name})" for name in lacking]
        raise InputError(
            f"no column {listed(asked or [column.name for column in columns])}; "
            f"found {listed(filter(None, best.names))}. Map other names with table.columns"
        )
    if best.grid.sheet is not None and len(grids) > 1:
        sheets = {str(other.grid.sheet) for other in candidates if set(required or best.matches) <= set(other.matches)}
        if len(sheets) > 1:
            raise InputError(f"the sheets {listed(sorted(sheets))} all have the columns; pick one with table.sheet")
        notes.say(f"Read only the sheet {best.grid.sheet}.")
    for column in columns:
        if column.name not in best.matches and options.tag(column.name) is not None:
            notes.say(f"Left out {column.name}, as there is no column {options.tag(column.name)}.")
    return best


def _is_reading(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or TIME_OF_DAY.search(cell) or DATE.fullmatch(cell))


def is_mostly_readings(row: list[str]) -> bool:
    """Tell a row of data from a row of words."""
    return any(row) and sum(map(_is_reading, row)) >= sum(map(bool, row)) / 2


def is_data(row: list[str], positions: dict[str, int]) -> bool:
    """Tell whether a row has readings at these positions, by channel."""
    if "time" in positions and _is_reading(cell_at(row, positions["time"])):
        return True
    cells = [cell_at(row, position) for name, position in positions.items() if name != "run"]
    if any(map(NO_READING.fullmatch, cells)) or (not any(cells) and any(map(_is_reading, row))):
        return True
    # "1" is also how a unit row says that there is no unit.
    return any(_is_reading(cell) and cell != "1" for cell in cells) or set(cells) == {"1"}


def _width(row: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)
