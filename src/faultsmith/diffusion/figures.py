"""Figures of generated runs against their replays."""

from collections.abc import Mapping, Sequence

import torch
from matplotlib.figure import Figure
from torch import Tensor

from faultsmith.diffusion.scores import Replayed
from faultsmith.plants.process import Process
from faultsmith.reporting.figures import grid
from faultsmith.reporting.run_figures import channel_label, row_times, time_label


def profiles(process: Process, replayed: Replayed) -> Figure:
    """Draw the runs of median and of 95th-percentile error beside their replays."""
    errors = replayed.rmse[:, process.names.index(process.spec["headline"])].nan_to_num(torch.inf)
    figure, axes = grid(2, len(process.states), 2.6, 2.0, sharex="all")
    for row, (title, share) in zip(axes, {"median run": 0.5, "95th percentile": 0.95}.items(), strict=True):
        run = errors.argsort()[int(share * len(errors))]
        for index, axis in enumerate(row):
            axis.plot(row_times(process), replayed.solved[run, :, index], color="0.7", lw=3, label="replay")
            axis.plot(row_times(process), replayed.runs.values[run, :, index], color="#b2182b", lw=1, label="generated")
            axis.set_title(channel_label(process.states[index]), fontsize=10)
        row[0].set_ylabel(title)
    figure.supxlabel(time_label(process), fontsize=10)
    axes[0, 0].legend(frameon=False)
    return figure


def error_boxes(process: Process, errors: Mapping[str, Mapping[str, Tensor]], names: Sequence[str]) -> Figure:
    """Draw distributions of replay RMSE (run, channel), given by probe and then by model."""
    figure, axes = grid(len(names), len(errors), 5.2, 2.0, sharey="row", sharex="all")
    for column, (probe, models) in zip(axes.T, errors.items(), strict=True):
        column[0].set_title(probe, fontsize=10)
        for axis, name in zip(column, names, strict=True):
            index = process.names.index(name)
            samples = [rmse[:, index][rmse[:, index] > 0].numpy() for rmse in models.values()]
            axis.boxplot(samples, whis=(1, 99), showfliers=False)
            axis.set_xticks(range(1, len(models) + 1), [model.replace(", ", "\n") for model in models], fontsize=9)
            axis.set(yscale="log", ylabel=channel_label(process.channels[index]))
    return figure
