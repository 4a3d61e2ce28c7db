"""`faultsmith train`: fit, save and score one model."""

import logging
from dataclasses import replace
from pathlib import Path

from faultsmith import config
from faultsmith.errors import InputError
from faultsmith.settings.data import TableData
from faultsmith.settings.models import CddpmSettings, ModelSettings
from faultsmith.settings.training import TrainCommand
from faultsmith.training import fit

log = logging.getLogger(__name__)


def run(settings: TrainCommand, folder: Path) -> None:
    """Train in `folder`. A generator that is given a running plant's record becomes one of such records."""
    process, spec = settings.process, settings.model
    running = (
        process.get("controllers") or process.get("faults") or (process["name"] == "none" and "states" not in process)
    )
    if isinstance(spec, CddpmSettings) and isinstance(settings.data, TableData) and running:
        settings = replace(settings, model=_as_operation(spec))
        log.info("This is the record of a running plant, so the generator is model=operation")
    fit.run(settings, folder)


def _as_operation(spec: CddpmSettings) -> ModelSettings:
    usual, operation = (
        config.load("train", [f"model={name}"]).as_a(TrainCommand).model for name in (spec.name, "operation")
    )
    changed = {key: value for key, value in spec.plain().items() if value != usual.plain().get(key)}
    if foreign := [key for key in changed if key not in operation.plain()]:
        raise InputError(f"model.{foreign[0]} is for short runs; for a running plant's records, train model=operation")
    return replace(operation, **changed)
