"""The cases that a prediction is asked for: `conditions`, a table in `file`, or both."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables import Column, Rows, Source, read_rows, table_settings
from faultsmith.settings.commands import PredictCommand
from faultsmith.settings.rules import Names

log = logging.getLogger(__name__)


def read_table(path: Source, columns: Sequence[Column], table: Names, summaries: bool = True) -> Rows:
    """Read a user's table, and say what was changed on the way."""
    rows = read_rows(path, columns, _dotted(table), summaries)
    for note in rows.notes:
        log.warning("%s: %s", path, note)
    return rows


def _dotted(table: Names) -> Names:
    """Undo Hydra's nesting of table.columns.SMR.T=TAG and table.columns.SMR.T.unit=degC."""
    if not isinstance(columns := table.get("columns", {}), Mapping):
        return table
    nested = {
        name: each for name, each in columns.items() if isinstance(each, Mapping) and not each.keys() & {"tag", "unit"}
    }
    return table | {"columns": {name: each for name, each in columns.items() if name not in nested} | flatten(nested)}


def flatten(conditions: Mapping[str, Any]) -> dict[str, Any]:
    """Turn {"SMR": {"T": 1}}, which is how Hydra reads conditions.SMR.T=1, into {"SMR.T": 1}."""
    flat: dict[str, Any] = {}
    for name, value in conditions.items():
        flat |= {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, Mapping) else {name: value}
    return flat


def read_cases(
    settings: PredictCommand, columns: Sequence[Column], trained: Names, constant: Collection[str] = ()
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the values (case,) that were given for each column, and the cases' ids. `conditions` win over the file.

    `constant` names what the model cannot vary, so that a column for it would be ignored.
    """
    fixed, by_name = flatten(settings.conditions), {column.name: column for column in columns}
    for name, value in fixed.items():
        if name not in by_name:
            raise InputError(f"unknown condition {name!r}; choose from {', '.join(by_name)}")
        low, high = by_name[name].limits
        if type(value) not in (int, float) or not math.isfinite(value) or not low <= value <= high:
            span = f"{low:g} to {high:g} {by_name[name].unit}".strip()
            raise InputError(f"conditions.{name} must be a number from {span}, not {value!r}")
    values: dict[str, np.ndarray] = {}
    labels = np.array([1])
    if path := settings.file:
        wanted = [replace(column, required=False) if column.name in fixed else column for column in columns]
        table = _dotted({"columns": {}} | settings.table)
        options = table_settings(_dotted(trained), table)
        # Training read more columns than these.
        known = {"run", *table["columns"], *by_name}
        options["columns"] = {name: entry for name, entry in options["columns"].items() if name in known}
        rows = read_table(path, wanted, options, summaries=False)
        if ignored := [name for name in rows.unread if name.casefold() in map(str.casefold, constant)]:
            raise InputError(
                f"{path}: the flowsheet fixes {ignored[0]}; remove that column, or train with a range for it"
            )
        for name, cells in rows.values.items():
            if name not in fixed and np.isnan(cells).any():
                raise InputError(f"{path}: {name} has no number in row {rows.numbers[np.isnan(cells)][0]}")
        values, labels = rows.values, np.arange(1, len(rows.numbers) + 1) if rows.runs is None else rows.runs
    values |= {name: np.full(len(labels), float(value)) for name, value in fixed.items()}
    if missing := [column.name for column in columns if column.required and column.name not in values]:
        raise InputError(f"give {' and '.join(f'conditions.{name}=...' for name in missing)}, or a table as file=...")
    return values, labels
