"""Solve a process's equations into a table of runs."""

from collections.abc import Iterator

import pandas as pd

from faultsmith.calibration.recordings import hidden_plant
from faultsmith.commands.reactor.tables import run_frames
from faultsmith.errors import InputError
from faultsmith.plants.loading import load_process
from faultsmith.progress import progress
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import draw_conditions, simulate_runs, stream
from faultsmith.settings.commands import SimulateCommand
from faultsmith.settings.data import AgedData, TableData

CHUNK = 8192  # runs held at once


def frames(settings: SimulateCommand) -> Iterator[pd.DataFrame]:
    """Yield the table in pieces."""
    process, rng = load_process(settings.process), stream(settings.seed, "simulate")
    if isinstance(settings.data, TableData):
        raise InputError("simulate solves the equations as written; for calibrated ones, train and then generate")
    if isinstance(settings.data, AgedData):
        process = hidden_plant(process, settings.data)
    conditions = draw_conditions(process, settings.region or "observed", settings.short_runs, rng, settings.conditions)

    def batches() -> Iterator[Runs]:
        with progress("Simulating", len(conditions)) as advance:
            for start in range(0, len(conditions), CHUNK):
                advance(start)
                yield simulate_runs(process, conditions[start : start + CHUNK], rng)

    return run_frames(process, batches(), settings)
