"""Putting rows in order of run and time, without merging what are really different runs."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.grid import check_size
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.record import Readings

MOST_CORRECTED = 0.1  # share of the times at which a sensor may be given two values


def put_in_order(readings: Readings, held: Collection[str], notes: Notes) -> Readings:
    """Return the rows by run, each run with strictly rising times. `held` names the columns that step."""
    if (np.diff(readings.runs) < 0).any():
        readings = readings.take(np.argsort(readings.runs, kind="stable"))
    same_run = np.diff(readings.runs) == 0
    steps = np.diff(readings.times)
    if (steps[same_run] > 0).all():
        return readings
    _refuse_clock_change(readings, same_run)

    order = np.lexsort((readings.times, readings.runs))
    ordered = readings.take(order)
    ordered_steps, apart = np.diff(ordered.times), np.abs(np.diff(order)) > 1
    # A row that was merely out of place falls into a hole. The rows of a clock that began again
    # crowd in between rows from elsewhere in the file, many times for each turn of the clock.
    turns = min((steps[same_run] < 0).sum(), (steps[same_run] > 0).sum())
    crowded = same_run & apart & (ordered_steps > 0) & (ordered_steps < 0.6 * np.median(np.abs(steps[same_run])))
    if turns and crowded.sum() > 3 * turns:
        raise _clash(ordered, crowded.argmax(), "overlap in time")
    if (steps[same_run] < 0).any():
        notes.say("Sorted the rows by time.")
    return _merge_repeats(ordered, same_run & (ordered_steps == 0), apart, held, notes)


def interleave(parts: Sequence[Readings]) -> Readings:
    """Put tags that each have their own ordered times into rows, one for each time at which any was logged."""
    times, stamps, runs, rows = (
        np.concatenate([getattr(part, key) for part in parts]) for key in ("times", "stamps", "runs", "rows")
    )
    order = np.lexsort((times, runs))
    begins = np.r_[True, (np.diff(times[order]) != 0) | (np.diff(runs[order]) != 0)]
    firsts, places = order[begins], np.empty(len(order), int)
    places[order] = np.cumsum(begins) - 1
    check_size(len(firsts), len(parts))
    values: dict[str, np.ndarray] = {}
    for part, own in zip(parts, np.split(places, np.cumsum([len(part.runs) for part in parts])), strict=False):
        for name, column in part.values.items():
            if name not in values:
                values[name] = np.full(len(firsts), "" if column.dtype == object else np.nan, column.dtype)
            given = _is_given(column)
            values[name][own[given]] = column[given]
    times, stamps, runs, rows = (array[firsts] for array in (times, stamps, runs, rows))
    return replace(parts[0], values=values, times=times, stamps=stamps, runs=runs, rows=rows)


def _refuse_clock_change(readings: Readings, same_run: np.ndarray) -> None:
    """Where summer time ends, a local clock steps back at night by an hour, less its usual step."""
    if readings.stamps.dtype.kind != "M" or readings.zone is not None:
        return
    hours = np.diff(readings.stamps) / np.timedelta64(1, "h")
    usual = np.median(hours[same_run])
    rest = 1 + hours * np.sign(usual)
    for index in np.flatnonzero(same_run & (hours * usual < 0) & (rest > 0) & (rest < min(5 * abs(usual), 0.6))):
        stamp = pd.Timestamp(readings.stamps[index])
        if stamp.hour in (23, 0, 1, 2, 3) and stamp.month in (3, 4, 9, 10, 11):
            raise InputError(
                f"the clock goes back an hour after {stamp} in row {readings.rows[index]}, as when summer time ends; "
                "name the plant's time zone, as in table.timezone=Europe/Oslo"
            )


def _merge_repeats(
    readings: Readings, repeats: np.ndarray, apart: np.ndarray, held: Collection[str], notes: Notes
) -> Readings:
    """Merge rows of one time. Where they differ the later wins, unless they look like rows of different times.

    `repeats` and `apart` (row - 1,) mark the rows that share the time of the one before, and those not written next.
    """
    if not repeats.any():
        return readings
    begins = np.r_[True, ~repeats]
    firsts, group = np.flatnonzero(begins), np.cumsum(begins) - 1
    merged = readings.take(firsts)
    scattered = np.isin(np.arange(len(firsts)), group[1:][repeats & apart])
    for name, column in readings.values.items():
        known = np.flatnonzero(_is_given(column) if column.dtype == object else np.isfinite(column))
        same_time = np.diff(group[known]) == 0
        last = known[np.append(~same_time, True)[: len(known)]]
        merged.values[name][group[last]] = column[last]
        differing = np.unique(group[known[1:][same_time & (column[known[1:]] != column[known[:-1]])]])
        if column.dtype == object or not len(differing):
            continue
        too_many = name not in held and len(differing) > max(MOST_CORRECTED * len(firsts), len(firsts) > 1)
        if too_many or scattered[differing].any():
            clashing = differing[scattered[differing].argmax()]
            raise _clash(readings, firsts[clashing], f"have the same time but differ in {name}")
        notes.count("Took the later of two values at", len(differing), "time", f"of {name}")
    notes.count("Merged", repeats.sum(), "row", "into another of the same time")
    return merged


def _is_given(column: np.ndarray) -> np.ndarray:
    return column != "" if column.dtype == object else ~np.isnan(column)


def _clash(readings: Readings, index: int, how: str) -> InputError:
    first, second = sorted(readings.rows[index : index + 2])
    other_causes = "the clocks were put back (set table.timezone), or the times are rounded too coarsely"
    if readings.ids is None:
        return InputError(
            f"rows {first} and {second} {how}. If the clock restarts for each run, add a run column "
            f"or name it in table.columns.run; otherwise {other_causes}"
        )
    run = readings.ids[readings.runs[index]]
    return InputError(f"rows {first} and {second} of run {run} {how}: two runs share the id, {other_causes}")
