"""What a plant did, as it was logged: the rows that are fitted or replayed."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.plants.plant import Plant
from faultsmith.records.steps import LONGEST_SPAN
from faultsmith.records.tables import Column, Log, Source, plant_options, read_log

log = logging.getLogger(__name__)
FEWEST_WINDOWS, SHORTEST_WINDOW = 10, 4


@dataclass(frozen=True)
class History:
    """Runs laid end to end. A *stretch* begins with each run and after each long silence, at an infinite span."""

    readings: np.ndarray  # (row, sensor), NaN where there is none
    drivers: np.ndarray  # (row, input + condition), each of which acts until the next row
    times: np.ndarray  # (row,) since the run began
    spans: np.ndarray  # (row,) time since the row before
    fresh: np.ndarray  # (row,) whether a run begins here

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: np.ndarray) -> "History":
        """Return the rising `rows`. A new stretch begins wherever some are left out."""
        part = History(*(getattr(self, each.name)[rows] for each in fields(self)))
        return replace(part, spans=np.where(np.diff(rows, prepend=-2) == 1, part.spans, np.inf))

    @classmethod
    def of(cls, plant: Plant, columns: Mapping[str, np.ndarray], times: np.ndarray, starts: np.ndarray) -> "History":
        """Build a history from columns (row,) and the rows at which runs start. A missing input keeps its value."""
        blank, fresh = np.full(len(times), np.nan), np.isin(np.arange(len(times)), starts)
        names = [*(each.name for each in plant.inputs), *plant.spec["conditions"]]
        drivers = pd.DataFrame({name: columns.get(name, blank) for name in names}, index=range(len(times)))
        drivers = drivers.groupby(fresh.cumsum()).ffill().groupby(fresh.cumsum()).bfill()
        drivers = drivers.fillna({name: plant.constants[name] for name in plant.spec["conditions"]})
        if empty := [name for name in names if drivers[name].isna().any()]:
            raise InputError(f"the input {empty[0]} has no reading in one of the runs")
        spans = np.where(fresh, np.inf, np.diff(times, prepend=0))
        usual = max(plant.dt, np.median(spans[~fresh])) if not fresh.all() else plant.dt
        spans[spans > (LONGEST_SPAN + 0.5) * usual] = np.inf
        readings = np.column_stack([columns.get(each.name, blank) for each in plant.sensors])
        return cls(
            readings, np.ascontiguousarray(drivers, float), times - times[fresh][fresh.cumsum() - 1], spans, fresh
        )

    def stretches(self) -> list[slice]:
        """Return the rows of each stretch."""
        return [slice(*ends) for ends in pairwise([*np.flatnonzero(np.isinf(self.spans)), len(self)])]

    def windows(self, length: float) -> np.ndarray:
        """Return the row offsets (window + 1,) of pieces about `length` in time, or shorter where they would be few."""
        while True:
            firsts = []
            for part in self.stretches():
                times = self.times[part]
                count = min(round((times[-1] - times[0]) / length), len(times) // SHORTEST_WINDOW)
                firsts += [part.start + index * len(times) // max(count, 1) for index in range(max(count, 1))]
            if len(firsts) >= FEWEST_WINDOWS or length < self.spans.min() or np.isinf(self.spans).all():
                return np.array([*firsts, len(self)])
            length *= 0.8

    def thinned(self, rows: int, length: float) -> "History":
        """Return about `rows` rows, as evenly spread groups of whole windows."""
        if len(self) <= 1.5 * rows:
            return self
        offsets = self.windows(length)
        group = max(rows * (len(offsets) - 1) // (FEWEST_WINDOWS * len(self)), 1)
        count = max(round(rows * (len(offsets) - 1) / (group * len(self))), 2)
        firsts = np.linspace(0, len(offsets) - 1 - group, count).astype(int)
        return self[np.unique(np.concatenate([np.arange(offsets[at], offsets[at + group]) for at in firsts]))]

    def mean_of(self, driver: int, begin: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return a driver's mean (row,) from `begin` to `end` (row,), within each row's own stretch.

        If there is only one stretch, any times can be asked for.
        """
        means, parts = np.empty(len(begin)), self.stretches()
        for part, asked in zip(parts, parts if len(parts) > 1 else [slice(None)], strict=True):
            times, values = self.times[part], self.drivers[part, driver]
            knots = np.r_[min(begin[asked].min(), times[0]) - 1, times[1:], max(end[asked].max(), times[-1]) + 1]
            total = np.r_[0, np.cumsum((values - values[0]) * np.diff(knots))]
            gained = np.interp(end[asked], knots, total) - np.interp(begin[asked], knots, total)
            means[asked] = values[0] + gained / (end[asked] - begin[asked])
        return means


def read_history(
    plant: Plant, source: Source, table: Mapping[str, Any], every_sensor: bool = True, quiet: bool = False
) -> tuple[History, Log]:
    """Read a user's table with the plant's own table settings, and any in `table` on top."""
    columns = [
        Column(
            each.name,
            each.unit,
            each.limits,
            slack=each.slack,
            required=every_sensor or each in plant.inputs,
            held=each in plant.inputs,
            range=each.range,
        )
        for each in plant.tags
    ]
    conditions = plant.spec["conditions"]
    columns += [Column(name, "", tuple(span), required=False, held=True) for name, span in conditions.items()]
    options = plant_options(plant.spec.get("table", {}), table)
    options.check_names([*plant.names, *conditions, "time", "date", "run"])
    found = read_log(source, columns, plant.time_unit, options, dt=plant.dt)
    if not quiet:
        for note in found.notes:
            log.warning("%s: %s", source, note)
        lacks_labels(plant.spec, found.names, source)
    return History.of(plant, dict(zip(found.names, found.values.T, strict=True)), found.times, found.starts), found


def lacks_labels(spec: Mapping[str, Any], found: list[str], source: Source) -> bool:
    """Whether a table with the columns `found` has none for the conditions, and so counts as healthy."""
    missing = [name for name in spec["conditions"] if name not in found]
    if missing and (len(missing) < len(spec["conditions"]) or set(missing) - set(spec["healthy"])):
        raise InputError(
            f"{source} lacks the column {missing[0]}; label every condition, or none and give process.healthy for each"
        )
    if missing:
        log.info("%s has no fault labels, so it counts as healthy: %s", source, spec["healthy"])
    return bool(missing)
