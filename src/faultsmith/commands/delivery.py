"""Write the table that a command makes."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from faultsmith.config import Config, leaves
from faultsmith.errors import InputError
from faultsmith.records.writing import write_table
from faultsmith.training.folders import OUTPUTS, note_settings

log = logging.getLogger(__name__)
FOLDERS_OF_TABLES = ("file", "inputs", "opening", "data.path")


def deliver(frames: Iterable[pd.DataFrame], settings: Config, folder: Path, default_name: str) -> None:
    """Write a command's table to `out`, or into its folder, unless that would replace a file that it reads."""
    path = Path(str(settings["out"])).expanduser() if settings["out"] else folder / default_name
    for key, value in leaves(settings):
        if isinstance(value, str) and key not in OUTPUTS:
            source = os.path.realpath(os.path.expanduser(value))  # noqa: PTH111
            if source == str(path.resolve()):
                raise InputError(f"out={path} would overwrite {key}={value}")
            if source == str(path.resolve().parent) and key in FOLDERS_OF_TABLES:
                raise InputError(f"out={path} would lie among the tables of {key}={value}; write it elsewhere")
    write_table(path, frames)
    note_settings(folder, settings)
    log.info("Wrote %s", path)
