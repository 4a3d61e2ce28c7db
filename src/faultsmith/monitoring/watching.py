"""Verdicts on a running plant. A row's verdict depends on that row and earlier ones alone."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.monitoring.alarms import Alarm, Levels, suspicion
from faultsmith.monitoring.broken import BrokenWatch
from faultsmith.monitoring.evidence import Evidence, EvidenceStream
from faultsmith.monitoring.frozen import FrozenWatch
from faultsmith.monitoring.knowledge import Knowledge
from faultsmith.monitoring.naming import Namer, Network
from faultsmith.monitoring.residuals import Residuals
from faultsmith.plants.faults import HEALTHY, UNKNOWN
from faultsmith.records.steps import Clock, Steps
from faultsmith.records.tables import Log
from faultsmith.settings.models import MonitorSettings
from faultsmith.threads import ahead
from faultsmith.training import checkpoints

Columns = dict[str, np.ndarray]
CELLS = 100_000  # of rows x tags that are judged at once, which keeps the work in the cache
LEADING, LEADING_SHARE = 3, 0.4  # tags named for an alarm, each with at least this share of the first one's evidence
FAMILIAR = 2.0  # times the radius that holds most of the healthy operating points
HISTORY = 4096  # steps for which times are kept, to date an onset
VERDICTS = ("alarm", "fault", "confidence", "size", "score", "onset", "tags", "missing", "extrapolated")


class Monitor:
    """A trained monitor. It remembers each run that it has been given rows of.

    `table` holds reading options, such as {"dayfirst": True}, on top of those of the training.
    """

    def __init__(self, checkpoint: str | PathLike[str], table: Mapping[str, Any] | None = None) -> None:
        stored = checkpoints.load(str(checkpoint), checkpoints.MONITOR, arrays=True)
        try:
            self.knowledge = Knowledge.restore(stored.about["monitor"], stored.about["process"])
            self.network, self.levels = Network(stored.weights), Levels(**stored.about["levels"])  # type: ignore[arg-type]
            self.knowledge.check(self.network, self.levels)
        except (KeyError, TypeError, AttributeError, IndexError):
            raise InputError(f"checkpoint {checkpoint} is damaged: part of it is missing") from None
        self.table, self.false_alarms = table, stored.model.as_a(MonitorSettings).false_alarms
        self.reset()

    @property
    def faults(self) -> list[str]:
        """The names that a verdict can have, apart from healthy."""
        return list(dict.fromkeys([*self.knowledge.faults, *self.knowledge.frozen, *self.knowledge.broken]))

    def reset(self) -> None:
        """Forget all rows."""
        self.reader, self._runs = self.knowledge.tags.stream(self.table), dict[str, _Run]()

    def update(self, rows: pd.DataFrame | pd.Series | Mapping[str, Any]) -> pd.DataFrame:
        """Take the next row, as a Series or a dictionary, or a table of them. Return a verdict for each."""
        if isinstance(rows, pd.DataFrame) and rows.empty:
            return pd.DataFrame(columns=["run", "time", *VERDICTS])
        found = self.reader.convert(rows)
        return as_frame(join(list(self.judge(found))), found)

    def judge(self, found: Log, ended: bool = False) -> Iterator[Columns]:
        """Yield verdicts in pieces, with what was `expected` (row, sensor) and its `sd`. `ended` runs are forgotten."""
        if ended and len(spans := np.delete(np.diff(found.times), found.starts[1:-1] - 1)):
            tags, usual = self.knowledge.tags, float(np.median(spans))
            if usual > self.knowledge.usual.regression.longest_span:
                raise InputError(
                    f"the rows are {usual:g} {tags.time_unit} apart, but the monitor was trained on steps of "
                    f"{tags.dt:g}; export them as finely, or train on rows like these"
                )
        pieces = self._weigh(found, ended)
        for label, run, rows, weighed in ahead(pieces) if found.values.size > CELLS else pieces:
            verdicts = run.decide(weighed, found.stamps[rows])
            yield {"run": np.full(len(verdicts["alarm"]), label, object), "time": found.stamps[rows]} | verdicts

    def _weigh(self, found: Log, ended: bool) -> Iterator[tuple[str, "_Run", slice, "_Weighed"]]:
        """Do the first half of the work, piece by piece."""
        most = max(CELLS // len(found.names), 1)
        for label, (first, end) in zip(found.labels, pairwise(found.starts.tolist()), strict=True):
            run = self._runs.pop(label, None) or _Run(self)
            if not ended:
                self._runs[label] = run
            for start in range(first, end, most):
                rows = slice(start, min(start + most, end))
                yield label, run, rows, run.weigh(found.values[rows], found.times[rows])


def join(parts: list[Columns]) -> Columns:
    """Lay pieces of verdicts end to end."""
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def as_frame(verdicts: Columns, found: Log) -> pd.DataFrame:
    """Return verdicts as a table, with times in the zone of the readings."""
    columns: dict[str, Any] = {name: verdicts[name] for name in ("run", "time", *VERDICTS)}
    for name in ("time", "onset") if found.zone else ():
        columns[name] = pd.DatetimeIndex(columns[name], tz="UTC").tz_convert(found.zone)
    return pd.DataFrame(columns, copy=False)


class _Weighed(NamedTuple):
    steps: Steps  # without the readings that are off the scale
    broken: np.ndarray  # (step,) the tag that is off the scale, or -1
    off_scale: np.ndarray  # (step,) for how many steps
    residuals: Residuals
    evidence: Evidence


class _Run:
    """What the monitor remembers of one run. `weigh` and `decide` share no state, so they may run side by side."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.known = monitor, (known := monitor.knowledge)
        self.clock, self.residuals = Clock(known.tags.dt, len(known.tags.columns)), known.usual.stream()
        self.evidence, self.frozen = EvidenceStream(known.scales), FrozenWatch(known.stillness)
        self.broken, self.alarm = BrokenWatch(known.scale), Alarm(monitor.levels)
        self.namer = Namer(len(known.faults), known.name_memory, known.scales.means[-1])
        self.faults, self.sizes = np.array([*known.faults, HEALTHY], object), np.array([*known.faults.values(), np.nan])
        self.names = np.array([*known.tags.names, ""], object)
        self.last: Columns = {}
        self.stamps: np.ndarray | None = None

    def weigh(self, values: np.ndarray, times: np.ndarray) -> _Weighed:
        """Return the evidence of the steps that the next rows complete."""
        steps = self.clock.update(values, times)
        sound, broken, off_scale = self.broken.update(steps.values)
        residuals = self.residuals.update(steps := Steps(sound, steps.spans, steps.rows))
        return _Weighed(steps, broken, off_scale, residuals, self.evidence.update(residuals.whitened, residuals.levels))

    def decide(self, weighed: _Weighed, stamps: np.ndarray) -> Columns:
        """Return each row's verdict: that of the last step that it or an earlier row completed."""
        steps = weighed.steps
        found = self._judge(weighed, stamps[steps.rows]) if len(steps) else self.last
        if len(steps) < len(stamps):
            latest = np.searchsorted(steps.rows, np.arange(len(stamps)), side="right") - 1
            if len(steps) and latest[0] < 0:
                found, latest = join([self.last, found]), latest + 1
            found = {name: column[latest] for name, column in found.items()}
        self.last = {name: column[-1:] for name, column in found.items()}
        return found

    def _judge(self, weighed: _Weighed, stamps: np.ndarray) -> Columns:
        (steps, broken, off_scale, residuals, evidence), levels = weighed, self.monitor.levels
        odds, shares, sizes = self.monitor.network(evidence.features)
        score = suspicion(evidence.novelty, odds, levels)
        alarms, ages = self.alarm.update(score)
        chosen, confidence = self.namer.update(alarms, shares)
        faults, tags = self.faults[chosen], np.full(len(steps), "", object)
        size = sizes[np.arange(len(steps)), chosen] * self.sizes[chosen]
        frozen, still = self.frozen.update(steps.values)
        if alarms.any():
            tags[alarms] = self._leading(np.abs(evidence.leading[alarms]))
        for culprits, since, meanings in ((frozen, still, self.known.frozen), (broken, off_scale, self.known.broken)):
            if len(rows := np.flatnonzero(culprits >= 0)):
                names = np.array(meanings, object)[culprits[rows]]
                # A fault that is known stays named, though it also upsets a sensor whose faults have no name.
                wins = (names != UNKNOWN) | np.isin(faults[rows], [HEALTHY, UNKNOWN])
                rows = rows[wins]
                faults[rows], tags[rows] = names[wins], self.names[culprits[rows]]
                alarms[rows], confidence[rows], size[rows] = True, 1, np.nan
                ages[rows], score[rows] = since[rows], np.maximum(score[rows], levels.raised)
        missing = np.full(len(steps), "", object)
        if len(rows := np.flatnonzero(residuals.missing.any(1))):
            missing[rows] = self._listed(np.where(residuals.missing[rows], np.arange(len(self.names) - 1), -1))
        missing[(steps.spans > self.known.usual.regression.longest_span) & np.isfinite(steps.spans)] = "rows"
        return {
            "alarm": alarms,
            "fault": faults,
            "confidence": confidence.round(3),
            "size": size,
            "score": (score.clip(min=0) / levels.raised).round(3),
            "onset": self._onsets(stamps, ages, alarms),
            "tags": tags,
            "missing": missing,
            "extrapolated": residuals.distance > FAMILIAR,
            "expected": residuals.expected.astype(np.float32),
            "sd": residuals.sd.astype(np.float32),
        }

    def _leading(self, evidence: np.ndarray) -> np.ndarray:
        order = np.argsort(-evidence, axis=1, kind="stable")[:, :LEADING]
        strong = np.take_along_axis(evidence, order, 1) >= LEADING_SHARE * evidence.max(1, keepdims=True)
        return self._listed(np.where(strong, self.known.usual.regression.watched[order], -1))

    def _listed(self, tags: np.ndarray) -> np.ndarray:
        """Spell out rows of tags (row, place), in which -1 stands for none. Neighbouring rows are mostly alike."""
        changes = np.ones(len(tags), bool)
        changes[1:] = (tags[1:] != tags[:-1]).any(1)
        return np.array([", ".join(self.names[row[row >= 0]]) for row in tags[changes]], object)[changes.cumsum() - 1]

    def _onsets(self, stamps: np.ndarray, ages: np.ndarray, alarms: np.ndarray) -> np.ndarray:
        """Return the time of the step `ages` before each one that is in alarm."""
        stamps = stamps.astype(float) if stamps.dtype.kind in "iu" else stamps
        known = stamps if self.stamps is None else np.concatenate([self.stamps, stamps])
        onsets = known[np.maximum(np.arange(len(known) - len(stamps), len(known)) - np.minimum(ages, HISTORY), 0)]
        # An alarm keeps the onset that it began with.
        going = bool(self.last) and self.last["alarm"][0]
        begins = np.where(alarms & ~np.concatenate([[going], alarms[:-1]]), np.arange(len(alarms)), -1)
        onsets = np.concatenate([onsets, self.last["onset"] if going else onsets[:1]])[np.maximum.accumulate(begins)]
        onsets[~alarms], self.stamps = None, known[-HISTORY:]
        return onsets
