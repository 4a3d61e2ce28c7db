"""`faultsmith predict`: an absorber's outlets, or a flowsheet's streams, for new inlets or set-points."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from faultsmith.commands.delivery import deliver
from faultsmith.commands.families import family_module
from faultsmith.settings.commands import PredictCommand
from faultsmith.training import checkpoints


def frames(settings: PredictCommand, folder: Path | None = None) -> Iterator[pd.DataFrame]:
    """Yield the table in pieces. What else a model can show goes into `folder`."""
    checkpoint = checkpoints.load(
        settings.checkpoint, checkpoints.DYNAMICS, checkpoints.SURROGATE, trust=settings.trusted
    )
    return family_module(checkpoint.about["process"], "predict").frames(checkpoint, settings, folder)


def run(settings: PredictCommand, folder: Path) -> None:
    """Write the table."""
    deliver(frames(settings, folder), settings, folder, "predictions.csv")
