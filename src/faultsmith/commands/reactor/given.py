"""The openings and inputs that a user gives for generated runs."""

import logging
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from faultsmith.commands.reactor.tables import continues
from faultsmith.errors import InputError
from faultsmith.plants.process import Process
from faultsmith.records.tables import Source
from faultsmith.records.windows import read_windows
from faultsmith.settings.commands import GenerateCommand

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Given:
    """Runs (time, channel) of any length that are NaN where the user fixed nothing, and their names in the tables."""

    runs: list[Tensor]
    names: list[str]

    def take(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """Return the chosen runs (run, time, channel), padded with NaN, and their lengths (run,)."""
        runs = [self.runs[index] for index in chosen.tolist()]
        return pad_sequence(runs, batch_first=True, padding_value=torch.nan), torch.tensor(list(map(len, runs)))


def read_given(process: Process, settings: GenerateCommand) -> Given:
    """Read the tables `opening` and `inputs`. With neither, there is one run, and all of it is free."""
    states, rows = len(process.states), settings.opening_rows
    given = Given([torch.full((process.rows, len(process.channels)), torch.nan, dtype=torch.float64)], [])
    one_table = settings.opening == settings.inputs
    if settings.opening:
        if rows >= process.rows:
            raise InputError(f"opening_rows must be less than a run's {process.rows} rows")
        if rows > 1 and process.measured != process.names:
            raise InputError("a process with unmeasured states can only be given its first row: opening_rows=1")
        given = _stretches(process, settings, settings.opening, process.measured, process.rows if one_table else rows)
        for run in given.runs:
            run[:1] = process.fill_starts(run[None, :1])[0]
            run[rows:, : states if one_table else None] = torch.nan
    elif rows != 1:
        raise InputError("opening_rows needs a table: give opening=FILE")
    if one_table:
        return given
    # A run has one opening, however long it is and whatever gaps it has.
    openings: dict[str, Tensor] = {}
    for name, run in zip(given.names or [""], given.runs, strict=True):
        openings.setdefault(name, pad(run[:rows], (0, 0, 0, process.rows - rows), value=torch.nan))
    if not settings.inputs:
        return Given(list(openings.values()), list(openings))
    given = _stretches(process, settings, settings.inputs, process.names[states:], process.rows)
    if len(openings) > 1 and list(dict.fromkeys(given.names)) != list(openings):
        raise InputError("inputs and opening must hold the same runs in the same order, or opening only one")
    for name, run in zip(given.names, given.runs, strict=True):
        run[:rows, :states] = openings.get(name, next(iter(openings.values())))[:rows, :states]
    return given


def _stretches(process: Process, settings: GenerateCommand, path: Source, names: list[str], shortest: int) -> Given:
    """Read the channels `names` of a table as its stretches without a gap, each of `shortest` rows or more."""
    windows, values, _ = read_windows(process, path, names, settings.table, shortest=1)
    firsts = np.flatnonzero(~continues(process, windows))
    rows = process.limited(values)[torch.arange(process.rows) < torch.from_numpy(windows.lengths)[:, None]]
    stretches = rows.split(np.add.reduceat(windows.lengths, firsts).tolist())
    kept = [index for index, stretch in enumerate(stretches) if len(stretch) >= shortest]
    if not kept:
        longest = max(map(len, stretches))
        raise InputError(f"{path}: no run has {shortest} rows without a gap; the longest stretch has {longest}")
    if dropped := len(stretches) - len(kept):
        log.warning("%s: Dropped %d stretches shorter than %d rows", path, dropped, shortest)
    return Given([stretches[index].clone() for index in kept], [windows.labels[firsts[index]] for index in kept])
