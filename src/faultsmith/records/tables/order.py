"""Putting rows in order of run and time, without merging what are really different runs."""

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.readings import Readings


def put_in_order(readings: Readings, notes: Notes) -> Readings:
    """Return the rows by run, each run with strictly rising times."""
    if (np.diff(readings.runs) < 0).any():
        readings = readings.take(np.argsort(readings.runs, kind="stable"))
    same_run = np.diff(readings.runs) == 0
    steps = np.diff(readings.times)
    if (steps[same_run] > 0).all():
        return readings

    order = np.lexsort((readings.times, readings.runs))
    ordered = readings.take(order)
    ordered_steps = np.diff(ordered.times)
    # A row that was merely out of place falls into a hole. The rows of a clock that began again
    # crowd in between rows from elsewhere in the file, many times for each turn of the clock.
    turns = min((steps[same_run] < 0).sum(), (steps[same_run] > 0).sum())
    close = (ordered_steps > 0) & (ordered_steps < 0.6 * np.median(np.abs(steps[same_run])))
    crowded = same_run & close & (np.abs(np.diff(order)) > 1)
    if turns and crowded.sum() > 3 * turns:
        raise _clash(ordered, crowded.argmax(), "overlap in time")
    if (steps[same_run] < 0).any():
        notes.say("Sorted the rows by time.")
    return _merge_repeats(ordered, same_run & (ordered_steps == 0), notes)


def _merge_repeats(readings: Readings, repeats: np.ndarray, notes: Notes) -> Readings:
    """Merge rows of the same time that agree, or that fill each other's empty cells. `repeats` is (row - 1,)."""
    if not repeats.any():
        return readings
    firsts = np.flatnonzero(np.r_[True, ~repeats])
    merged = readings.take(firsts)
    for name, column in readings.values.items():
        if column.dtype == object:
            merged.values[name] = np.maximum.reduceat(column, firsts)
            continue
        merged.values[name] = np.fmax.reduceat(column, firsts)
        if (differs := np.fmin.reduceat(column, firsts) < merged.values[name]).any():
            raise _clash(readings, firsts[differs.argmax()], f"have the same time but differ in {name}")
    notes.count("Merged", repeats.sum(), "row", "into another of the same time")
    return merged


def _clash(readings: Readings, index: int, how: str) -> InputError:
    first, second = sorted(readings.rows[index : index + 2])
    other_causes = "the clocks were put back, or the times are rounded too coarsely"
    if readings.ids is None:
        return InputError(
            f"rows {first} and {second} {how}. If the clock restarts for each run, add a run column "
            f"or name it in table.columns.run; otherwise {other_causes}"
        )
    run = readings.ids[readings.runs[index]]
    return InputError(f"rows {first} and {second} of run {run} {how}: two runs share the id, {other_causes}")
