"""Draw a flowsheet, from the feeds at the top to the outlets below."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from faultsmith.flowsheet.description.catalogue import REACTIVE
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.wiring import Stream

LANE, RANK = 2.7, 0.55  # inches
COLOURS = dict.fromkeys(REACTIVE, "#f6d68f") | dict.fromkeys(("exchanger", "heater", "cooler"), "#cfe3f1")
COLOURS |= dict.fromkeys(("feed", "outlet"), "#ffffff") | dict.fromkeys(("flash", "separator"), "#a8d8c5")


def layout(sheet: Flowsheet) -> dict[str, tuple[int, int]]:
    """Return each node's lane and rank. A line of the file keeps to one lane, the first that is free there."""
    forward = [stream for index, stream in enumerate(sheet.streams) if index not in sheet.recycles]
    rank: dict[str, int] = {}
    for node in sheet.order:
        rank[node.name] = 1 + max((rank[each.source] for each in forward if each.target == node.name), default=-1)
    for node in reversed(sheet.order):  # a side feed starts just above where it joins
        rank[node.name] = (
            min((rank[each.target] for each in forward if each.source == node.name), default=rank[node.name] + 1) - 1
        )
    places: dict[str, tuple[int, int]] = {}
    taken: set[tuple[int, int]] = set()
    for path in sorted({stream.path for stream in sheet.streams}):
        stops = [end for stream in sheet.streams if stream.path == path for end in (stream.source, stream.target)]
        if new := [name for name in stops if name not in places]:
            ranks = range(min(rank[name] for name in new), max(rank[name] for name in new) + 1)
            lane = next(lane for lane in range(len(taken) + 1) if taken.isdisjoint((lane, each) for each in ranks))
            taken |= {(lane, each) for each in ranks}
            places |= {name: (lane, rank[name]) for name in new}
    return places


def _caption(stream: Stream, forked: bool) -> str:
    """Tell a stream by the name that it was given, or else, where there are several, by where it goes."""
    named = stream.name not in (stream.source, stream.target, f"{stream.source}>{stream.target}")
    return f"{stream.name}: " if named else f"{stream.target}: " * forked


def flowsheet(sheet: Flowsheet, streams: np.ndarray) -> Figure:
    """Draw the units, and beside each the T, P and mass flow of its outlets, from `streams` (stream, property)."""
    places = layout(sheet)
    lanes, ranks = np.max(list(places.values()), axis=0) + 1
    figure = Figure(figsize=(LANE * (lanes + 0.2), RANK * ranks))
    axis = figure.add_axes((0, 0, 1, 1), xlim=(-0.3, lanes - 0.1), ylim=(ranks - 0.5, -0.5))
    axis.set_axis_off()
    boxes = {}
    for name, place in places.items():
        style = {"boxstyle": "round,pad=0.3", "fc": COLOURS.get(sheet.nodes[name].type, "#e4e4e4"), "ec": "0.35"}
        boxes[name] = axis.text(*place, name, ha="center", va="center", fontsize=9, bbox=style, parse_math=False)

    def join(source: str, target: str, **style: object) -> None:
        ends = {"patchA": boxes[source].get_bbox_patch(), "patchB": boxes[target].get_bbox_patch()}
        axis.annotate(
            "", places[target], places[source], arrowprops={"shrinkA": 0, "shrinkB": 0} | ends | style, zorder=4
        )

    for node in sheet.order:
        for partner in node.follows:
            join(
                node.name,
                partner,
                arrowstyle="-",
                ls="--",
                lw=0.7,
                color="#d55e00",
                alpha=0.5,
                connectionstyle="arc3,rad=0.25",
            )
    for stream in sheet.streams:
        (across, down) = np.subtract(places[stream.target], places[stream.source])
        # Within a lane, swing far enough to the left to clear the units between.
        bend = (0.6 if down < 0 else 0.12 * (down > 1)) if across or down == 1 else 1.3 / (RANK * down)
        join(stream.source, stream.target, arrowstyle="-|>", color="0.25", connectionstyle=f"arc3,rad={bend}")
    for name, node in sheet.nodes.items():
        lines = [
            _caption(sheet.streams[index], len(node.outlets) > 1)
            + "{:.0f} K, {:.3g} bar, {:.3g} t/h".format(*streams[index, :3] / [1, 1, 1000])
            for index in node.outlets
        ]
        label: dict[str, Any] = {
            "va": "center",
            "fontsize": 7.5,
            "bbox": {"fc": "white", "ec": "none", "alpha": 0.85, "pad": 0.5},
        }
        axis.annotate(
            "\n".join(lines),
            (1, 0.5),
            (8, 0),
            xycoords=boxes[name],
            textcoords="offset points",
            zorder=5,
            parse_math=False,
            **label,
        )
    return figure
