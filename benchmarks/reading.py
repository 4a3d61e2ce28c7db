"""Time the table reader beside pandas.read_csv: python benchmarks/reading.py [--rows N] [--tags N]."""

import argparse
import io
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from faultsmith.records.tables import Column, RowStream, read_log, read_record

PIECE, STREAMED = 10_000, 2000


def write_table(path: Path, rows: int, names: list[str], bad_cells: bool) -> None:
    """Write a historian's export of minutes. With `bad_cells`, each tag says Bad Input now and then."""
    rng = np.random.default_rng(0)
    values = pa.array(rng.uniform(1, 9, PIECE + len(names)).round(4)).cast(pa.string()).to_numpy(zero_copy_only=False)
    if bad_cells:
        values[PIECE // 2] = "Bad Input"
    cells = pa.array(values)
    with path.open("wb") as file:
        file.write(",".join(["time", *names]).encode() + b"\n")
        for first in range(0, rows, PIECE):
            minutes = np.arange(first, min(first + PIECE, rows))
            tags = {name: cells.slice(index, len(minutes)) for index, name in enumerate(names)}
            table = pa.table({"time": np.datetime64("2025", "s") + 60 * minutes} | tags)
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False, quoting_style="none"))


def cpu_seconds(job: Callable[[], object]) -> float:
    """CPU time, summed over threads, so that neither spare cores nor other programs sway the ratio."""
    start = time.process_time()
    job()
    return time.process_time() - start


def time_streams(path: Path, columns: list[Column]) -> None:
    """Print what one row costs as it comes."""
    frame = pd.read_csv(path, nrows=STREAMED, index_col="time", parse_dates=True)
    text, rows = frame.to_csv(), [frame.iloc[[row]] for row in range(len(frame))]
    jobs = {
        "a line": lambda: list(RowStream(columns, "min").lines(io.StringIO(text))),
        "a DataFrame": lambda: list(map(RowStream(columns, "min").convert, rows)),
    }
    for name, job in jobs.items():
        print(f"One row as {name}: {1e3 * cpu_seconds(job) / len(rows):.3f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=525_600)
    parser.add_argument("--tags", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    columns = [Column(f"TI{number}", "", (0, 10)) for number in range(arguments.tags)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        jobs = {
            "read_log": lambda: read_log(path, columns, "min"),
            "read_record": lambda: read_record(path, columns, 1, "min"),
            "read_csv": lambda: pd.read_csv(path, parse_dates=["time"], na_values="Bad Input"),
        }
        print(f"{arguments.rows:,} rows of {arguments.tags} tags; CPU seconds, best of {arguments.repeats}")
        print(f"{'table':<12}", *(f"{name:>12}" for name in jobs))
        for name, bad_cells in (("clean", False), ("bad cells", True)):
            write_table(path, arguments.rows, [column.name for column in columns], bad_cells)
            best = np.min([list(map(cpu_seconds, jobs.values())) for _ in range(arguments.repeats)], axis=0)
            print(f"{name:<12}", *(f"{seconds:>12.2f}" for seconds in best))
        time_streams(path, columns)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main()
