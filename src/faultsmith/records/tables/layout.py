"""Where things are in a table: the wanted columns, their units, clocks and flags, and the first row of data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from faultsmith.errors import InputError
from faultsmith.records.tables import companions
from faultsmith.records.tables.grid import Grid, cell_at
from faultsmith.records.tables.header import OTHER_NAMES, Header, find_header, is_data
from faultsmith.records.tables.names import NAME_AND_UNIT, bare, fold, tidy
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.record import Column
from faultsmith.records.tables.stacked import long_grid
from faultsmith.records.tables.units import NO_UNIT, is_unit, measures, scale_and_offset

PERCENT = re.compile(r"[\d.,+-]+\s*%")
UNIT_LABEL = re.compile(r"(y_|eng\w*\.? ?)?units?(_label)?:?", re.IGNORECASE)
STEP = re.compile(
    r"(delta.?[xt]|dt|time ?step|(sampl|scan|log)\w* ?(interval|period|time|rate))[\s:=]*(?:[(\[](?P<before>\w+)[)\]])?"
    r"[\s:=]*(?P<number>\d+([.,]\d+)?(e[+-]?\d+)?)(?![\d:])\s*(?P<after>[a-z]*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    """`positions` and `units` are by channel, with time, date and run among them."""

    grid: Grid
    names: list[str]
    positions: dict[str, int]
    units: dict[str, str]
    first_row: int
    has_data: bool  # whether a row of data was seen there
    clocks: dict[str, int]  # each channel's own clock, unless they all share the time
    flags: dict[str, int]  # each channel's column of quality, if it has one
    counts_rows: bool  # whether the time is told by counting rows
    step: float | None  # the time between rows, where the text above the header gives it

    @property
    def sample(self) -> list[list[str]]:
        """The first rows of data."""
        return self.grid.top[self.first_row :]

    @property
    def unread(self) -> list[str]:
        """The names, without units, of the columns that were not asked for."""
        read = {*self.positions.values(), *self.flags.values()}
        return [bare(name) for place, name in enumerate(self.names) if name and place not in read]


def find_layout(
    grids: list[Grid], columns: Sequence[Column], time_unit: str | None, options: Options, notes: Notes
) -> Layout:
    """Lay out the grid that names the most wanted columns. No `time_unit`, no clock."""
    timed = time_unit is not None
    if timed and (long := long_grid(grids, columns, options)):
        grids = [long]
    header = find_header(grids, columns, timed, options, notes)
    positions = {name: found[0] for name, found in header.matches.items()}
    wanted = {column.name: column.unit for column in columns if column.name in positions and not column.text}
    channels = {name: positions[name] for name in wanted}
    below = header.grid.top[header.row + 1 :]
    measured = {name: place for name, place in positions.items() if name in wanted or name in OTHER_NAMES}
    named = header.grid.named  # then even an empty row is one of data
    first = next((index for index, row in enumerate(below) if is_data(row, measured) or (named and not any(row))), None)
    sample, above = below[first or 0 :], header.grid.top[: max(header.row, 0)]

    clocks: dict[str, int] = {}
    if time_unit is None:
        positions = {name: place for name, place in positions.items() if name not in ("time", "date")}
    else:
        positions, clocks = _place_clocks(header, sample, positions, channels, notes)
        wanted |= {"time": time_unit} if "time" in positions else {}
    for name, found in header.matches.items():
        if len(found) > 1 and not (name == "time" and (not timed or found[1] > found[0] + 1)):
            both = " and ".join(f"{header.names[position]} (column {position + 1})" for position in found[:2])
            raise InputError(f"both {both} could be {name}; remove one, or name the other in table.columns.{name}")

    labelled = [row for row in above if row and UNIT_LABEL.fullmatch(row[0])]
    units = _units(header.names, [*labelled, *below[: first or 0]], positions, wanted, options, notes)
    notes.count("Skipped", sum(map(any, above)) - len(labelled), "row", "above the header")
    if "time" in wanted and "time" not in units:
        unit = companions.clock_unit(header.names[positions["time"]], sample, positions["time"])
        units |= {"time": unit} if unit else {"time": "s"} if header.names[positions["time"]] == "X_Value" else {}
    units |= {name: unit for name in wanted if (unit := options.unit(name)) is not None}
    for name, place in channels.items():
        if any(PERCENT.fullmatch(cell_at(row, place)) for row in sample):
            units[name] = "%"
    flags = companions.find_quality(header.names, sample, channels)
    step = _stated_step(above, time_unit) if time_unit and "time" not in positions else None
    first_row = header.row + 1 + (first or 0)
    has_data, counts_rows = first is not None, timed and "time" not in positions
    return Layout(header.grid, header.names, positions, units, first_row, has_data, clocks, flags, counts_rows, step)


def _place_clocks(
    header: Header, sample: list[list[str]], positions: dict[str, int], channels: Mapping[str, int], notes: Notes
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the positions with the time and the date among them, and each channel's clock if they differ."""
    names, positions = header.names, dict(positions)
    taken = {place for name, place in positions.items() if name not in ("time", "date")}
    clocks = companions.find_clocks(names, sample, taken)
    dates = companions.find_dates(names, sample, taken)
    if "time" not in positions:
        if clocks:
            positions["time"] = companions.main_clock(names, sample, clocks)
        elif dates and companions.all_differ(sample, dates[0]):
            positions["time"] = dates[0]
        else:
            return positions, {}
        notes.say(f"Took {names[positions['time']] or 'a column without a name'} as the time.")
    if dates and dates[0] != positions["time"]:
        positions.setdefault("date", dates[0])
    own = companions.own_clocks(names, sample, clocks, positions["time"], channels) if len(clocks) > 1 else {}
    if len(set(own.values())) == 1:
        positions["time"] = own.popitem()[1]
    return positions, own if len(set(own.values())) > 1 else {}


def _units(
    names: list[str],
    rows: list[list[str]],
    positions: Mapping[str, int],
    wanted: Mapping[str, str],
    options: Options,
    notes: Notes,
) -> dict[str, str]:
    """Return the units that the header or one of `rows` gives to the channels."""
    units = {}
    for name in wanted:
        named = NAME_AND_UNIT.fullmatch(tidy(names[positions[name]]))
        if not named or named[2].strip().lower() in NO_UNIT:
            continue
        # Brackets that are part of a tag, as in TI(101), hold no unit.
        if fold(named[0]) != fold(options.tag(name) or name) or measures(named[2], wanted[name]):
            units[name] = named[2].strip()
    for row in filter(any, rows):
        cells = {name: re.sub(r"^[(\[](.*)[)\]]$", r"\1", cell_at(row, positions[name])) for name in wanted}
        cells = {name: cell for name, cell in cells.items() if cell and not UNIT_LABEL.fullmatch(cell)}
        if any(measures(cell, wanted[name]) or (not wanted[name] and is_unit(cell)) for name, cell in cells.items()):
            units |= {name: cell for name, cell in cells.items() if cell.lower() not in NO_UNIT}
        else:
            notes.count("Skipped", 1, "row", "of words above the data")
    return units


def _stated_step(rows: list[list[str]], time_unit: str) -> float | None:
    """Return the step that a logger writes above the header, as in "Sample rate: 10 Hz". LabVIEW's is in seconds."""
    for stated in filter(None, (STEP.match(tidy(" ".join(row))) for row in rows)):
        unit = stated["before"] or stated["after"] or ("s" if stated[1] == "Delta_X" else "")
        if number := float(stated["number"].replace(",", ".")):
            if measures(unit, "s"):
                return number * scale_and_offset("time", unit, time_unit)[0]
            if measures(unit, "Hz"):
                return scale_and_offset("time", "s", time_unit)[0] / (number * scale_and_offset("time", unit, "Hz")[0])
    return None
