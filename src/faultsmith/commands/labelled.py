"""Records of a running plant to order, simulated or generated, as tables that are labelled row by row."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.plants.faults import HEALTHY, Fault
from faultsmith.seeds import derive_seed
from faultsmith.settings.commands import GenerateCommand, SimulateCommand

DEFAULT_ROWS = 1440
MOST_CELLS = 300_000_000  # of one record, which is held in memory


class RecordCourse(NamedTuple):
    """What is to happen in one record."""

    run: int
    times: np.ndarray  # (row,)
    rng: np.random.Generator  # for its operation
    fault: Fault | None = None
    size: float = 0.0
    onset: float = 0.0
    ramp: float = 0.0

    @property
    def sizes(self) -> np.ndarray:
        """The fault's size (row,)."""
        return self.fault.course(self.times, self.size, self.onset, self.ramp) if self.fault else 0 * self.times


def row_times(dt: float, rows: int) -> np.ndarray:
    """Return the times (row,) of a record."""
    return (float(dt) * np.arange(rows)).round(9)


def courses(
    settings: SimulateCommand | GenerateCommand, fault: Fault | None, dt: float, time_unit: str, channels: int
) -> Iterator[RecordCourse]:
    """Yield the records that are ordered. The same seed gives the same operation with and without a fault."""
    if (rows := settings.rows or DEFAULT_ROWS) * channels > MOST_CELLS:
        raise InputError(f"rows={rows} of {channels} channels is past the limit of {MOST_CELLS:,} cells")
    times = row_times(dt, rows)
    onset = times[rows // 3] if settings.onset is None else settings.onset
    if fault and not 0 <= onset <= times[-1]:
        raise InputError(f"onset={onset:g} lies outside the record, 0 to {times[-1]:g} {time_unit}")
    for run in range(settings.runs or 1):
        operation, sizes = (
            np.random.default_rng(derive_seed(settings.seed, f"{use} {run}")) for use in ("record", "size")
        )
        size = 0.0
        if fault:
            size = fault.draw_size(sizes) if settings.size is None else fault.checked(settings.size)
        yield RecordCourse(run, times, operation, fault, size, onset, settings.ramp or 0)


def labelled(course: RecordCourse, names: list[str], readings: np.ndarray) -> pd.DataFrame:
    """Return readings (row, channel) as a table, with the fault and its size in each row."""
    faulty = (course.times >= course.onset) & bool(course.fault)
    labels = pd.Categorical.from_codes(faulty.astype(int), [HEALTHY, course.fault.name if course.fault else ""])
    columns = {"run": course.run, "time": course.times, **dict(zip(names, readings.T, strict=True))}
    return pd.DataFrame(columns | {"fault": labels, "fault_size": course.sizes})
