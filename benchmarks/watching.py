"""Time a monitor of `jacketed` on a day, a year and ten years of minutes, against pandas.read_csv, and on one row."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from commands import command, export

import faultsmith


def fastest(function, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def record(path, rows, **fault):
    export(rows, **fault).to_csv(path, index=False)


def main():
    record("healthy.csv", 10_080)
    settings = ["process=jacketed", "data=table", "data.path=healthy.csv", "logger=csv"]
    trained = Path(sys.argv[1]) if sys.argv[1:] else faultsmith.train("monitor", "monitor", overrides=settings).folder
    print("Rows | read_csv (s) | Python (s) | Command line (s) | Most memory (GB)")
    for rows in (1440, 525_600, 5_256_000):
        record(path := f"{rows}.csv", rows, fault="fouling", size=0.1, onset=0.9 * rows)
        repeats = 3 if rows < 1e6 else 1
        running, peak = min(command("monitor", f"checkpoint={trained}", f"file={path}") for _ in range(repeats))
        reading = fastest(lambda path=path: pd.read_csv(path), repeats)
        calling = fastest(lambda path=path: faultsmith.monitor(trained, path), repeats)
        print(f"{rows:,} | {reading:.3f} | {calling:.2f} | {running:.2f} | {peak:.2f}")
    monitor, table = faultsmith.Monitor(trained), pd.read_csv("1440.csv")
    for name, rows in (
        ("dictionary", table.to_dict("records")),
        ("DataFrame", [table[at : at + 1] for at in table.index]),
    ):
        monitor.reset()
        times = [fastest(lambda row=row: monitor.update(row), 1) for row in rows]
        print(f"One row, as a {name}: median {1000 * np.median(times):.2f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
