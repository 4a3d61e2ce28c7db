"""Between tensors of runs and the tables that users read and write."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from faultsmith.config import Config
from faultsmith.data.runs import Runs
from faultsmith.data.tables import Column, Windows, cut_windows, read_record
from faultsmith.data.writing import write_table
from faultsmith.diagnosis.hazard import CLASSES, hazard_score, severity
from faultsmith.errors import InputError
from faultsmith.jobs.folders import save_settings
from faultsmith.physics.process import Process

log = logging.getLogger(__name__)
NOISE_ALLOWANCE = 10  # standard deviations by which a reading may pass a physical limit


def read_windows(process: Process, path: str, names: Sequence[str], table: Config, shortest: int) -> Windows:
    """Read the channels `names` of a user's table as windows of the process's length, and say what was changed."""
    channels = {channel.name: channel for channel in process.channels}
    columns = []
    for channel in (channels[name] for name in names):
        slack = NOISE_ALLOWANCE * channel.noise
        columns.append(Column(channel.name, channel.unit, channel.limits, slack, held=channel in process.inputs))
    record = read_record(str(path), columns, process.dt, process.spec["time_unit"], table)
    windows = cut_windows(record, process.rows, shortest)
    for note in windows.notes:
        log.warning("%s: %s", path, note)
    return windows


def run_frames(process: Process, batches: Iterable[Runs], settings: Config) -> Iterator[pd.DataFrame]:
    """Yield a row for each time step of each run, and plot the first runs if `settings` ask for it."""
    plot = settings["plot"]
    if plot and not str(plot).lower().endswith(".png"):
        raise InputError(f"plot={plot} must end in .png")
    first = 0
    for runs in filter(len, batches):
        # Generated runs are labelled before any sensor noise is added.
        clean = runs.notes.get("clean", runs.values)
        by_run = {
            **dict(zip(process.conditions, runs.conditions.T, strict=True)),
            "hazard": hazard_score(process, clean),
            **process.hazard(clean),
            "severity": severity(process, clean),
            **{name: note for name, note in runs.notes.items() if note.ndim == 1},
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


def class_names(indices: np.ndarray | torch.Tensor) -> pd.Categorical:
    """Turn class indices into their names."""
    return pd.Categorical.from_codes(np.asarray(indices), CLASSES, ordered=True)


def deliver(frames: Iterable[pd.DataFrame], settings: Config, folder: Path, default_name: str) -> None:
    """Write a command's table to `out`, or into its folder, unless that would replace a file that it reads."""
    path = Path(str(settings["out"])).expanduser() if settings["out"] else folder / default_name
    for key in ("file", "inputs", "opening", "checkpoint"):
        if settings.get(key) and Path(str(settings[key])).expanduser().resolve() == path.resolve():
            raise InputError(f"out={path} would overwrite {key}={settings[key]}")
    write_table(path, frames)
    if not (folder / "config.yaml").exists():
        save_settings(folder, settings)
    log.info("Wrote %s", path)
