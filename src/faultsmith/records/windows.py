"""A user's table as windows of a process's channels."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor

from faultsmith.plants.process import Process
from faultsmith.records.tables import Column, Source, Windows, cut_windows, plant_options, read_record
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
    contributions = process.hazard(process.bounds("range")[:, None].expand(-1, process.rows, -1))
    options = plant_options(process.spec.get("table", {}), table, marks=["hazard", *contributions])
    options.check_names([*process.names, *process.conditions, "time", "date", "run"])
    record = read_record(path, columns, process.dt, process.spec["time_unit"], options, sparse=sparse)
    windows = cut_windows(record, process.rows, shortest)
    for note in windows.notes:
        log.warning("%s: %s", path, note)
    values = torch.full((len(windows.labels), process.rows, len(process.names)), torch.nan, dtype=torch.float64)
    places = [process.names.index(name) for name in record.names if name in process.names]
    values[..., places] = torch.from_numpy(windows.values[..., : len(places)])
    return windows, values, record.names
