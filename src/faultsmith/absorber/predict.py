"""Predict the absorber's outlets after a step to new inlets, with intervals."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from faultsmith.absorber.networks.ensemble import described_ensemble
from faultsmith.absorber.networks.intervals import average
from faultsmith.absorber.runs import table_columns
from faultsmith.absorber.scores import long_table
from faultsmith.errors import InputError, NumericalError
from faultsmith.records.cases import read_cases
from faultsmith.settings.commands import PredictCommand
from faultsmith.training.checkpoints import Checkpoint

log = logging.getLogger(__name__)
CHUNK = 2000


def frames(checkpoint: Checkpoint, settings: PredictCommand, _: Path | None) -> Iterator[pd.DataFrame]:
    """Yield a row for each case, time and species. Without its outlets at the step, a column starts settled."""
    if settings.flowsheet or settings.target:
        raise InputError("flowsheet= and target= are for flowsheet surrogates, and this is an absorber model")
    network = checkpoint.fill(described_ensemble(checkpoint))
    column = network.column
    columns = table_columns(column.inputs[2:], optional=column.inputs[:2])
    given, labels = read_cases(settings, columns, column.spec["table"])
    cases = torch.from_numpy(np.stack([given.get(name, np.full(len(labels), np.nan)) for name in column.inputs], 1))
    usual, (low, high), extrapolated = network.input_mean.mean(0).cpu(), checkpoint.about["coverage"][0], 0
    for first in range(0, len(cases), CHUNK):
        inputs = cases[first : first + CHUNK]
        if (unknown := inputs.isnan()).any():
            settled = network.predict(inputs.where(~unknown, usual)).mean(0)[:, -1]
            inputs = inputs.where(~unknown, settled.clamp(low[:2], high[:2]).repeat(1, 2))
        values = dict(
            zip(("predicted", "low", "high"), average(network.predict(inputs), network.interval), strict=True)
        )
        if not values["high"].isfinite().all():
            raise NumericalError("the model gave values that are not finite")
        outside = checkpoint.is_extrapolated(inputs)
        extrapolated += int(outside.sum())
        table = long_table(column, {"run": labels[first : first + CHUNK]}, values)
        yield table.assign(extrapolated=outside.repeat_interleave(len(column.outputs)).numpy())
    if extrapolated:
        log.warning("%d cases lie beyond the runs trained on, and are marked extrapolated", extrapolated)
