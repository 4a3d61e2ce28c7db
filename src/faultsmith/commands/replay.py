"""`faultsmith replay`: one unbroken free run of a record by a calibrated process."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from faultsmith.calibration.calibrate import Z90
from faultsmith.calibration.history import History, read_history
from faultsmith.calibration.replay import Change, replay
from faultsmith.calibration.stored import open_plant
from faultsmith.commands.delivery import deliver
from faultsmith.errors import InputError
from faultsmith.plants.channels import is_number
from faultsmith.plants.faults import HEALTHY
from faultsmith.plants.plant import Plant
from faultsmith.reporting.report import number
from faultsmith.settings.commands import ReplayCommand

log = logging.getLogger(__name__)


def frames(settings: ReplayCommand) -> Iterator[pd.DataFrame]:
    """Yield a run at a time, and then log the errors."""
    plant = open_plant(settings.checkpoint)
    history, found = read_history(plant, settings.file, settings.table, every_sensor=False)
    change, stamps = _change(plant, history, settings), found.written_times()
    changed, controlled = bool(change.fault or change.conditions), [each.output for each in plant.controllers]
    predicted = [each for each in plant.channels if each not in plant.inputs or each.name in controlled]
    compared = [each for each in predicted if each.name in found.names and not changed]
    sums = np.zeros((3, len(compared)))
    runs = replay(plant, history, settings.opening_rows, change, settings.seed)
    for label, run in zip(found.labels, runs, strict=True):
        columns: dict[str, Any] = {"run": label, "time": stamps[run.rows]}
        columns |= zip(plant.names, run.values.T, strict=True)
        extra = {}
        for each, at in zip(predicted, plant.columns(predicted), strict=True):
            value, reach = run.values[:, at], Z90 * run.spread[:, at]
            low, high = (-np.inf, np.inf) if each.measured else each.limits  # a reading may pass a limit
            extra[f"{each.name}_low"], extra[f"{each.name}_high"] = np.clip([value - reach, value + reach], low, high)
            if changed:
                extra[f"{each.name}_effect"] = value - run.unchanged[:, at]
            elif each in compared:
                error = extra[f"{each.name}_error"] = value - found.values[run.rows, found.names.index(each.name)]
                sums[:, compared.index(each)] += (
                    np.isfinite(error).sum(),
                    np.nansum(error**2),
                    (abs(error) <= reach).sum(),
                )
        if change.fault:
            extra |= {"fault": np.where(run.course != 0, change.fault.name, HEALTHY), "fault_size": run.course}
        yield pd.DataFrame(columns | {name: column for name, column in extra.items() if name not in columns})
    for each, (count, squares, inside) in zip(compared, sums.T, strict=True):
        if count:
            error = f"{number(np.sqrt(squares / count))} {each.unit}".strip()
            share = 100 * inside / count
            log.info(
                "%s: RMSE %s on %d readings, %.0f %% of them within the 90 %% band", each.name, error, count, share
            )


def _change(plant: Plant, history: History, settings: ReplayCommand) -> Change:
    fault, spans = plant.fault(settings.fault), plant.spec["conditions"]
    for name, value in settings.conditions.items():
        if name not in spans:
            raise InputError(f"unknown condition {name!r}; the process has {', '.join(spans) or 'none'}")
        if not (is_number(value) and np.min(spans[name]) <= value <= np.max(spans[name])):
            raise InputError(f"conditions.{name} must be a number within {spans[name]}, not {value!r}")
    if not 0 <= (settings.onset or 0) <= history.times.max():
        raise InputError(
            f"onset={settings.onset:g} lies outside the record, 0 to {history.times.max():g} {plant.time_unit}"
        )
    if np.diff(history.drivers[:, len(plant.inputs) :], axis=0)[~history.fresh[1:]].any():
        log.warning("Conditions change within a run; their means are used")
    size = 0.0 if not fault else np.mean(fault.size) if settings.size is None else fault.checked(settings.size)
    return Change(settings.conditions, fault, float(size), settings.onset, settings.ramp or 0.0)


def run(settings: ReplayCommand, folder: Path) -> None:
    """Write the table."""
    deliver(frames(settings), settings, folder, "replayed.csv")
