"""Time a monitor of `jacketed` on a day, a year and ten years of minutes, against pandas.read_csv, and on one row."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import faultsmith

TAGS = ["time", "T", "C", "Tc", "Q", "Ti", "Tci", "T_set", "valve", "Qc"]


def fastest(function, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def record(path, rows, **fault):
    table = faultsmith.simulate(rows=rows, seed=rows, overrides=["process=jacketed"], **fault)[TAGS]
    table.round(dict.fromkeys(TAGS, 2) | {"C": 4}).astype({"time": int}).to_csv(path, index=False)


def peak_gigabytes(command):
    """A child's own figure would count this process's memory, which it starts from."""
    probe = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    probe += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)"
    return float(subprocess.run([sys.executable, "-c", probe, *command], check=True, capture_output=True).stdout)


def main():
    record("healthy.csv", 10_080)
    settings = ["process=jacketed", "data=table", "data.path=healthy.csv", "logger=csv"]
    trained = Path(sys.argv[1]) if sys.argv[1:] else faultsmith.train("monitor", "monitor", overrides=settings).folder
    print("Rows | read_csv (s) | Python (s) | Command line (s) | Most memory (GB)")
    for rows in (1440, 525_600, 5_256_000):
        record(path := f"{rows}.csv", rows, fault="fouling", size=0.1, onset=0.9 * rows)
        command = [sys.executable, "-m", "faultsmith", "monitor", f"checkpoint={trained}", f"file={path}"]
        repeats, peak = 3 if rows < 1e6 else 1, peak_gigabytes(command)
        reading = fastest(lambda path=path: pd.read_csv(path), repeats)
        calling = fastest(lambda path=path: faultsmith.monitor(trained, path), repeats)
        running = fastest(lambda command=command: subprocess.run(command, check=True, capture_output=True), repeats)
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
