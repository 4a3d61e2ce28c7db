"""Figures. They are built without pyplot, so they need no screen and leave a notebook's backend alone."""

import io
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from faultsmith.data.runs import Runs
from faultsmith.diagnosis.hazard import CLASSES, hazard_score, severity, thresholds
from faultsmith.evaluation.generation import Replayed
from faultsmith.files import write_bytes
from faultsmith.physics.process import Channel, Process

CLASS_COLOURS = np.array(["#0072b2", "#56b4e9", "#e69f00", "#b2182b"])
SHOWN_RUNS = 24


def png(figure: Figure) -> bytes:
    """Render a figure."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()


def save(figure: Figure, path: Path) -> None:
    """Write a figure as PNG, atomically."""
    write_bytes(path, png(figure))


def grid(rows: int, columns: int, width: float = 3.2, height: float = 2.4, **shared: str) -> tuple[Figure, np.ndarray]:
    """Return a figure and its axes (rows, columns)."""
    figure = Figure(figsize=(max(columns * width, 4.5), rows * height + 0.3), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def channel_label(channel: Channel) -> str:
    """Return a channel's axis label."""
    return f"{channel.name} ({channel.unit})" if channel.unit else channel.name


def _times(process: Process) -> Tensor:
    return process.dt * torch.arange(process.rows)


def time_label(process: Process) -> str:
    """Return the label of a time axis."""
    return f"time ({process.spec['time_unit']})"


def _class_legend(figure: Figure, axis: Axes) -> None:
    handles = [axis.plot([], [], "o", color=colour)[0] for colour in CLASS_COLOURS]
    figure.legend(handles, CLASSES, loc="outside lower center", ncols=len(CLASSES), frameon=False)


def trajectories(process: Process, sets: Mapping[str, Runs], names: Sequence[str] | None = None) -> Figure:
    """Draw the first runs of each set in a column of its own, coloured by class."""
    channels = [channel for channel in process.channels if names is None or channel.name in names]
    figure, axes = grid(len(channels), len(sets), max(3.2, 7 / len(sets)), 1.9, sharex="all", sharey="row")
    for column, (title, runs) in zip(axes.T, sets.items(), strict=True):
        shown = runs.values[:SHOWN_RUNS]
        for axis, channel in zip(column, channels, strict=True):
            axis.set_prop_cycle(color=CLASS_COLOURS[severity(process, shown).numpy()])
            style = "steps-post" if channel in process.inputs else "default"
            axis.plot(_times(process), shown[..., process.names.index(channel.name)].T, lw=0.7, drawstyle=style)
        column[0].set_title(title, fontsize=10)
        column[-1].set_xlabel(time_label(process))
    for axis, channel in zip(axes[:, 0], channels, strict=True):
        axis.set_ylabel(channel_label(channel))
    _class_legend(figure, axes[0, 0])
    return figure


def profiles(process: Process, replayed: Replayed) -> Figure:
    """Draw the runs of median and of 95th-percentile error beside their replays."""
    errors = replayed.rmse[:, process.names.index(process.spec["headline"])].nan_to_num(torch.inf)
    figure, axes = grid(2, len(process.states), 2.6, 2.0, sharex="all")
    for row, (title, share) in zip(axes, {"median run": 0.5, "95th percentile": 0.95}.items(), strict=True):
        run = errors.argsort()[int(share * len(errors))]
        for index, axis in enumerate(row):
            axis.plot(_times(process), replayed.solved[run, :, index], color="0.7", lw=3, label="replay")
            axis.plot(_times(process), replayed.runs.values[run, :, index], color="#b2182b", lw=1, label="generated")
            axis.set_title(channel_label(process.states[index]), fontsize=10)
        row[0].set_ylabel(title)
    figure.supxlabel(time_label(process), fontsize=10)
    axes[0, 0].legend(frameon=False)
    return figure


def error_boxes(process: Process, errors: Mapping[str, Mapping[str, Tensor]], names: Sequence[str]) -> Figure:
    """Draw distributions of replay RMSE (run, channel), given by probe and then by model."""
    figure, axes = grid(len(names), len(errors), 4.5, 2.0, sharey="row", sharex="all")
    for column, (probe, models) in zip(axes.T, errors.items(), strict=True):
        column[0].set_title(probe, fontsize=10)
        for axis, name in zip(column, names, strict=True):
            index = process.names.index(name)
            samples = [rmse[:, index][rmse[:, index] > 0].numpy() for rmse in models.values()]
            axis.boxplot(samples, whis=(1, 99), showfliers=False)
            axis.set_xticks(range(1, len(models) + 1), [model.replace(", ", "\n") for model in models])
            axis.set(yscale="log", ylabel=channel_label(process.channels[index]))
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
    _class_legend(figure, left)
    return figure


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
    _class_legend(figure, axes[0, 0])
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
        left.plot(_times(process), share, label=name)
    left.set(xlabel=time_label(process), ylabel="disasters flagged", ylim=(0, 1.02))
    for name, (stated, observed) in reliability.items():
        right.plot(stated, observed, "o-", ms=3, label=name)
    right.plot([0, 1], [0, 1], color="0.6", lw=0.8, ls="--")
    right.set(xlabel="stated probability of disaster, at any row", ylabel="share that were disasters")
    left.legend(frameon=False, fontsize=8)
    return figure


def comparison(labels: Sequence[str], metrics: Mapping[str, Sequence[float]]) -> Figure:
    """Draw a panel of bars for each metric, a bar for each job."""
    figure, axes = grid(
        1, len(metrics), 2.6 + 0.07 * max(map(len, labels)) / len(metrics), 1 + 0.3 * len(labels), sharey="all"
    )
    for axis, (name, values) in zip(axes.flat, metrics.items(), strict=True):
        axis.bar_label(axis.barh(range(len(labels)), values, color="#56b4e9"), fmt="%.3g", fontsize=8, padding=2)
        axis.set_yticks(range(len(labels)), labels, parse_math=False)
        axis.set_title(name.replace("/", "\n"), fontsize=9)
        axis.margins(x=0.25)
    axes[0, 0].invert_yaxis()
    return figure


def ranked_bars(panels: Mapping[str, Mapping[str, float]]) -> Figure:
    """Draw a panel of bars on a logarithmic scale for each setting, a bar for each model."""
    figure, axes = grid(1, len(panels), 3.2, 2.6, sharex="all")
    for axis, (title, values) in zip(axes.flat, panels.items(), strict=True):
        axis.bar_label(
            axis.barh(list(values), list(values.values()), color="#56b4e9"), fmt="%.2g", fontsize=8, padding=2
        )
        axis.set(xscale="log", title=title, xmargin=0.2)
        axis.invert_yaxis()
    return figure
