"""From readings at any times to even stretches. Times here are in ticks, that is, in rows of dt."""

from collections.abc import Sequence

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables.notes import Notes
from faultsmith.records.tables.readings import Readings
from faultsmith.records.tables.record import Column, Record, places_within
from faultsmith.records.tables.units import convert, measures

ON_TIME = 1e-3  # ticks; closer than this is rounding in the time column, and no cause to change a value
JITTER = 0.45  # share of a sampling step by which a late reading still belongs to its tick


def resample(
    readings: Readings, columns: Sequence[Column], dt: float, time_unit: str, max_gap: float, notes: Notes
) -> Record:
    """Return ordered readings as a Record without notes. The one run of a file without ids is labelled ""."""
    new_run = np.r_[True, np.diff(readings.runs) != 0]
    ticks = _since(readings.times, new_run) / dt
    steps = np.diff(ticks, prepend=0)
    usual = float(np.median(steps[~new_run])) if not new_run.all() else 1.0
    _check_pace(usual, dt, time_unit, max_gap, readings.time_unit_assumed)
    reach = JITTER * min(usual, 1)

    # Each piece between long gaps gets its own grid, so that a gap of a year costs no memory.
    new_piece = new_run | (steps > max_gap + reach)
    firsts = np.flatnonzero(new_piece)
    sizes = np.diff(firsts, append=len(ticks))
    local = _since(ticks, new_piece)
    values = np.array([readings.values[column.name] for column in columns]).T
    piece, offsets, starts = np.arange(len(firsts)), np.zeros(len(firsts)), np.r_[firsts, len(ticks)]

    if np.abs(local - places_within(sizes)).max() > ON_TIME or np.isnan(values).any():
        on_time = np.abs(local - local.round()) <= ON_TIME
        if not on_time.all() or abs(usual - 1) > ON_TIME:
            pace = "an uneven clock" if abs(usual - 1) < 0.1 else f"rows about {usual * dt:.2g} {time_unit} apart"
            notes.say(f"Resampled {pace} to {dt:g} {time_unit}.")
        short_gaps = ~new_piece & (steps > 1.5 * max(usual, 1))
        notes.count("Filled", short_gaps.sum(), "short gap", f"in the clock (table.max_gap={max_gap:g})")
        local = np.where(on_time, local.round(), local)
        values, grid_piece, grid_ticks = _onto_grid(values, local, sizes, columns, max_gap, reach, notes)
        if not len(values):
            raise InputError("there is no time at which all the columns have a reading")
        begins = np.flatnonzero(np.r_[True, (np.diff(grid_piece) != 0) | (np.diff(grid_ticks) != 1)])
        piece, offsets, starts = grid_piece[begins], grid_ticks[begins], np.r_[begins, len(values)]

    runs = readings.runs[firsts][piece]
    kept_runs = len(np.unique(runs))
    notes.count("Split runs at", len(runs) - kept_runs, "gap", f"longer than {max_gap * dt:g} {time_unit}")
    notes.count("Lost", new_run.sum() - kept_runs, "whole run", "to missing readings")
    labels = [readings.ids[run] if readings.ids else "" for run in runs]
    return Record(
        [column.name for column in columns], values, starts, labels, (ticks[firsts][piece] + offsets) * dt, []
    )


def _since(times: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """Return the time since the latest row that `begins` marks."""
    firsts = np.flatnonzero(begins)
    return times - np.repeat(times[firsts], np.diff(firsts, append=len(times)))


def _check_pace(usual: float, dt: float, time_unit: str, max_gap: float, unit_assumed: bool) -> None:
    too_coarse = usual > max_gap + JITTER
    if not (too_coarse or (unit_assumed and usual < 0.5)):
        return
    found = f"rows are {usual * dt:.3g} {time_unit} apart, but the process takes one every {dt:g} {time_unit}"
    setting = "table.columns.time.unit"
    if unit_assumed:
        for unit in ("second", "minute", "hour", "day", "millisecond"):
            if measures(unit, time_unit) and abs(convert(np.array(usual), "time", unit, time_unit) - 1) < 0.1:
                raise InputError(
                    f"{found}. The time looks like {unit}s; set {setting}={unit}, or {time_unit} if it is not"
                )
    if too_coarse:
        doubt = f"If the time is in another unit, such as seconds, set {setting}. " if unit_assumed else ""
        raise InputError(
            f"{found}. {doubt}If the data are that coarse, export them more finely, "
            f"or allow interpolation with table.max_gap={np.ceil(usual - JITTER):.0f}"
        )


def _onto_grid(
    values: np.ndarray,
    local: np.ndarray,
    sizes: np.ndarray,
    columns: Sequence[Column],
    max_gap: float,
    reach: float,
    notes: Notes,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample pieces of `sizes` rows at whole ticks; `local` (row,) is the time within the piece.

    Returns values (kept, column), pieces (kept,) and ticks (kept,), for the ticks that every column covers.
    """
    lengths = (local[np.cumsum(sizes) - 1] + reach).astype(int) + 1
    # All pieces lie on one axis, with room between them, so that each column takes one search.
    origins = np.cumsum(lengths + 2) - lengths
    row_piece, grid_piece = (np.repeat(np.arange(len(sizes)), counts) for counts in (sizes, lengths))
    grid_ticks = places_within(lengths)
    axis, grid = origins[row_piece] + local, origins[grid_piece] + grid_ticks

    sampled, kept = np.empty((len(grid), len(columns))), np.ones(len(grid), bool)
    for index, column in enumerate(columns):
        known = ~np.isnan(values[:, index])
        at, seen, piece = axis[known], values[known, index], row_piece[known]
        following = np.searchsorted(at, grid)
        before, after = np.maximum(following - 1, 0), np.minimum(following, len(at) - 1)
        nearest = np.where(grid - at[before] < at[after] - grid, before, after)
        near = np.abs(at[nearest] - grid) <= reach
        bridged = (before < after) & (piece[before] == piece[after]) & (at[after] - at[before] <= max_gap + reach)
        if column.held:
            sampled[:, index] = seen[np.where(near, nearest, before)]
        else:
            sampled[:, index] = np.where(bridged, np.interp(grid, at, seen), seen[nearest])
        kept &= near | bridged
        how = "by holding the last one" if column.held else "by interpolation"
        holes = (np.diff(np.flatnonzero(known)) - 1)[(np.diff(piece) == 0) & (np.diff(at) <= max_gap + reach)]
        notes.count("Filled", holes.sum(), "missing value", f"of {column.name} {how}")
        notes.count("Dropped", (~(near | bridged)).sum(), "row", f"with no reading of {column.name} close by")
    return sampled[kept], grid_piece[kept], grid_ticks[kept]
