"""A user's table as windows of a process's channels."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.channels import UNLIMITED
from faultsmith.plants.process import Process
from faultsmith.records.cases import table_settings
from faultsmith.records.tables import Column, Record, Source, Windows, cut_windows, read_record
from faultsmith.settings.rules import Names

log = logging.getLogger(__name__)


def read_windows(
    process: Process, path: Source, names: Sequence[str], table: Names, shortest: int, sparse: bool = False
) -> tuple[Windows, Tensor, list[str]]:
    """Read the channels and conditions `names` of a user's table, and say what was changed.

    Return its windows, those as runs (window, time, channel) with NaN in the other channels, and the names found.
    With `sparse`, a slow tag such as a lab sample is NaN between its readings.
    """
    columns = [
        Column(each.name, each.unit, each.limits, each.slack, held=each in process.inputs, range=each.range)
        for name in names
        for each in process.channels
        if each.name == name
    ]
    columns += [
        Column(name, "", span, required=False, held=True) for name, span in process.conditions.items() if name in names
    ]
    record = _read(process, path, columns, table, sparse)
    windows = cut_windows(record, process.rows, shortest)
    for note in windows.notes:
        log.warning("%s: %s", path, note)
    values = torch.full((len(windows.labels), process.rows, len(process.names)), torch.nan, dtype=torch.float64)
    places = [process.names.index(name) for name in record.names if name in process.names]
    values[..., places] = torch.from_numpy(windows.values[..., : len(places)])
    return windows, values, record.names


def _read(process: Process, path: Source, columns: list[Column], table: Names, sparse: bool) -> Record:
    """Read a file as the plant's files were read in training, with any settings in `table` on top."""
    trained = process.spec.get("table", {})
    options = table_settings(trained, table)
    known = [*process.names, *process.conditions, "time", "date", "run"]
    if unknown := [name for name in options["columns"] if name not in known]:
        raise InputError(f"table.columns.{unknown[0]} is not one of {', '.join(known)}")
    arguments = process.dt, process.spec["time_unit"]
    if options["columns"] or options.get("header"):
        # A table that faultsmith wrote is in the process's names and units, whatever the plant's are.
        # Only what is said of it now applies.
        marks = ["hazard", *process.hazard(process.bounds("range")[:, None].expand(-1, process.rows, -1))]
        known_before = trained.get("columns", {})
        said = {name: entry for name, entry in options["columns"].items() if entry != known_before.get(name)}
        ours = {key: options.get(key) for key in ("max_megabytes", "max_gap", "missing")} | {"columns": said}
        with suppress(InputError):
            record = read_record(
                path, [*columns, *(Column(name, "", UNLIMITED) for name in marks)], *arguments, ours, sparse=sparse
            )
            return replace(record, names=record.names[: -len(marks)], values=record.values[:, : -len(marks)])
    return read_record(path, columns, *arguments, options, sparse=sparse)
