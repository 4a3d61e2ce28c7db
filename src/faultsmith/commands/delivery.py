"""Write the table that a command makes."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.writing import write_table
from faultsmith.settings.commands import Tabulating
from faultsmith.settings.schema import leaves
from faultsmith.training.folders import OUTPUTS, note_settings

log = logging.getLogger(__name__)
FOLDERS_OF_TABLES = ("file", "inputs", "opening")


def deliver(frames: Iterable[pd.DataFrame], settings: Tabulating, folder: Path, default_name: str) -> None:
    """Write a command's table to `out`, or into its folder, unless that would replace a file that it reads."""
    write_table(path := destination(settings, "out", folder / default_name), frames)
    note_settings(folder, settings)
    log.info("Wrote %s", path)


def destination(settings: Tabulating, setting: str, default: Path) -> Path:
    """Return the file that a setting names, or else `default`. One that the command reads is refused."""
    path = Path(given).expanduser() if (given := getattr(settings, setting)) else default
    for key, value in leaves(settings.plain()):
        if isinstance(value, str) and key not in OUTPUTS:
            source = os.path.realpath(os.path.expanduser(value))  # noqa: PTH111
            if source == str(path.resolve()):
                raise InputError(f"{setting}={path} would overwrite {key}={value}")
            if source == str(path.resolve().parent) and key in FOLDERS_OF_TABLES:
                raise InputError(f"{setting}={path} would lie among the tables of {key}={value}; write it elsewhere")
    return path
