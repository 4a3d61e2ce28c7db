"""Finding the header, the wanted columns in it, their units and the first row of data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from faultsmith.errors import InputError
from faultsmith.plants.channels import UNLIMITED
from faultsmith.records.tables.files import Grid
from faultsmith.records.tables.notes import Notes, listed
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.record import Column
from faultsmith.records.tables.stamps import holds_stamps
from faultsmith.records.tables.units import NO_UNIT, is_unit, measures

OTHER_NAMES = {"time": ["timestamp", "datetime", "elapsed time"], "run": ["run id", "run no", "run number"], "date": []}
ROW_IDS = ["sample", "case", "exp", "experiment", "sample id", "case id"]  # a run's other names without a clock
NAME_AND_UNIT = re.compile(r"(.+?)\s*[(\[](.*)[)\]]", re.DOTALL)
NUMBER = re.compile(r"['+\u2212-]?[.,]?\d[\d.,\s']*([eEdD][+-]?\d+)?\s*%?")
NOT_A_SENSOR = re.compile(r"|Unnamed: \d+|index|level_\d|fault", re.IGNORECASE)
CLOCK = re.compile(r"\d:\d\d")


@dataclass(frozen=True)
class Layout:
    """Where things are in a grid. `positions` and `units` are by channel, with time, date and run among them."""

    grid: Grid
    names: list[str]
    positions: dict[str, int]
    units: dict[str, str]
    first_row: int
    numeric: list[int]  # positions at which to expect plain numbers
    has_data: bool  # whether a row of data was seen at `first_row`

    @property
    def unread(self) -> list[str]:
        """The names, without units, of the columns that were not asked for."""
        return [_bare(name) for place, name in enumerate(self.names) if name and place not in self.positions.values()]


@dataclass(frozen=True)
class _Header:
    grid: Grid
    names: list[str]
    row: int  # -1 for table.header
    matches: dict[str, list[int]]

    def rank(self) -> tuple[int, int]:
        width = _width(self.names)
        return len(self.matches), sum(_width(row) == width for row in self.grid.top[self.row + 1 :]) * (width > 1)

    def fit(self) -> int:
        """Count the readings below that line up with these names."""
        rows = [row for row in self.grid.top[self.row + 1 :] if _width(row) <= _width(self.names) <= len(row)]
        return sum(bool(NUMBER.fullmatch(cell)) for row in rows for cell in row)


def find_layout(
    grids: list[Grid], columns: Sequence[Column], time_unit: str | None, options: Options, notes: Notes
) -> Layout:
    """Take as the header the row, in any grid, that names the most wanted columns. No `time_unit`, no clock."""
    others = OTHER_NAMES if time_unit is not None else OTHER_NAMES | {"run": OTHER_NAMES["run"] + ROW_IDS}
    header = _find_header(grids, columns, others, options, notes)
    for name, found in header.matches.items():
        if len(found) > 1:
            both = " and ".join(f"{header.names[position]} (column {position + 1})" for position in found[:2])
            raise InputError(f"both {both} could be {name}; remove one, or name the other in table.columns.{name}")
    positions = {name: found[0] for name, found in header.matches.items()}
    wanted = {column.name: column.unit for column in columns if column.name in positions and not column.text}
    measured = {name: place for name, place in positions.items() if name in wanted or name in OTHER_NAMES}
    below = header.grid.top[header.row + 1 :]
    first = next((index for index, row in enumerate(below) if _is_data(row, measured)), None)
    preamble = first or 0

    sample = below[preamble] if below else []
    clocks = [position for position, cell in enumerate(sample) if CLOCK.search(cell)]
    if time_unit is None:
        positions = {name: place for name, place in positions.items() if name not in ("time", "date")}
    elif "time" not in positions and len(clocks) == 1 and clocks[0] < len(header.names):
        positions["time"] = clocks[0]
        notes.say(f"Took the timestamps in column {clocks[0] + 1} as the time.")
    if time_unit is not None and "time" in positions:
        wanted["time"] = time_unit

    units = {}
    for name in wanted:
        named = NAME_AND_UNIT.fullmatch(header.names[positions[name]])
        if not named or named[2].strip().lower() in NO_UNIT:
            continue
        # Brackets that are part of a tag, as in TI(101), hold no unit.
        if _fold(named[0]) != _fold(options.tag(name) or name) or measures(named[2], wanted[name]):
            units[name] = named[2].strip()
    for row in filter(any, below[:preamble]):
        cells = {name: re.sub(r"^[(\[](.*)[)\]]$", r"\1", _cell(row, positions[name])) for name in wanted}
        if any(
            cell and (measures(cell, wanted[name]) or (not wanted[name] and is_unit(cell)))
            for name, cell in cells.items()
        ):
            # The first cell of a unit row often says just "Unit".
            units |= {name: cell for name, cell in cells.items() if cell.lower() not in {*NO_UNIT, "unit", "units"}}
        else:
            notes.count("Skipped", 1, "row", "of words above the data")
    notes.count("Skipped", sum(map(any, header.grid.top[: max(header.row, 0)])), "row", "above the header")
    units |= {name: unit for name in wanted if (unit := options.unit(name)) is not None}
    stamped = options.date_format or (clocks and positions.get("time") in clocks)
    numeric = [positions[name] for name in wanted if options.decimal != "," and not (name == "time" and stamped)]
    return Layout(header.grid, header.names, positions, units, header.row + 1 + preamble, numeric, first is not None)


def find_columns(grids: list[Grid], options: Options) -> tuple[list[Column], str]:
    """Return every column that may be a sensor, as optional, and the unit in which to count the time."""
    if options.header:
        names = list(options.header)
    else:
        headers = [
            _Header(grid, row, index, {})
            for grid in grids
            for index, row in enumerate(grid.top[: 1 if grid.named else -1])
            if grid.named or (any(row) and not is_mostly_readings(row))
        ]
        if not headers:
            raise InputError("there is no header row; name the columns in order with table.header=[...]")
        names = max(headers, key=_Header.fit).names
    renamed = {_fold(tag): name for name in options.columns if (tag := options.tag(name)) is not None}
    whole = [name.lstrip("#").strip() for name in names]
    bare = Counter(map(_bare, whole))
    tags = [_bare(name) if bare[_bare(name)] == 1 else name for name in whole if not NOT_A_SENSOR.fullmatch(name)]
    reserved = _match(tags, {name: [options.tag(name) or name, *aliases] for name, aliases in OTHER_NAMES.items()})
    tags = [tag for place, tag in enumerate(tags) if not any(place in found for found in reserved.values())]
    columns = [Column(renamed.get(_fold(tag), tag), "", UNLIMITED, required=False) for tag in dict.fromkeys(tags)]
    if not columns:
        raise InputError(f"there is no column of readings; found {listed(filter(None, names))}")
    layout = find_layout(grids, columns, "", options, Notes())
    clock = layout.positions.get("time")
    columns = [
        replace(column, unit=layout.units.get(column.name, ""))
        for column in columns
        if layout.positions.get(column.name, clock) != clock
    ]
    if clock is None:
        return columns, ""
    sample = pd.Series([_cell(row, clock) for row in layout.grid.top[layout.first_row :]], dtype=object)
    return columns, "min" if holds_stamps(sample, options) else layout.units.get("time", "")


def _find_header(
    grids: list[Grid], columns: Sequence[Column], others: dict[str, list[str]], options: Options, notes: Notes
) -> _Header:
    if not any(any(row) for grid in grids for row in grid.top):
        raise InputError("the file is empty")
    tags = {name: [name, *aliases] for name, aliases in others.items()}
    tags |= {column.name: [column.name, *column.aliases] for column in columns if column.name not in others}
    tags |= {name: [tag] for name in tags if (tag := options.tag(name)) is not None}
    required = [column.name for column in columns if column.required]
    required += [name for name in OTHER_NAMES if options.tag(name) is not None]

    def header(grid: Grid, row: int) -> _Header:
        names = grid.top[row] if row >= 0 else list(options.header)
        return _Header(grid, names, row, _match(names, tags))

    # A header has words in it; the first row with content is there for the message if none has.
    candidates = [
        header(grid, index)
        for grid in grids
        for index, row in enumerate(grid.top[: 1 if grid.named else None])
        if any(row) and not (any(map(any, grid.top[:index])) and is_mostly_readings(row))
    ]
    most = max(len(candidate.matches) for candidate in candidates)
    best = max((candidate for candidate in candidates if len(candidate.matches) == most), key=_Header.rank)
    if options.header and not (best.matches and set(required) <= set(best.matches)):
        best = max((header(grid, -1) for grid in grids), key=_Header.rank)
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


def _match(names: list[str], tags: dict[str, list[str]]) -> dict[str, list[int]]:
    """Return each channel's positions. Exact names are claimed first, so that t and T, or Co and CO, stay apart."""
    whole = [name.lstrip("#\ufeff").strip() for name in names]
    bare = list(map(_bare, whole))
    matches: dict[str, list[int]] = {}
    for spell, count in ((str, 1), (_fold, 1), (_fold, None)):
        for spellings in (list(map(spell, whole)), list(map(spell, bare))):
            claimed = {position for found in matches.values() for position in found}
            for channel in [channel for channel in tags if channel not in matches]:
                accepted = set(map(spell, tags[channel][:count]))
                if found := [
                    place for place, name in enumerate(spellings) if name in accepted and place not in claimed
                ]:
                    matches[channel] = found
    return matches


def _bare(name: str) -> str:
    return named[1] if (named := NAME_AND_UNIT.fullmatch(name)) else name


def _fold(name: str) -> str:
    return re.sub(r"[\s_/\u200b-]", "", unicodedata.normalize("NFKC", name).casefold())


def _is_reading(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.search(cell))


def is_mostly_readings(row: list[str]) -> bool:
    """Tell a row of data from a row of words."""
    return any(row) and sum(map(_is_reading, row)) >= sum(map(bool, row)) / 2


def _is_data(row: list[str], positions: dict[str, int]) -> bool:
    if "time" in positions and _is_reading(_cell(row, positions["time"])):
        return True
    cells = [_cell(row, position) for name, position in positions.items() if name != "run"]
    # "1" is also how a unit row says that there is no unit.
    return any(_is_reading(cell) and cell != "1" for cell in cells) or set(cells) == {"1"}


def _cell(row: list[str], position: int) -> str:
    return row[position] if position < len(row) else ""


def _width(row: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)
