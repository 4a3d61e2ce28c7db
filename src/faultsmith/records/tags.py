"""The tags that a monitor watches, and their tables."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.plants.channels import UNLIMITED
from faultsmith.plants.faults import HEALTHY
from faultsmith.plants.plant import Plant
from faultsmith.records.tables import Column, Log, RowStream, Source, discover, plant_options, read_log

log = logging.getLogger(__name__)
LABEL = Column("fault", "", UNLIMITED, required=False, text=True)
HEALTHY_WORDS = (HEALTHY, "normal", "ok", "none", "0", "0.0", "false")
MOST_TAGS, FEWEST_READINGS = 500, 20


@dataclass(frozen=True)
class Tags:
    """`table` holds the settings that the plant's files were read with in training."""

    columns: list[Column]
    dt: float
    time_unit: str
    table: dict[str, Any]

    @classmethod
    def of_plant(cls, plant: Plant, table: dict[str, Any]) -> "Tags":
        """Take the tags from a process."""
        columns = [
            Column(each.name, each.unit, each.limits, each.slack, held=each in plant.inputs, range=each.range)
            for each in plant.tags
        ]
        plant_options(table, None).check_names([*plant.names, "time", "date", "run", LABEL.name])
        return cls(columns, plant.dt, plant.time_unit, table)

    @classmethod
    def of_table(cls, source: Source, table: dict[str, Any]) -> "Tags":
        """Take the tags from a table's numeric columns, and the step from its clock."""
        columns, dt, time_unit = discover(source, table)
        values = read_log(source, columns, time_unit, table, dt=dt, strict=False).values
        seldom = [
            each.name
            for each, count in zip(columns, np.isfinite(values).sum(0), strict=True)
            if count < min(FEWEST_READINGS, len(values))
        ]
        if seldom:
            log.warning("%s: left out %s, with fewer than %d readings", source, ", ".join(seldom), FEWEST_READINGS)
        return cls([each for each in columns if each.name not in ("fault_size", *seldom)], dt, time_unit, table)

    def __post_init__(self) -> None:
        if not 0 < len(self.columns) <= MOST_TAGS:
            raise InputError(f"a monitor watches 1 to {MOST_TAGS} tags, not {len(self.columns)}; watch each unit apart")

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def read(self, source: Source, table: Mapping[str, Any] | None = None, strict: bool = False) -> Log:
        """Read a table, with any settings in `table` on top of the training's, and say what was changed."""
        options = plant_options(self.table, table)
        found = read_log(source, [*self.columns, LABEL], self.time_unit, options, dt=self.dt, strict=strict)
        for note in found.notes:
            log.warning("%s: %s", source if not hasattr(source, "columns") else "The table", note)
        return found

    def stream(self, table: Mapping[str, Any] | None = None) -> RowStream:
        """Return a reader of rows as they come."""
        return RowStream([*self.columns, LABEL], self.time_unit, plant_options(self.table, table), self.dt)


def labels_of(found: Log) -> np.ndarray | None:
    """Return each row's label (row,): healthy, a fault's name, or "" where there is none."""
    if (written := found.texts.get(LABEL.name)) is None:
        return None
    meanings = {word: HEALTHY if word.casefold() in HEALTHY_WORDS else word for word in set(written)}
    return np.array([meanings[word] for word in written], dtype=object)
