"""Between tensors of runs and the tables that users read and write."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from faultsmith.config import Config
from faultsmith.data.runs import Runs
from faultsmith.data.simulation import add_state_noise, stream
from faultsmith.data.tables import Column, Record, Windows, cut_windows, read_record
from faultsmith.diagnosis.hazard import CLASSES, hazard_score, severity
from faultsmith.errors import InputError
from faultsmith.jobs.cases import table_settings
from faultsmith.physics.channels import UNLIMITED, Channel
from faultsmith.physics.process import Process

log = logging.getLogger(__name__)
NOISE_ALLOWANCE = 10  # standard deviations by which a reading may pass a physical limit


def read_windows(
    process: Process, path: str, names: Sequence[str], table: Config, shortest: int
) -> tuple[Windows, Tensor, list[str]]:
    """Read the channels and conditions `names` of a user's table, and say what was changed.

    Return its windows, those as runs (window, time, channel) with NaN in the other channels, and the names found.
    """
    columns = [
        Column(each.name, each.unit, each.limits, _slack(each), held=each in process.inputs)
        for name in names
        for each in process.channels
        if each.name == name
    ]
    columns += [
        Column(name, "", span, required=False, held=True) for name, span in process.conditions.items() if name in names
    ]
    record = _read(process, Path(str(path)).expanduser(), columns, table)
    windows = cut_windows(record, process.rows, shortest)
    for note in windows.notes:
        log.warning("%s: %s", path, note)
    values = torch.full((len(windows.labels), process.rows, len(process.names)), torch.nan, dtype=torch.float64)
    places = [process.names.index(name) for name in record.names if name in process.names]
    values[..., places] = torch.from_numpy(windows.values[..., : len(places)])
    return windows, values, record.names


def _slack(channel: Channel) -> float:
    return max(NOISE_ALLOWANCE * channel.noise, (channel.range[1] - channel.range[0]) / 20)


def _read(process: Process, path: Path, columns: list[Column], table: Config) -> Record:
    """Read a file as the plant's files were read in training, with any settings in `table` on top."""
    options = table_settings(process.spec.get("table", {}), table)
    known = [*process.names, *process.conditions, "time", "date", "run"]
    if unknown := [name for name in options["columns"] if name not in known]:
        raise InputError(f"table.columns.{unknown[0]} is not one of {', '.join(known)}")
    arguments = process.dt, process.spec["time_unit"]
    if options["columns"] or options.get("header"):
        # A table that faultsmith wrote is in the process's names and units, whatever the plant's are.
        marks = ["hazard", *process.hazard(process.bounds("range")[:, None].expand(-1, process.rows, -1))]
        ours = {"max_megabytes": options.get("max_megabytes")}
        with suppress(InputError):
            record = read_record(path, [*columns, *(Column(name, "", UNLIMITED) for name in marks)], *arguments, ours)
            return replace(record, names=record.names[: -len(marks)], values=record.values[:, : -len(marks)])
    return read_record(path, columns, *arguments, options)


def run_frames(process: Process, batches: Iterable[Runs], settings: Config) -> Iterator[pd.DataFrame]:
    """Yield a row for each time step of each run, and plot the first runs if `settings` ask for it."""
    plot = settings["plot"]
    if plot and not str(plot).lower().endswith(".png"):
        raise InputError(f"plot={plot} must end in .png")
    if settings["noise"] and not any(state.noise for state in process.states):
        raise InputError("noise=true needs a noise level for some state of the process")
    first, rng = 0, stream(settings["seed"], "sensors")
    for runs in filter(len, batches):
        # Runs are labelled before any sensor noise is added.
        clean = runs.values
        if settings["noise"]:
            runs = replace(runs, values=add_state_noise(process, clean, rng))
        by_run = {
            **dict(zip(process.conditions, runs.conditions.T, strict=True)),
            "hazard": hazard_score(process, clean),
            **process.hazard(clean),
            "severity": severity(process, clean),
            **runs.notes,
        }
        columns = {
            "run": np.arange(first, first + len(runs)).repeat(process.rows),
            "time": np.tile((process.dt * np.arange(process.rows)).round(9), len(runs)),
            **dict(zip(process.names, runs.values.flatten(0, 1).T.numpy(), strict=True)),
            **{name: figure.numpy().repeat(process.rows) for name, figure in by_run.items()},
        }
        if plot and not first:
            from faultsmith.evaluation import figures

            figures.save(figures.trajectories(process, {"": runs}), Path(plot))
        first += len(runs)
        yield pd.DataFrame(columns | {"severity": class_names(columns["severity"])})


def class_names(indices: np.ndarray | Tensor) -> pd.Categorical:
    """Turn class indices into their names."""
    return pd.Categorical.from_codes(np.asarray(indices), CLASSES, ordered=True)
