"""The page that an operator reads: when there were alarms, and for each the trends that show why.

It is drawn as SVG, since matplotlib takes longer to start than a month of readings takes to judge.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from faultsmith.monitoring.events import spells
from faultsmith.monitoring.knowledge import Knowledge
from faultsmith.monitoring.report_text import by_fault, counted, duration, percent
from faultsmith.plants.faults import UNKNOWN
from faultsmith.reporting.report import MISSING, Part, Section, Table
from faultsmith.reporting.trends import Band, Chart, Lane, Trace

SHOWN_EVENTS, LISTED_EVENTS, SHOWN_TAGS = 20, 500, 10
COLOURS = ("#d55e00", "#cc79a7", "#009e73", "#e69f00", "#56b4e9", "#b2182b", "#6a51a3", "#8c6d31")
READING, EXPECTED, SCORE = "#1c1c1c", "#0072b2", "#555555"


@dataclass(frozen=True)
class Watched:
    """A record and what was made of it, all by row."""

    known: Knowledge
    verdicts: pd.DataFrame
    readings: np.ndarray  # (row, tag)
    expected: np.ndarray  # (row, sensor)
    sd: np.ndarray


def sections(watched: Watched, events: pd.DataFrame, scores: Mapping[str, float] | None) -> list[Section]:
    """Return the page."""
    page = _Page(watched, events)
    found = [Section("Timeline", [page.summary(), page.overview()])]
    if len(events):
        found += [Section("Events", page.table()), Section("Evidence", page.evidence())]
    if scores:
        unit = watched.known.tags.time_unit
        lines = (
            [
                f"It was in alarm for {percent(scores['false_alarms'])} of the healthy rows, with "
                f"{counted(scores['false_alarms_raised'], 'false alarm')} in {duration(scores['healthy_time'], unit)}."
            ]
            if "false_alarms" in scores
            else []
        )
        tables = [
            by_fault(
                "Shares of each fault's rows. One that the monitor was not taught is rightly named unknown",
                scores,
                unit,
            )
        ]
        found.append(Section("Against the labels", [*lines, *tables * ("detected" in scores)]))
    return found


class _Page:
    def __init__(self, watched: Watched, events: pd.DataFrame) -> None:
        self.watched, self.events, self.verdicts, self.tags = watched, events, watched.verdicts, watched.known.tags
        self.runs = self.verdicts["run"].to_numpy()
        self.several = bool((self.runs != self.runs[0]).any())
        self.sensors = {self.tags.names[tag]: index for index, tag in enumerate(watched.known.usual.regression.watched)}
        names = [name for name in events["fault"].value_counts().index if name != UNKNOWN]
        self.colours = {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(names)} | {UNKNOWN: "#777777"}

    def summary(self) -> str:
        rows, count = len(self.verdicts), len(self.events)
        text = f"{rows:,} rows, from {self._when(0)} to {self._when(rows - 1)}. "
        text += (
            f"{counted(count, 'alarm')} covered {percent(self.verdicts['alarm'].mean())} of them. "
            if count
            else "There was no alarm. "
        )
        if count and (last := self.events.iloc[-1])["ongoing"] and self.events.index[-1] + last["rows"] == rows:
            text += f"At the end the plant is in alarm, with {self.verdicts['fault'].iloc[-1]}. "
        if share := (self.verdicts["missing"] != "").mean():
            text += f"In {percent(share)} of the rows a tag was missing, and what depends on it went unwatched. "
        if share := self.verdicts["extrapolated"].mean():
            text += f"In {percent(share)} the plant ran far from the healthy record, where verdicts are less sure."
        return text

    def overview(self) -> Chart:
        leading = [
            name for tags in self.events.sort_values("rows", ascending=False)["tags"][:50] for name in self._names(tags)
        ]
        names = list(dict.fromkeys([*leading, *self.sensors, *self.tags.names]))[:SHOWN_TAGS]
        rows = slice(0, len(self.verdicts))
        caption = (
            "Readings in black, and what was expected in blue. Alarms are shaded"
            + ". Runs are laid end to end" * self.several
        )
        return self._chart(caption, rows, [self._score(rows), *(self._trend(name, rows) for name in names)])

    def table(self) -> list[Part]:
        shown = self.events.nlargest(LISTED_EVENTS, "rows").sort_index()
        rows = [
            [
                *[str(event["run"])] * self.several,
                event["fault"],
                event["tags"],
                *map(self._time, (event["onset"], event["start"])),
                self._time(event["end"]) + "\nstill on" * event["ongoing"],
                f"{event['confidence']:.0%}",
                MISSING if np.isnan(event["size"]) else f"{event['size']:.3g}",
            ]
            for event in shown.to_dict("records")
        ]
        header = [
            *["Run"] * self.several,
            "Fault",
            "Leading tags",
            "Estimated onset",
            "Alarm from",
            "Until",
            "Confidence",
            "Size",
        ]
        caption = (
            "Every alarm"
            if len(shown) == len(self.events)
            else f"The {len(shown)} longest of {len(self.events):,} alarms"
        )
        return [Table(caption, header, rows, 2 + self.several)]

    def evidence(self) -> list[Part]:
        parts: list[Part] = [
            "Each reading is expected from the equations, if there are any, and from the readings just before it. "
            "So the expectation follows a faulty reading too, and a fault shows as a gap that keeps its sign. "
            "The grey band holds the usual gaps."
        ]
        parts += [f"These are the {SHOWN_EVENTS} longest alarms."] * (len(self.events) > SHOWN_EVENTS)
        for first, event in self.events.nlargest(SHOWN_EVENTS, "rows").sort_index().iterrows():
            length = min(event["rows"], int(3 * self.watched.known.scales.means[-1]) + 200)
            near = np.arange(max(first - max(length // 2, 40), 0), min(first + length + 20, len(self.runs)))
            near = near[self.runs[near] == self.runs[first]]
            rows, lanes, gaps = slice(near[0], near[-1] + 1), [], []
            for name in self._names(event["tags"]):
                lanes.append(self._trend(name, rows))
                if name in self.sensors:
                    lanes.append(self._gap(name, rows))
                    gap = self._gaps(name, slice(first, first + length))
                    if np.isfinite(gap).any():
                        side = "above" if np.nanmean(gap) > 0 else "below"
                        gaps.append(
                            f"{name} averaged {abs(np.nanmean(gap)):.2g} {self._unit(name)} {side} what was expected"
                        )
            size = "" if np.isnan(event["size"]) else f" of size {event['size']:.3g}"
            caption = f"{event['fault']}{size}, from {self._when(first)}: {'; '.join(gaps) or event['tags']}"
            parts.append(self._chart(caption, rows, [self._score(rows), *lanes]))
        return parts

    def _names(self, tags: str) -> list[str]:
        """Return the tags of a list. A name may itself hold a comma."""
        return sorted((name for name in self.tags.names if f", {name}, " in f", {tags}, "), key=tags.index)

    def _chart(self, caption: str, rows: slice, lanes: Sequence[Lane]) -> Chart:
        firsts, ends = self.events.index.to_numpy(), self.events.index.to_numpy() + self.events["rows"].to_numpy()
        bands = [
            Band(max(first, rows.start) - rows.start, min(end, rows.stop) - rows.start, self.colours[fault], fault)
            for first, end, fault in zip(firsts, ends, self.events["fault"], strict=True)
            if first < rows.stop and end > rows.start
        ]
        count = rows.stop - rows.start
        ticks = {
            int(row): self._when(rows.start + int(row), len(spells(self.runs[rows], self.runs[rows])[0]) > 1)
            for row in np.linspace(0, count - 1, 5)
        }
        return Chart.draw(caption, count, lanes, bands, ticks)

    def _score(self, rows: slice) -> Lane:
        return Lane(
            "score",
            "alarm at 1",
            [Trace(self.verdicts["score"].to_numpy()[rows].clip(max=3), SCORE)],
            line=1,
            span=(0, 3),
        )

    def _trend(self, name: str, rows: slice) -> Lane:
        expected = [Trace(self.watched.expected[rows, self.sensors[name]], EXPECTED)] if name in self.sensors else []
        return Lane(
            name,
            self._unit(name),
            [*expected, Trace(self.watched.readings[rows, self.tags.names.index(name)], READING)],
        )

    def _gaps(self, name: str, rows: slice) -> np.ndarray:
        return (
            self.watched.readings[rows, self.tags.names.index(name)] - self.watched.expected[rows, self.sensors[name]]
        )

    def _gap(self, name: str, rows: slice) -> Lane:
        usual = 2 * float(np.median(self.watched.sd[rows, self.sensors[name]]))
        return Lane(name, "less expected", [Trace(self._gaps(name, rows), READING)], line=0, shaded=(-usual, usual))

    def _unit(self, name: str) -> str:
        return self.tags.columns[self.tags.names.index(name)].unit

    def _time(self, time: Any) -> str:
        return (
            f"{time:%Y-%m-%d %H:%M:%S}"
            if isinstance(time, pd.Timestamp)
            else str(time)
            if isinstance(time, pd.Timedelta)
            else f"{time:.8g}"
        )

    def _when(self, row: int, with_run: bool = True) -> str:
        time = self.verdicts["time"].iloc[row]
        return (
            f"run {self.runs[row]}, " * (self.several and with_run)
            + "time " * (not hasattr(time, "to_numpy"))
            + self._time(time)
        )
