"""Between tensors of runs and the tables that commands read and write."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.hazard import CLASSES, classify
from faultsmith.plants.process import Process
from faultsmith.records.by_class import hazard_parts, scores_of
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import add_state_noise, stream
from faultsmith.records.tables import Windows
from faultsmith.settings.commands import Drawing


def run_frames(process: Process, batches: Iterable[Runs], settings: Drawing) -> Iterator[pd.DataFrame]:
    """Yield a row for each time step of each run, and plot the first runs if `settings` ask for it."""
    plot = settings.plot
    if plot and not str(plot).lower().endswith(".png"):
        raise InputError(f"plot={plot} must end in .png")
    if settings.noise and not any(state.noise for state in process.states):
        raise InputError("noise=true needs a noise level for some state of the process")
    first, rng = 0, stream(settings.seed, "sensors")
    for runs in filter(len, batches):
        # Runs are labelled before any sensor noise is added.
        parts = hazard_parts(process, runs)
        if taken := parts.keys() & {*process.names, *process.conditions}:
            raise InputError(f"a contribution to the hazard is called {min(taken)}, as a channel or condition is")
        by_run = {
            **dict(zip(process.conditions, runs.conditions.T, strict=True)),
            "hazard": (scores := scores_of(process, runs)),
            **parts,
            "severity": classify(process, scores),
            **runs.notes,
        }
        if settings.noise:
            runs = replace(runs, values=add_state_noise(process, runs.values, rng))
        longest = runs.values.shape[1]
        lengths = by_run.pop("rows", torch.full((len(runs),), longest))
        run, row = (torch.arange(longest) < lengths[:, None]).numpy().nonzero()
        columns = {
            "run": first + run,
            "time": (process.dt * row).round(9),
            **dict(zip(process.names, runs.values.numpy()[run, row].T, strict=True)),
            **{name: figure.numpy()[run] for name, figure in by_run.items()},
        }
        if plot and not first:
            from faultsmith.reporting import figures, run_figures

            figures.save(run_figures.trajectories(process, {"": runs}), Path(plot))
        first += len(runs)
        yield pd.DataFrame(columns | {"severity": class_names(columns["severity"])})


def continues(process: Process, windows: Windows) -> np.ndarray:
    """Mark the windows (window,) that carry on from the one before, with no gap."""
    labels, whole = np.array(windows.labels, dtype=object), windows.lengths[:-1] == process.rows
    adjacent = np.abs(np.diff(windows.times) / process.dt - process.rows) < 0.5
    return np.concatenate([[False], (labels[1:] == labels[:-1]) & whole & adjacent])


def class_names(indices: np.ndarray | Tensor) -> pd.Categorical:
    """Turn class indices into their names."""
    return pd.Categorical.from_codes(np.asarray(indices), CLASSES, ordered=True)
