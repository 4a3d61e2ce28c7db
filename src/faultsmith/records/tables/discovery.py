"""The sensors of a plant that has no description, from its table's header."""

import re
from collections import Counter
from dataclasses import replace

import pandas as pd

from faultsmith.errors import InputError
from faultsmith.plants.channels import UNLIMITED
from faultsmith.records.tables import companions
from faultsmith.records.tables.grid import Grid, cell_at
from faultsmith.records.tables.header import OTHER_NAMES, Header, is_mostly_readings
from faultsmith.records.tables.layout import UNIT_LABEL, find_layout
from faultsmith.records.tables.names import bare, fold, match, tidy
from faultsmith.records.tables.notes import Notes, listed
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.record import Column
from faultsmith.records.tables.stacked import long_grid
from faultsmith.records.tables.stamps import holds_stamps

NOT_A_SENSOR = re.compile(r"|Unnamed: \d+|index|level_\d|fault", re.IGNORECASE)


def find_columns(grids: list[Grid], options: Options) -> tuple[list[Column], str]:
    """Return every column that may be a sensor, as optional, and the unit in which to count the time."""
    if long := long_grid(grids, [], options):
        grids, options = [long], replace(options, header=())
    header = _widest_header(grids, options)
    names = list(map(tidy, header.names))
    sample = [row for row in header.grid.top[header.row + 1 :] if header.grid.named or is_mostly_readings(row)]
    reserved = match(names, {name: [options.tag(name) or name, *aliases] for name, aliases in OTHER_NAMES.items()})
    others = {place for found in reserved.values() for place in found}
    clocks = companions.find_clocks(names, sample, others)
    # Beside a column called time, a rising t or "batch time" is a sensor.
    sure = {
        each for each in clocks if companions.SURE_CLOCK.fullmatch(names[each]) or companions.is_stamped(sample, each)
    }
    others |= sure if "time" in reserved else set(clocks)
    others |= {
        place
        for place, name in enumerate(names)
        if NOT_A_SENSOR.fullmatch(name)
        or (companions.QUALITY.fullmatch(name) and companions.holds_flags(sample, place))
    }
    uses = Counter(map(bare, names))
    tags = [bare(name) if uses[bare(name)] == 1 else name for place, name in enumerate(names) if place not in others]
    renamed = {fold(tag): name for name in options.columns if (tag := options.tag(name)) is not None}
    columns = [Column(renamed.get(fold(tag), tag), "", UNLIMITED, required=False) for tag in dict.fromkeys(tags)]
    if not columns:
        raise InputError(f"there is no column of readings; found {listed(filter(None, names))}")

    layout = find_layout(grids, columns, "", options, Notes())
    columns = [replace(column, unit=layout.units.get(column.name, "")) for column in columns]
    if "time" not in layout.positions:
        return columns, "s" if find_layout(grids, columns, "s", options, Notes()).step else ""
    clock = pd.Series([cell_at(row, layout.positions["time"]) for row in layout.sample], dtype=object)
    return columns, "min" if holds_stamps(clock, options) else layout.units.get("time", "").lower()


def _widest_header(grids: list[Grid], options: Options) -> Header:
    """Take the first row of names that lines up with the most readings."""
    if options.header:
        return max((Header(grid, list(options.header), -1, {}) for grid in grids), key=Header.fit)
    headers = [
        Header(grid, row, index, {})
        for grid in grids
        for index, row in enumerate(grid.top[: 1 if grid.named else -1])
        if grid.named or (any(row) and not is_mostly_readings(row) and not UNIT_LABEL.fullmatch(row[0]))
    ]
    if not headers:
        raise InputError("there is no header row; name the columns in order with table.header=[...]")
    return max(headers, key=lambda header: (header.fit(), header.rank()[1] > 0, sum(map(bool, header.names))))
