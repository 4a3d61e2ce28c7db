"""From readings at any times to even stretches. Times here are in ticks, that is, in rows of dt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables.grid import check_size
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.numbers import SHUTDOWN
from faultsmith.records.tables.record import Column, Readings, Record, places_within
from faultsmith.records.tables.units import measures, scale_and_offset

ON_TIME = 1e-3  # ticks; closer than this is rounding in the time column, and no cause to change a value
JITTER = 0.45  # share of a sampling step by which a late reading still belongs to its tick
SPREADSHEET_DAYS = range(36526, 55153)  # 2000 to 2050, as a spreadsheet counts them
FINE = 0.6  # ticks between readings, below which they are averaged


@dataclass(frozen=True)
class _Axis:
    """All pieces on one axis, with room between them, so that each column takes one search."""

    rows: np.ndarray  # (row,) places on the axis
    row_pieces: np.ndarray
    ticks: np.ndarray  # (tick,) whole places on the axis
    tick_pieces: np.ndarray
    piece_runs: np.ndarray  # (piece,)
    usual: float  # the table's step
    max_gap: float


def resample(
    readings: Readings,
    columns: Sequence[Column],
    dt: float,
    time_unit: str,
    max_gap: float,
    sparse: bool,
    notes: Notes,
) -> Record:
    """Return ordered readings as a Record without notes. The one run of a file without ids is labelled ""."""
    new_run = np.r_[True, np.diff(readings.runs) != 0]
    ticks = _since(readings.times, new_run) / dt
    steps = np.diff(ticks, prepend=0)
    usual = (usual_step(readings) or dt) / dt
    check_time_unit(readings, usual, dt, time_unit)
    # A table of inputs alone may list only their changes.
    schedule = all(column.held for column in columns) and (
        not _is_periodic(steps[~new_run], usual) or (usual > max_gap and not readings.time_unit_assumed)
    )
    if usual > max_gap + JITTER and not schedule:
        doubt = "If the time is in another unit, such as seconds, set table.columns.time.unit. "
        raise InputError(
            f"{_pace(usual, dt, time_unit)}. {doubt * readings.time_unit_assumed}If the data are that coarse, "
            f"export them more finely, or allow interpolation with table.max_gap={np.ceil(usual - JITTER):.0f}"
        )
    reach = JITTER * min(usual, 1)

    # Each piece between long gaps gets its own grid, so that a gap of a year costs no memory.
    new_piece = new_run | ((steps > max_gap + reach) & (not schedule))
    firsts = np.flatnonzero(new_piece)
    sizes = np.diff(firsts, append=len(ticks))
    local = _since(ticks, new_piece)
    arrays = [readings.values[column.name] for column in columns]
    piece, offsets, starts = np.arange(len(firsts)), np.zeros(len(firsts)), np.r_[firsts, len(ticks)]

    if np.abs(local - places_within(sizes)).max() <= ON_TIME and all(np.isfinite(each).all() for each in arrays):
        values = np.array(arrays).T
    else:
        on_time = np.abs(local - local.round()) <= ON_TIME
        if not on_time.all() or abs(usual - 1) > ON_TIME:
            pace = "an uneven clock" if abs(usual - 1) < 0.1 else f"rows about {usual * dt:.2g} {time_unit} apart"
            notes.say(f"Resampled {pace} to {dt:g} {time_unit}{', by averaging' * (usual < FINE)}.")
        short_gaps = ~new_piece & (steps > 1.5 * max(usual, 1)) & (not schedule)
        notes.count("Filled", short_gaps.sum(), "short gap", f"in the clock (table.max_gap={max_gap:g})")
        local = np.where(on_time, local.round(), local)
        lengths = (local[np.cumsum(sizes) - 1] + reach).astype(int) + 1
        check_size(lengths.sum(), len(columns))
        origins, within = np.cumsum(lengths + 2) - lengths, places_within(lengths)
        row_pieces, tick_pieces = np.repeat(piece, sizes), np.repeat(piece, lengths)
        places = origins[row_pieces] + local, row_pieces, origins[tick_pieces] + within, tick_pieces
        axis = _Axis(*places, readings.runs[firsts], 0.0 if schedule else usual, max_gap)

        values, kept = np.empty((len(columns), len(within))), np.ones(len(within), bool)
        for index, column in enumerate(columns):
            values[index], covered = _sample(arrays[index], column, axis, sparse, notes)
            kept &= covered
        if not kept.any():
            raise InputError("there is no time at which all the columns have a reading")
        values, tick_pieces, within = (values if kept.all() else values[:, kept]).T, tick_pieces[kept], within[kept]
        begins = np.flatnonzero(np.r_[True, (np.diff(tick_pieces) != 0) | (np.diff(within) != 1)])
        piece, offsets, starts = tick_pieces[begins], within[begins], np.r_[begins, len(values)]

    runs = readings.runs[firsts][piece]
    kept_runs = len(np.unique(runs))
    notes.count("Split runs at", len(runs) - kept_runs, "gap", f"longer than {max_gap * dt:g} {time_unit}")
    notes.count("Lost", new_run.sum() - kept_runs, "whole run", "to missing readings")
    labels = [readings.ids[run] if readings.ids else "" for run in runs]
    return Record(
        [column.name for column in columns], values, starts, labels, (ticks[firsts][piece] + offsets) * dt, []
    )


def usual_step(readings: Readings) -> float | None:
    """Return the median time between rows, or between readings of the fullest column where each tag has a clock."""
    times, runs = readings.times, readings.runs
    if readings.own_clocks:
        numeric = (~np.isnan(column) for column in readings.values.values() if column.dtype != object)
        logged = max(numeric, key=np.count_nonzero)
        times, runs = times[logged], runs[logged]
    steps = np.diff(times)[np.diff(runs) == 0]
    return float(np.median(steps)) if len(steps) else None


def check_time_unit(readings: Readings, usual: float, dt: float, time_unit: str) -> None:
    """Refuse a clock without a unit whose `usual` step, in ticks, would be one tick in another unit."""
    if not readings.time_unit_assumed or not time_unit or 0.5 <= usual <= 3:
        return
    day_numbers = usual < 0.5 and int(readings.stamps[0]) in SPREADSHEET_DAYS
    for unit in ("second", "minute", "hour", "day", "millisecond"):
        fits = measures(unit, time_unit) and abs(usual * scale_and_offset("time", unit, time_unit)[0] - 1) < 0.1
        if fits or (day_numbers and unit == "day"):
            raise InputError(
                f"{_pace(usual, dt, time_unit)}. The time looks like {unit}s; "
                f"set table.columns.time.unit={unit}, or {time_unit} if it is not"
            )


def _pace(usual: float, dt: float, time_unit: str) -> str:
    return f"rows are {usual * dt:.3g} {time_unit} apart, but the process takes one every {dt:g} {time_unit}"


def _since(times: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """Return the time since the latest row that `begins` marks."""
    firsts = np.flatnonzero(begins)
    return times - np.repeat(times[firsts], np.diff(firsts, append=len(times)))


def _is_periodic(steps: np.ndarray, usual: float) -> bool:
    """Tell a tag that is logged at the table's pace from one that is logged now and then."""
    return bool((steps <= 1.5 * max(usual, 1)).sum() > 0.75 * len(steps))


def _sample(
    values: np.ndarray, column: Column, axis: _Axis, sparse: bool, notes: Notes
) -> tuple[np.ndarray, np.ndarray]:
    """Return a column at the ticks, and mark those (tick,) that it covers."""
    known = np.flatnonzero(np.isfinite(values))
    at, seen, piece = axis.rows[known], values[known], axis.row_pieces[known]
    logged = ~np.isnan(values)
    steps = np.diff(axis.rows[logged])[np.diff(axis.row_pieces[logged]) == 0]
    own = float(np.median(steps)) if len(steps) else np.inf
    periodic = bool(axis.usual) and _is_periodic(steps, axis.usual)
    # One reading in each of several short runs shows no pace, and is no sign of a slow tag.
    slow = not column.held and own > 1.5 * max(axis.usual, 1) and len(known) < len(axis.ticks) / 1.5
    reach = 0.5 if slow else JITTER * min(own if periodic else axis.usual or 1, 1)

    following = np.searchsorted(at, axis.ticks)
    before, after = np.maximum(following - 1, 0), np.minimum(following, len(at) - 1)
    nearest = np.where(axis.ticks - at[before] < at[after] - axis.ticks, before, after)
    near = np.abs(at[nearest] - axis.ticks) <= reach
    if slow and sparse:
        return np.where(near, seen[nearest], np.nan), np.ones(len(near), bool)
    if slow and axis.max_gap + JITTER < own < np.inf:
        raise InputError(
            f"{column.name} has a reading only every {own:.3g} rows, but this job needs one in each; "
            f"leave it out of the sensors, or allow interpolation with table.max_gap={np.ceil(own):.0f}"
        )

    shutdowns = np.cumsum(values == SHUTDOWN)[known]
    joined = (np.diff(piece) == 0) & (np.diff(at) <= axis.max_gap + reach) & (np.diff(shutdowns) == 0)
    covered = near | (bridged := (before < after) & np.append(joined, False)[before])
    if column.held:
        sampled = seen[np.where(near, nearest, before)]
        if not periodic:  # logged on change, so it holds until a word says otherwise or the run ends
            latest = np.maximum(np.searchsorted(axis.rows[logged], axis.ticks, "right") - 1, 0)
            same_run = axis.piece_runs[piece[before]] == axis.piece_runs[axis.tick_pieces]
            covered |= (following > 0) & same_run & np.isfinite(values[logged][latest])
    else:
        sampled = np.where(bridged, np.interp(axis.ticks, at, seen), seen[nearest])
    if periodic and own < FINE:
        sampled = _averaged(sampled, at, seen, column.held, axis)

    how = "by holding the last one" if column.held else "by interpolation"
    notes.count("Filled", (covered & ~near & _has_row(axis)).sum(), "missing value", f"of {column.name} {how}")
    notes.count("Dropped", (~covered).sum(), "row", f"with no reading of {column.name} close by")
    return sampled, covered


def _has_row(axis: _Axis) -> np.ndarray:
    """Mark the ticks (tick,) at which the table has a row."""
    marks = np.zeros(axis.ticks[-1] + 3, bool)
    marks[axis.rows.round().astype(int)] = True
    return marks[axis.ticks]


def _averaged(sampled: np.ndarray, at: np.ndarray, seen: np.ndarray, held: bool, axis: _Axis) -> np.ndarray:
    """Average the readings around each tick, or for an input, which acts until the next tick, those that follow it."""
    size = axis.ticks[-1] + 3
    reference, sums, counts = np.zeros(size), np.zeros(size), np.zeros(size)
    reference[axis.ticks] = sampled  # summing differences from it keeps a constant exact
    # A reading halfway between two ticks counts half to each.
    for shift in (ON_TIME,) if held else (0.5 - ON_TIME, 0.5 + ON_TIME):
        bins = (at + shift).astype(int)
        sums += np.bincount(bins, seen - reference[bins], size)
        counts += np.bincount(bins, minlength=size)
    # At the ends of a piece the readings lie to one side, so their mean would be that of another time.
    inside = (np.diff(axis.tick_pieces, prepend=-1) == 0) & (np.diff(axis.tick_pieces, append=-1) == 0)
    return np.where(inside | held, sampled + (sums / np.maximum(counts, 1))[axis.ticks], sampled)
