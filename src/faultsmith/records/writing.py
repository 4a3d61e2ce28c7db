"""Stream tables to CSV, Parquet or NPZ, atomically."""

import itertools
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from faultsmith.errors import InputError
from faultsmith.files import atomic

FORMULA = r"^(?![+-]?\d+(?:\.\d+)?$)(?=[=+\-@\t\r])"  # text that a spreadsheet would run


def write_table(path: Path, frames: Iterable[pd.DataFrame]) -> None:
    """Write frames with equal columns as one table, holding one in memory at a time."""
    writers = {".csv": _write_csv, ".parquet": _write_parquet, ".npz": _write_npz}
    if path.suffix.lower() not in writers or path.is_dir():
        raise InputError(f"out={path} must be a file ending in {', '.join(writers)}")
    with atomic(path) as scratch:
        scratch.touch()  # fail before the work, if the place cannot be written
        writers[path.suffix.lower()](scratch, iter(frames))


def _write_csv(path: Path, frames: Iterator[pd.DataFrame]) -> None:
    with path.open("wb") as file:
        for index, frame in enumerate(frames):
            write_csv(file, frame, header=not index)


def write_csv(file: BinaryIO, frame: pd.DataFrame, header: bool) -> None:
    """Append a frame to an open CSV file."""
    if header:
        names = _defuse(pd.Series(frame.columns.astype(str)))
        file.write(pd.DataFrame(columns=names).to_csv(index=False, lineterminator="\n").encode())
    columns = [cells if cells.dtype.kind in "biuf" else _as_text(cells) for _, cells in frame.items()]
    table = pa.table([pa.array(cells, from_pandas=True) for cells in columns], list(map(str, frame.columns)))
    csv.write_csv(table, file, csv.WriteOptions(include_header=False))


def _as_text(cells: pd.Series) -> np.ndarray | pd.Series:
    if cells.dtype.kind == "M":  # pandas would leave the time off a piece that holds only a midnight
        return cells.astype("string").str.replace(r"^(\d+-\d+-\d+)$", r"\1 00:00:00", regex=True)
    if cells.dtype.kind == "m":
        return cells.astype("string").str.removeprefix("0 days ")
    return _defuse(cells)


def _defuse(cells: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    return np.array([*(re.sub(FORMULA, "'", str(text)) for text in distinct), None], object)[codes]


def _write_parquet(path: Path, frames: Iterator[pd.DataFrame]) -> None:
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def _write_npz(path: Path, frames: Iterator[pd.DataFrame]) -> None:
    """An array's header needs its final length, so the pieces wait on disk until the last frame."""
    with (
        tempfile.TemporaryDirectory(dir=path.parent, prefix=path.name) as folder,
        zipfile.ZipFile(path, "w") as archive,
    ):
        pieces: dict[str, list[tuple[Path, np.dtype]]] = {}
        rows = 0
        for frame in frames:
            for index, name in enumerate(frame):
                values = frame[name].to_numpy()
                values = values.astype(str) if values.dtype == object else values
                (piece := Path(folder, f"{rows}-{index}")).write_bytes(values.tobytes())
                pieces.setdefault(str(name), []).append((piece, values.dtype))
            rows += len(frame)
        for name, column in pieces.items():
            dtype = np.result_type(*{dtype for _, dtype in column})
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array_header_1_0(
                    file, {"descr": dtype.str, "fortran_order": False, "shape": (rows,)}
                )
                for piece, own in column:
                    file.write(np.fromfile(piece, own).astype(dtype).tobytes())
