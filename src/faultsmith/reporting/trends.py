"""Trends in lanes over one axis of rows, as geometry for the report's SVG. Any number of rows takes the same room."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

LEFT, WIDTH, HEIGHT, GAP, TOP = 210, 920, 62, 12, 26
POINTS = 460  # buckets across, each drawn from its lowest value to its highest


class Trace(NamedTuple):
    values: np.ndarray  # (row,), NaN where there is none
    colour: str


class Lane(NamedTuple):
    name: str
    note: str
    traces: Sequence[Trace]
    line: float | None = None  # a level to mark
    span: tuple[float, float] | None = None
    shaded: tuple[float, float] | None = None


class Band(NamedTuple):
    """Rows that are shaded across all lanes."""

    first: int
    end: int
    colour: str
    name: str


@dataclass(frozen=True)
class Chart:
    """A captioned drawing, in pixels."""

    caption: str
    lanes: list[dict[str, Any]]
    bands: list[dict[str, Any]]
    legend: list[dict[str, Any]]
    ticks: list[tuple[float, str]]
    bottom: int
    left, width, height, top = LEFT, WIDTH, HEIGHT, TOP

    @classmethod
    def draw(
        cls, caption: str, rows: int, lanes: Sequence[Lane], bands: Sequence[Band], ticks: Mapping[int, str]
    ) -> "Chart":
        """Lay out `lanes` of so many `rows`. `ticks` label some of those."""
        scale = WIDTH / max(rows, 1)
        shades = {
            (round(LEFT + scale * each.first), max(round(scale * (each.end - each.first)), 2), each.colour, each.name)
            for each in bands
        }
        legend, x = [], LEFT
        for name, colour in {each.name: each.colour for each in bands}.items():
            if x + 7 * len(name) < LEFT + WIDTH:
                legend.append({"x": x, "name": name, "colour": colour})
            x += 34 + 7 * len(name)
        return cls(
            caption,
            [_lane(lane, TOP + index * (HEIGHT + GAP), rows) for index, lane in enumerate(lanes)],
            [dict(zip(("x", "width", "colour", "name"), each, strict=True)) for each in sorted(shades)],
            legend,
            [(round(LEFT + scale * (row + 0.5), 1), text) for row, text in ticks.items()],
            TOP + len(lanes) * (HEIGHT + GAP) - GAP,
        )


def _lane(lane: Lane, top: int, rows: int) -> dict[str, Any]:
    firsts = np.unique(np.arange(POINTS) * rows // POINTS)
    across = LEFT + WIDTH * (firsts + np.append(firsts[1:], rows)) / (2 * rows)
    ranges = [
        np.array([ufunc.reduceat(each.values, firsts) for ufunc in (np.fmin, np.fmax)], float).T for each in lane.traces
    ]
    seen = np.concatenate([*(each.ravel() for each in ranges), lane.shaded or ()])
    seen = seen[np.isfinite(seen)]
    low, high = lane.span or ((seen.min(), seen.max()) if len(seen) else (0, 1))

    def down(values: Any) -> Any:
        return np.round(
            top
            + HEIGHT * (0.5 if high == low else (high - np.asarray(values, float)) / (high - low))
            + 0 * np.asarray(values),
            1,
        )

    paths = []
    for trace, ends in zip(lane.traces, ranges, strict=True):
        known = np.isfinite(ends).all(1)
        falling = trace.values[firsts] > trace.values[np.append(firsts[1:], rows) - 1]
        ends = np.where(falling[:, None], ends[:, ::-1], ends)  # or a step down would be drawn as a zigzag
        # A slow tag's readings are joined, but not across a long silence.
        jumps = np.diff(np.flatnonzero(known), prepend=-POINTS) > max(4 * len(known) / max(known.sum(), 1), 3)
        points = zip(jumps, across[known], down(ends[known]), strict=True)
        path = "".join(f"{'M' if jump else 'L'}{x:.0f} {a:g}" + f"V{b:g}" * int(a != b) for jump, x, (a, b) in points)
        paths.append({"path": path, "colour": trace.colour})
    digits = int(np.clip(np.log10(max(abs(low), abs(high), 1e-300) / (high - low)) + 3, 3, 9)) if high > low else 4
    return {
        "top": top,
        "name": lane.name,
        "note": lane.note,
        "paths": paths,
        "ends": [f"{end:.{digits}g}" for end in (high, low)],
        "line": None if lane.line is None else down(lane.line),
        "shaded": lane.shaded and down(lane.shaded),
    }
