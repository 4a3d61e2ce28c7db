"""Time the table reader beside pandas.read_csv on a clean CSV: python benchmarks/reading.py [--rows N]."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from faultsmith.records.tables import Column, read_record

NAMES = ["CO", "H2O", "CO2", "H2", "T", "Tc", "q", "f", "f_Ea"]
DT = 0.1


def write_table(path: Path, rows: int, rows_a_run: int) -> None:
    run, step = np.divmod(np.arange(rows), rows_a_run)
    values = np.random.default_rng(0).uniform(1, 9, (len(NAMES), rows)).round(6)
    table = pa.table({"run": run, "time": (step * DT).round(1), **dict(zip(NAMES, values, strict=True))})
    with path.open("wb") as file:
        file.write(",".join(table.column_names).encode() + b"\n")
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def cpu_seconds(job: Callable[[], object]) -> float:
    """CPU time, summed over threads, so that neither spare cores nor other programs sway the ratio."""
    start = time.process_time()
    job()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    columns = [Column(name, "", (0, 10)) for name in NAMES]
    print(f"{arguments.rows:,} rows; CPU seconds, best of {arguments.repeats}")
    print(f"{'table':<18}{'read_csv':>10}{'read_record':>13}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, rows_a_run in (("runs of 100 rows", 100), ("one long record", arguments.rows)):
            write_table(path, arguments.rows, rows_a_run)
            jobs = partial(pd.read_csv, path), partial(read_record, path, columns, DT, "min")
            theirs, ours = np.min([[cpu_seconds(job) for job in jobs] for _ in range(arguments.repeats)], axis=0)
            print(f"{name:<18}{theirs:>10.2f}{ours:>13.2f}{ours / theirs:>7.2f}")


if __name__ == "__main__":
    main()
