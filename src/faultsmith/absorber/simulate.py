"""Simulate the absorber into a table with a row for each run."""

from collections.abc import Iterator

import pandas as pd
import torch

from faultsmith.absorber.column import Absorber
from faultsmith.errors import InputError
from faultsmith.records.simulation import stream
from faultsmith.settings.commands import SimulateCommand


def frames(settings: SimulateCommand) -> Iterator[pd.DataFrame]:
    """Yield the table, as `data.path` reads it."""
    if settings.conditions or settings.plot:
        raise InputError("the absorber takes no conditions or plot; its ranges are under process.synthetic")
    column = Absorber(settings.process)
    inputs, outlets = column.simulate(settings.short_runs, stream(settings.seed, "absorber"), bool(settings.noise))
    table = pd.DataFrame(torch.cat([inputs, outlets.flatten(1)], dim=1).numpy(), columns=column.inputs + column.outputs)
    table.insert(0, "run", table.index + 1)
    yield table
