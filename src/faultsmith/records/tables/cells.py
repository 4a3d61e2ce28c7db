"""A table's rows of data as cells by channel, and the names among them: run ids, labels and totals."""

import re
import unicodedata

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.companions import holds_opc_codes
from faultsmith.records.tables.grid import TEXT, cell_at
from faultsmith.records.tables.layout import Layout
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.numbers import PLAIN, flagged
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.stacked import OWNER, VALUE, stack

PLAIN_OR_EMPTY = re.compile(f"({PLAIN})?")
SUMMARY = re.compile(
    r"\s*((grand )?totals?|sum|mean|average|avg|median|(min|max)(imum)?|s\.?d|std|st(d|andard)?\.? ?dev\w*)[\s.:]*",
    re.IGNORECASE,
)
FIRST = "first cell"


def read_cells(layout: Layout, channels: list[str], options: Options, notes: Notes) -> pd.DataFrame:
    """Return the wanted cells by channel, or stacked, without empty rows and repeats of the header."""
    # Where no missing time gives a row of totals away, its first cell may.
    positions = layout.positions | (
        {} if "time" in layout.positions or layout.positions.get("run") == 0 else {FIRST: 0}
    )
    read = sorted({*positions.values(), *layout.clocks.values(), *layout.flags.values()})
    plain = [
        positions[name]
        for name in [*channels, "time"]
        if name in positions
        and options.decimal != ","
        and not (name == "time" and (options.date_format or layout.clocks))
        and all(PLAIN_OR_EMPTY.fullmatch(cell_at(row, positions[name])) for row in layout.sample[:-1])
    ]
    body = layout.grid.body(layout.first_row, len(layout.names), read, plain)
    if layout.grid.stacked:
        if "time" not in positions:
            raise InputError("a table with a row for each tag and value needs a time; name it in table.columns.time")
        shared = {name: body[position] for name, position in positions.items() if position in body}
        return pd.DataFrame(shared | {OWNER: body[OWNER], VALUE: body[VALUE]}, copy=False)

    empty, repeated = np.ones(len(body), bool), np.ones(len(body), bool)
    for position in sorted({*layout.positions.values(), *layout.clocks.values()}, reverse=True):
        if not (empty.any() or repeated.any()):
            break
        if body[position].dtype.kind == "O":
            text = body[position].fillna("").str.strip()
            empty &= (text == "").to_numpy(bool)
            repeated &= (text == layout.names[position]).to_numpy(bool)
        else:
            empty &= body[position].isna().to_numpy()
            repeated[:] = False
    if layout.counts_rows and empty.any():  # a row in which just these sensors are silent still takes up a step
        empty &= False if layout.grid.named else (body[0].astype(TEXT).fillna("").str.strip() == "").to_numpy(bool)
    if (empty | repeated).all():
        raise InputError("there is a header, but no row of data")
    notes.count("Skipped", empty[: len(empty) - empty[::-1].argmin()].sum(), "empty row", "among the data")
    notes.count("Skipped", repeated.sum(), "repeat", "of the header")
    body = body[~(empty | repeated)] if (empty | repeated).any() else body

    by_name = {name: body[position] for name, position in positions.items()}
    for name, position in layout.flags.items():
        by_name[name] = flagged(by_name[name], body[position], holds_opc_codes(layout.sample, position))
    cells = pd.DataFrame(by_name, copy=False)
    if layout.clocks:
        notes.say("Read each tag by its own time column.")
        return stack(cells, positions, {name: body[position] for name, position in layout.clocks.items()})
    return cells


def label(cell: object) -> str:
    """Return a run's id or another name as text; 7.0 is 7, and an empty cell is ""."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if pd.isna(cell) else unicodedata.normalize("NFC", str(cell)).strip()


def read_labels(cells: pd.Series) -> np.ndarray:
    """Return a column of names (row,)."""
    codes, distinct = pd.factorize(cells)
    return np.array([*map(label, distinct.tolist()), ""], object)[codes]


def read_runs(cells: pd.Series, notes: Notes) -> tuple[np.ndarray, list[str]]:
    """Return (row,) indices, -1 for no run, and the ids in order of first appearance."""
    runs, unique = pd.factorize(cells)
    if cells.dtype.kind == "O":
        tidied, unique = pd.factorize(pd.Series(unique).str.strip().replace("", None))
        runs = np.append(tidied, -1)[runs]
    ids = list(map(label, unique.tolist()))
    if (runs >= 0).sum() == len(ids) < len(runs) and ids:
        notes.say("Each run id is written once, so it is carried down to the rows below it.")
        runs = np.maximum.accumulate(runs)
    return runs, ids


def find_totals(cells: pd.DataFrame, runs: np.ndarray, ids: list[str] | None) -> np.ndarray:
    """Mark the rows (row,) of totals or statistics, by their run id or their first cell."""
    return _totals(runs, ids) | _totals(*_first_words(cells))


def _first_words(cells: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    if FIRST not in cells or cells[FIRST].dtype.kind != "O":
        return np.zeros(len(cells), int), []
    codes, words = pd.factorize(cells[FIRST])
    return codes, words.tolist()


def _totals(runs: np.ndarray, ids: list[str] | None) -> np.ndarray:
    """Mark the rows (row,) that alone have a label such as Total or Mean."""
    named = [index for index, name in enumerate(ids or []) if SUMMARY.fullmatch(name)]
    return np.isin(runs, [index for index in named if (runs == index).sum() == 1])
