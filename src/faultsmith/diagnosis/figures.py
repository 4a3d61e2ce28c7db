"""Figures of a diagnoser's training runs and verdicts."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from faultsmith.plants.hazard import CLASSES, severity
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.reporting.figures import grid
from faultsmith.reporting.run_figures import CLASS_COLOURS, class_legend, row_times, time_label


def class_map(process: Process, runs: Runs) -> Figure:
    """Scatter runs by their conditions and first indicator, coloured by class."""
    name, indicator = next(iter(process.indicators(runs.values).items()))
    columns = [*zip(process.conditions, runs.conditions.T, strict=True)]
    pairs = [(column, (name, indicator)) for column in columns] + list(pairwise(columns[:2]))
    pairs = pairs or [(("run", torch.arange(len(runs))), (name, indicator))]
    figure, axes = grid(1, len(pairs), 3.8, 3.2)
    colours = CLASS_COLOURS[severity(process, runs.values).numpy()]
    for axis, ((x_name, x), (y_name, y)) in zip(axes.flat, pairs, strict=True):
        axis.scatter(x, y, c=colours, s=4, linewidths=0)
        axis.set(xlabel=x_name, ylabel=y_name)
    class_legend(figure, axes[0, 0])
    return figure


def confusions(matrices: Mapping[str, np.ndarray]) -> Figure:
    """Draw confusion matrices (true, judged), three to a row."""
    columns = min(len(matrices), 3)
    figure, axes = grid(-(-len(matrices) // columns), columns, 3.6, 3.0)
    for axis in axes.flat[len(matrices) :]:
        axis.remove()
    for axis, (title, matrix) in zip(axes.flat, matrices.items(), strict=False):
        shares = matrix / matrix.sum(1, keepdims=True).clip(min=1)
        axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (true, judged), count in np.ndenumerate(matrix):
            colour = "white" if shares[true, judged] > 0.5 else "black"
            axis.text(judged, true, str(count), ha="center", va="center", color=colour)
        axis.set_xticks(range(len(CLASSES)), CLASSES, fontsize=8)
        axis.set_yticks(range(len(CLASSES)), CLASSES, fontsize=8)
        axis.set(xlabel="judged", ylabel="true")
        axis.set_title(title, fontsize=9)
    return figure


def class_bars(panels: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """Draw a value for each class, given by panel and then by model."""
    figure, axes = grid(1, len(panels), 4, 3.2, sharey="all")
    for axis, (title, models) in zip(axes.flat, panels.items(), strict=True):
        for index, (model, values) in enumerate(models.items()):
            places = np.arange(len(CLASSES)) + 0.8 * ((index + 0.5) / len(models) - 0.5)
            axis.bar(places, values, 0.8 / len(models), label=model)
        axis.set_xticks(range(len(CLASSES)), CLASSES)
        axis.set_title(title, fontsize=10)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def warning_curves(
    process: Process, shares: Mapping[str, Tensor], reliability: Mapping[str, tuple[Tensor, Tensor]]
) -> Figure:
    """Draw the share of disasters flagged by each row, and observed against stated probability of disaster."""
    figure, ((left, right),) = grid(1, 2, 5, 3.2)
    for name, share in shares.items():
        left.plot(row_times(process), share, label=name)
    left.set(xlabel=time_label(process), ylabel="disasters flagged", ylim=(0, 1.02))
    for name, (stated, observed) in reliability.items():
        right.plot(stated, observed, "o-", ms=3, label=name)
    right.plot([0, 1], [0, 1], color="0.6", lw=0.8, ls="--")
    right.set(xlabel="stated probability of disaster, at any row", ylabel="share that were disasters")
    left.legend(frameon=False, fontsize=8)
    return figure
