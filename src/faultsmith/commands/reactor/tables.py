"""Tensors of runs as the tables that commands write."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from faultsmith.config import Config
from faultsmith.errors import InputError
from faultsmith.plants.hazard import CLASSES, hazard_score, severity
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import add_state_noise, stream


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
            from faultsmith.reporting import figures, run_figures

            figures.save(run_figures.trajectories(process, {"": runs}), Path(plot))
        first += len(runs)
        yield pd.DataFrame(columns | {"severity": class_names(columns["severity"])})


def class_names(indices: np.ndarray | Tensor) -> pd.Categorical:
    """Turn class indices into their names."""
    return pd.Categorical.from_codes(np.asarray(indices), CLASSES, ordered=True)
