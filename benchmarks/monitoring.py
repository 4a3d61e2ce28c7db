"""Train a monitor on a plant's healthy record, and score it on the plant's test records.

FOLDER holds the tables healthy, test and truth (run, time and truth, in the rows of test), as CSV or Parquet.
docs/results.md says where each plant's come from. Further arguments are settings of the training.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import pandas as pd

import faultsmith
from faultsmith.monitoring.events import score


def read(folder, name):
    path = next(folder.glob(f"{name}.*"))
    return pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("process")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, help="train on only the first so many healthy rows")
    parser.add_argument("--keep", type=Path, help="a folder for the training and verdicts.parquet")
    arguments, overrides = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        place, healthy = arguments.keep or Path(scratch, "monitor"), Path(scratch, "healthy.parquet")
        read(arguments.folder, "healthy")[: arguments.rows].to_parquet(healthy)
        settings = [f"process={arguments.process}", "data=table", f"data.path={healthy}", "logger=csv", *overrides]
        started = time.perf_counter()
        faultsmith.train("monitor", place, overrides=settings)
        seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        verdicts = faultsmith.monitor(place, read(arguments.folder, "test"))
        verdicts.to_parquet(place / "verdicts.parquet")
        columns = [verdicts[name].to_numpy() for name in ("run", "time", "alarm", "fault")]
        truth, known = read(arguments.folder, "truth")["truth"].to_numpy(object), faultsmith.Monitor(place).faults
    print(f"Training: {seconds:.0f} s, {peak:.1f} GB")
    for key, value in score(*columns, truth, known).items():
        print(f"{key:<36}{value:.4g}")


if __name__ == "__main__":
    main()
