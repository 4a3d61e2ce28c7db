"""`faultsmith simulate`: solve a process's equations into a table."""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from faultsmith.commands.delivery import deliver
from faultsmith.commands.families import family_module
from faultsmith.plants.recording import record_file
from faultsmith.settings.commands import SimulateCommand


def frames(settings: SimulateCommand) -> Iterator[pd.DataFrame]:
    """Yield the table in pieces."""
    if file := settings.process.get("file"):
        settings = replace(settings, process=record_file(settings.process) | {"file": file})
    if _wants_records(settings):
        return importlib.import_module("faultsmith.commands.reactor.records").frames(settings)
    return family_module(settings.process, "simulate").frames(settings)


def _wants_records(settings: SimulateCommand) -> bool:
    """Whether to run the plant as it is operated, and not short runs from a start-up that are classed by hazard."""
    process = settings.process
    if settings.rows or settings.fault is not None:
        return True
    if any(process.get(key) for key in ("outputs", "disturbances", "controllers", "delays", "faults")):
        return True
    return "programs" in process and "hazard" not in process["programs"]


def run(settings: SimulateCommand, folder: Path) -> None:
    """Write the table."""
    deliver(frames(settings), settings, folder, "runs.csv")
