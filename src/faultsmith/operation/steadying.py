"""Fit the autoregression so that it stays where the plant runs. On a short record, a rich one can run away."""

import numpy as np
import torch

from faultsmith.operation.autoregression import Linear, Rows, filled, fit_linear, likeness, on_off
from faultsmith.operation.network import RowDenoiser
from faultsmith.operation.writer import Writer
from faultsmith.plants.plant import Plant
from faultsmith.records.history import History

ROWS_A_TERM = (25, 100, 400, 10**9)  # ever more sparing; the last leaves each tag its own level alone
STRETCHES, STRETCH = 10, 2000  # of a trial run, and the rows in each
RAMPING = 0.8  # the correlation of a tag's changes with a switch
MOST_STRAYED = 0.35  # the share of a stretch that a tag may spend outside its recorded range


def plain_writer(linear: Linear, rows: Rows) -> Writer:
    """Return a writer with no trained network: modes come as they were counted, and innovations independently."""
    with torch.random.fork_rng([]):
        network = RowDenoiser(rows.modes.shape[1], linear.habits.resting, 1)
    network.prepare(*map(torch.from_numpy, (rows.features, rows.leeway, rows.modes, rows.known, rows.mirrors)))
    network.say.zero_()
    return Writer(linear, network)


def fit_steady(history: History, plant: Plant | None, gaussian: bool = False) -> tuple[Linear, Rows]:
    """Return the richest fit whose free run keeps to the record's range."""
    if _ramps_with_a_switch(filled(history)[0]):  # a trial would throw the switch blindly, and so always stray
        return fit_linear(history, plant, gaussian, ROWS_A_TERM[0])
    low, high = np.nanmin(history.healthy.values, axis=0), np.nanmax(history.healthy.values, axis=0)
    slack = 1e-6 * np.maximum(np.abs(low), np.abs(high))
    for rows_a_term in ROWS_A_TERM:
        linear, rows = fit_linear(history, plant, gaussian, rows_a_term)
        run = plain_writer(linear, rows)(STRETCHES * STRETCH, np.random.default_rng(0))
        strayed = ((run < low - slack) | (run > high + slack)).reshape(STRETCHES, STRETCH, -1).mean(1).max(0)
        if (strayed[np.isnan(linear.habits.moves[: len(low), 0])] <= MOST_STRAYED).all():
            break
    return linear, rows


def _ramps_with_a_switch(values: np.ndarray) -> bool:
    """Whether a tag of a record (step, tag) rises or falls for as long as a switch is on, as a pumped level does."""
    return bool((likeness(np.diff(values, axis=0), values[:-1, on_off(values)]) > RAMPING).any())
