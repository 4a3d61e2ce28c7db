"""Figures. They are built without pyplot, so they need no screen and leave a notebook's backend alone."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text

from faultsmith.files import write_bytes


def png(figure: Figure) -> bytes:
    """Render a figure. A $ in a user's name or unit stays text; only the ticks of a log scale are mathematics."""
    for axis in figure.axes:
        axis.get_xticklabels(), axis.get_yticklabels()  # fills them in
    for text in figure.findobj(Text):
        text.set_parse_math(text.get_text().startswith(r"$\mathdefault") or "$" not in text.get_text())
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


def comparison(labels: Sequence[str], metrics: Mapping[str, Sequence[float]]) -> Figure:
    """Draw a panel of bars for each metric, a bar for each job."""
    figure, axes = grid(
        1, len(metrics), 2.6 + 0.07 * max(map(len, labels)) / len(metrics), 1 + 0.3 * len(labels), sharey="all"
    )
    for axis, (name, values) in zip(axes.flat, metrics.items(), strict=True):
        axis.bar_label(axis.barh(range(len(labels)), values, color="#56b4e9"), fmt="%.3g", fontsize=8, padding=2)
        axis.set_yticks(range(len(labels)), labels)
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
