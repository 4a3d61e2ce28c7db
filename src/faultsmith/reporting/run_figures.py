"""Figures of runs, coloured by their hazard class."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from faultsmith.plants.hazard import CLASSES, hazard_score, severity, thresholds
from faultsmith.plants.process import Channel, Process
from faultsmith.records.by_class import classes_of
from faultsmith.records.runs import Runs
from faultsmith.reporting.figures import grid

CLASS_COLOURS = np.array(["#0072b2", "#56b4e9", "#e69f00", "#b2182b"])


SHOWN_RUNS = 24


def channel_label(channel: Channel) -> str:
    """Return a channel's axis label."""
    return f"{channel.name} ({channel.unit})" if channel.unit else channel.name


def row_times(process: Process) -> Tensor:
    return process.dt * torch.arange(process.rows)


def time_label(process: Process) -> str:
    """Return the label of a time axis."""
    return f"time ({process.spec['time_unit']})"


def class_legend(figure: Figure, axis: Axes) -> None:
    handles = [axis.plot([], [], "o", color=colour)[0] for colour in CLASS_COLOURS]
    figure.legend(handles, CLASSES, loc="outside lower center", ncols=len(CLASSES), frameon=False)


def trajectories(process: Process, sets: Mapping[str, Runs], names: Sequence[str] | None = None) -> Figure:
    """Draw the first runs of each set in a column of its own, coloured by class."""
    channels = [channel for channel in process.channels if names is None or channel.name in names]
    figure, axes = grid(len(channels), len(sets), max(3.2, 7 / len(sets)), 1.9, sharex="all", sharey="row")
    for column, (title, runs) in zip(axes.T, sets.items(), strict=True):
        shown, times = runs[:SHOWN_RUNS], process.dt * torch.arange(runs.values.shape[1])
        for axis, channel in zip(column, channels, strict=True):
            axis.set_prop_cycle(color=CLASS_COLOURS[classes_of(process, shown).numpy()])
            style = "steps-post" if channel in process.inputs else "default"
            axis.plot(times, shown.values[..., process.names.index(channel.name)].T, lw=0.7, drawstyle=style)
        column[0].set_title(title, fontsize=10)
        column[-1].set_xlabel(time_label(process))
    for axis, channel in zip(axes[:, 0], channels, strict=True):
        axis.set_ylabel(channel_label(channel))
    class_legend(figure, axes[0, 0])
    return figure


def hazard_anatomy(process: Process, runs: Runs) -> Figure:
    """Draw the runs' sorted scores against the thresholds, and what each score is made of."""
    scores, order = hazard_score(process, runs.values).sort()
    figure, ((left, right),) = grid(1, 2, 5, 3, sharey="all")
    left.scatter(range(len(scores)), scores, c=CLASS_COLOURS[severity(process, runs.values)[order].numpy()], s=6)
    parts = process.hazard(runs.values)
    right.stackplot(range(len(scores)), [part[order] for part in parts.values()], labels=list(parts))
    right.legend(loc="upper left", frameon=False)
    left.set_ylabel("hazard score")
    for axis in (left, right):
        axis.set_xlabel("runs, sorted by score")
        for level in thresholds(process):
            axis.axhline(level, color="0.4", lw=0.7, ls="--")
    class_legend(figure, left)
    return figure
