"""`faultsmith simulate`: solve a process's equations into a table."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from faultsmith.commands.delivery import deliver
from faultsmith.commands.families import family_module
from faultsmith.config import Config


def frames(settings: Config) -> Iterator[pd.DataFrame]:
    """Yield the table in pieces."""
    return family_module(settings["process"], "simulate").frames(settings)


def run(settings: Config, folder: Path) -> None:
    """Write the table."""
    deliver(frames(settings), settings, folder, "runs.csv")
