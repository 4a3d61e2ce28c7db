"""DataFrames, and the files that hold typed columns, as grids of cells."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from faultsmith.errors import InputError
from faultsmith.records.tables.grid import MOST_CELLS, TEXT, TOP_ROWS, Grid, check_size

PARQUET = {".parquet", ".pq"}


def read_arrays(path: Path) -> pd.DataFrame:
    """Read a Parquet or NPZ file, whose size on disk says little about its size in memory."""
    try:
        if path.suffix.lower() in PARQUET:
            with pyarrow.parquet.ParquetFile(path) as table:
                check_size(table.metadata.num_rows, table.metadata.num_columns)
                return table.read().to_pandas(split_blocks=True, self_destruct=True)
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if (size := sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())) > 8 * MOST_CELLS:
                raise InputError(f"this unpacks to {size / 1e9:.1f} GB, past the limit of {MOST_CELLS:,} cells")
            arrays = {}
            for name, array in archive.items():
                if np.ndim(array):
                    check_size(len(array), len(archive))
                    arrays[name] = array
            return pd.DataFrame(arrays, copy=False)
    except InputError:
        raise
    except (ValueError, OSError, MemoryError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"this is not a {path.suffix} table with one plain array a column ({error})") from None


def frame_grid(frame: pd.DataFrame) -> Grid:
    """See a DataFrame as a table, with its index among the columns. Two levels of names are a tag and its unit."""
    index = with_index(frame.index, frame.columns.tolist())
    names = [
        " ".join([str(name[0]), *(f"({unit})" for unit in name[1:2] if unit)]) if isinstance(name, tuple) else str(name)
        for name in [*index, *frame.columns]
    ]
    arrays = [*(level.array for level in index.values()), *(column.array for _, column in frame.items())]
    rows = pd.RangeIndex(1, len(frame) + 1)

    def cells(position: int, count: int | None = None) -> pd.Series:
        column = pd.Series(arrays[position][:count], rows[:count], copy=False).infer_objects()
        return column if column.dtype.kind in "biufmM" else column.astype(object).astype(TEXT)

    def body(skip: int, width: int, positions: list[int], numeric: list[int]) -> pd.DataFrame:
        check_size(len(frame), len(positions))
        return pd.DataFrame({position: cells(position) for position in positions}, copy=False).iloc[max(skip - 1, 0) :]

    first = [cells(position, TOP_ROWS).astype(TEXT).fillna("").tolist() for position in range(len(names))]
    return Grid([names, *map(list, zip(*first, strict=True))], body, named=True)


def with_index(index: pd.Index, columns: Sequence[Any]) -> dict[Any, pd.Index]:
    """Return by name the levels of an index that are data: those with a name, and a clock."""
    levels = [index.get_level_values(level) for level in range(index.nlevels)] if index.nlevels > 1 else [index]
    levels = [level.to_timestamp() if isinstance(level, pd.PeriodIndex) else level for level in levels]
    named = {"time" if level.name is None and level.dtype.kind in "mM" else level.name: level for level in levels}
    return {name: level for name, level in named.items() if name is not None and name not in columns}
