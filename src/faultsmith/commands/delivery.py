"""Write the table that a command makes."""

import logging
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from faultsmith.config import Config
from faultsmith.errors import InputError
from faultsmith.records.writing import write_table
from faultsmith.training.folders import save_settings

log = logging.getLogger(__name__)


def deliver(frames: Iterable[pd.DataFrame], settings: Config, folder: Path, default_name: str) -> None:
    """Write a command's table to `out`, or into its folder, unless that would replace a file that it reads."""
    path = Path(str(settings["out"])).expanduser() if settings["out"] else folder / default_name
    for key in ("file", "inputs", "opening", "checkpoint"):
        source = Path(str(settings.get(key))).expanduser().resolve()
        if settings.get(key) and source == path.resolve():
            raise InputError(f"out={path} would overwrite {key}={settings[key]}")
        if settings.get(key) and source == path.resolve().parent and key != "checkpoint":
            raise InputError(f"out={path} would lie among the tables of {key}={settings[key]}; write it elsewhere")
    write_table(path, frames)
    if not (folder / "config.yaml").exists():
        save_settings(folder, settings)
    log.info("Wrote %s", path)
