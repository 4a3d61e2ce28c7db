"""What a table can come from: a file, a folder or a DataFrame."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from faultsmith.errors import InputError
from faultsmith.records.tables.frames import PARQUET, frame_grid, read_arrays
from faultsmith.records.tables.grid import Grid
from faultsmith.records.tables.notes import Notes, listed
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.text import read_text, text_grids
from faultsmith.records.tables.workbooks import EXCEL, sheet_grids

SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".prn", ".lvm", ".npz"} | EXCEL | PARQUET


@dataclass(frozen=True, eq=False)
class NamedFrame:
    """A DataFrame that stands among a job's settings where a path would, and is called `name` in messages."""

    name: str
    frame: pd.DataFrame

    def __str__(self) -> str:
        return self.name


Source: TypeAlias = str | Path | pd.DataFrame | NamedFrame


def is_folder(source: Source) -> bool:
    """Tell whether a source is a folder of tables."""
    return isinstance(source, str | Path) and Path(source).expanduser().is_dir()


def list_tables(source: Source, options: Options, notes: Notes) -> dict[str, Path | pd.DataFrame]:
    """Return by name the table itself, or a folder's tables with run_2 before run_10."""
    if isinstance(source, pd.DataFrame):
        return {"DataFrame": source}
    if isinstance(source, NamedFrame):
        return {source.name: source.frame}
    path = Path(str(source)).expanduser()
    files = [path]
    if path.is_dir():
        entries = sorted((entry for entry in path.iterdir() if not entry.name.startswith((".", "~$"))), key=_natural)
        files = [entry for entry in entries if _is_table(entry)]
        if not files:
            raise InputError(f"the folder {path} holds no table ({listed(sorted(SUFFIXES), most=20)})")
        if skipped := [entry.name for entry in entries if not _is_table(entry)]:
            notes.say(f"Skipped what is not a table: {listed(skipped, most=5)}.")
    elif not path.is_file():
        raise InputError(f"there is no file or folder {path}")
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    if megabytes > options.max_megabytes:
        raise InputError(
            f"{path} holds {megabytes:.4g} MB, past the limit of {options.max_megabytes:g} MB; "
            "split it, or raise table.max_megabytes if memory allows"
        )
    return {file.name: file for file in files}


def open_grids(table: Path | pd.DataFrame, options: Options, notes: Notes) -> list[Grid]:
    """Return the ways to see a table, the likeliest first."""
    if isinstance(table, pd.DataFrame):
        return [frame_grid(table)]
    if table.suffix.lower() in EXCEL:
        return sheet_grids(table, options)
    if table.suffix.lower() in {*PARQUET, ".npz"}:
        return [frame_grid(read_arrays(table))]
    return text_grids(read_text(table, options.encoding), notes)


def _is_table(entry: Path) -> bool:
    return entry.is_file() and entry.suffix.lower() in SUFFIXES and entry.stem.lower() not in ("readme", "license")


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]
