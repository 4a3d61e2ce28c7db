"""Simpler sources of healthy records, which the diffusion model has to beat. None sees the held-out steps."""

from collections.abc import Callable
from functools import partial

import numpy as np

from faultsmith.operation.autoregression import filled, held_out
from faultsmith.operation.steadying import fit_steady, plain_writer
from faultsmith.plants.plant import Plant
from faultsmith.records.history import History

Source = Callable[[int, np.random.Generator], np.ndarray]  # gives so many rows (row, tag)
BLOCK = 100  # rows
MATCHES = 12  # the nearest rows, from one of which the bootstrap carries on


def autoregression(history: History, plant: Plant | None) -> Source:
    """Return the sparse autoregression with Gaussian innovations. It keeps each tag's resolution and bounds."""
    linear, taught = fit_steady(history, plant, gaussian=True)
    # Rounded at every row, a switch would never leave its level.
    smooth = linear.habits._replace(grid=0 * linear.habits.grid, levels=np.nan * linear.habits.levels)
    writer = plain_writer(linear._replace(habits=smooth), taught)
    return lambda rows, rng: linear.habits.rounded(writer(rows, rng))


def bootstrap(history: History, block: float = BLOCK) -> Source:
    """Return a bootstrap with blocks of about so many rows. Each begins where the record is like the last one's end."""
    values, unseen = filled(history)[0], held_out(len(history.healthy))
    leads_on = ~unseen[:-1] & ~unseen[1:] & np.isfinite(history.healthy.spans[1:])
    places = np.c_[values, np.diff(values, axis=0, prepend=values[:1]) / 3]
    places /= places.std(0) * np.repeat([1, 3], values.shape[1]) + 1e-300
    return partial(_blocks, values, places, np.r_[leads_on, False], block)


def _blocks(
    values: np.ndarray, places: np.ndarray, leads_on: np.ndarray, block: float, rows: int, rng: np.random.Generator
) -> np.ndarray:
    starts, ends = np.flatnonzero(leads_on), np.flatnonzero(~leads_on)
    taken = [int(rng.choice(starts))]
    while len(taken) < rows:
        offered = rng.choice(starts, 4000)
        distances = np.square(places[offered] - places[taken[-1]]).sum(1) + 1e9 * (np.abs(offered - taken[-1]) < 10)
        row = offered[rng.choice(np.argpartition(distances, MATCHES)[:MATCHES])]
        taken += range(row + 1, 1 + min(row + rng.geometric(1 / block), ends[np.searchsorted(ends, row)]))
    return values[taken[:rows]]
