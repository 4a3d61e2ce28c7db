"""Tables in which each tag has its own times: a row for each tag and time, or a clock beside each tag.

Both are read as cells with a row for each reading, whose OWNER is the position of its tag.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.companions import holds_opc_codes
from faultsmith.records.tables.grid import TEXT, TOP_ROWS, Grid
from faultsmith.records.tables.header import is_mostly_readings
from faultsmith.records.tables.names import match
from faultsmith.records.tables.numbers import flagged
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.record import Column

OWNER, VALUE = "a reading's tag", "a reading's value"
ROLES = {
    "tag": "tag, tag name, tag id, tag path, point, point name, sensor, sensor id, variable, signal, channel, "
    "parameter, item, field, name",
    "value": "value, val, reading, float value, measurement",
    "unit": "unit, units, uom, eng units",
    "quality": "quality, status, quality code",
}
MOST_TAGS = 100_000


def long_grid(grids: list[Grid], columns: Sequence[Column], options: Options) -> Grid | None:
    """See a table of time, tag and value as a grid with a column for each tag, if it is one."""
    wanted = {each.name: [options.tag(each.name) or each.name] for each in columns if not each.text}
    for grid in grids:
        headers = [(-1, list(options.header))] if options.header else enumerate(grid.top[: 1 if grid.named else None])
        for row, names in headers:
            if not 3 <= len(names) <= 30 or is_mostly_readings(names):
                continue
            found = match(names, {role: spellings.split(", ") for role, spellings in ROLES.items()})
            if {"tag", "value"} <= found.keys() and not match(names, wanted):
                return _by_tag(grid, row, names, {role: places[0] for role, places in found.items()})
    return None


def _by_tag(grid: Grid, row: int, names: list[str], roles: Mapping[str, int]) -> Grid:
    cells = grid.body(row + 1, len(names), list(range(len(names))), [])
    owners, tags = pd.factorize(cells[roles["tag"]].astype(TEXT).str.strip().replace("", None))
    if len(tags) > MOST_TAGS:
        raise InputError(f"the column {names[roles['tag']]} holds {len(tags):,} tags, past the limit of {MOST_TAGS:,}")
    labels, values = list(tags), cells[roles["value"]]
    if "unit" in roles:
        units = pd.DataFrame({"owner": owners, "unit": cells[roles["unit"]].astype(TEXT).str.strip().replace("", None)})
        for owner, unit in units[owners >= 0].dropna().drop_duplicates().itertuples(index=False):
            if labels[owner] != tags[owner]:
                raise InputError(f"the unit of {labels[owner]} changes to {unit}; export it in one unit")
            labels[owner] = f"{tags[owner]} ({unit})"
    if "quality" in roles:
        values = flagged(values, cells[roles["quality"]], holds_opc_codes(grid.top[row + 1 :], roles["quality"]))
    others = [place for place in range(len(names)) if place not in roles.values()]

    def body(skip: int, width: int, positions: list[int], numeric: list[int]) -> pd.DataFrame:
        shared = {position: cells[others[position]] for position in positions if position < len(others)}
        stacked = pd.DataFrame(shared | {OWNER: owners + len(others), VALUE: values}, cells.index, copy=False)
        return stacked[(owners >= 0) & np.isin(owners + len(others), positions)]

    # The first tag's rows show what the clock is like.
    sample = cells[owners == 0].head(TOP_ROWS)[[*others, roles["value"]]].astype(TEXT).fillna("").to_numpy().tolist()
    return Grid([[*(names[place] for place in others), *labels], *sample], body, grid.sheet, named=True, stacked=True)


def stack(cells: pd.DataFrame, positions: Mapping[str, int], clocks: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Turn cells by channel, each with its own clock, into a row for each reading."""
    shared = cells.drop(columns=list(clocks))
    parts = [
        shared.assign(time=clock, **{OWNER: positions[name], VALUE: cells[name]})[_filled(clock) | _filled(cells[name])]
        for name, clock in clocks.items()
    ]
    if len({part[VALUE].dtype for part in parts}) > 1:
        parts = [part.astype({VALUE: TEXT}) for part in parts]
    return pd.concat(parts)


def _filled(cells: pd.Series) -> pd.Series:
    return cells.fillna("").str.strip() != "" if cells.dtype.kind == "O" else cells.notna()
