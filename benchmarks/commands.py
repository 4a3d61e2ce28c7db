"""Time every command, and its Python call once everything is imported, on small, usual and large inputs."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import faultsmith
from faultsmith.records.writing import write_table

# The model, the setting that sizes its data, that setting's usual value, and other settings.
TRAININGS = [
    ("pgcddpm", "data.train_runs", 130, ["trainer.max_steps=100"]),
    ("hybrid", "data.runs", 30, []),
    ("balanced", "data.samples", 2000, ["process=P04", "trainer.max_steps=1000"]),
]
# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)
print(status, usage.ru_maxrss)
"""


def command(*arguments):
    """Return seconds, GB, the exit status and what was printed."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "faultsmith", *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    code, peak = map(int, done.stdout.split())
    return time.perf_counter() - start, peak / 2**20, code, done.stderr


def row(label, arguments, call=None):
    elapsed, memory, code, errors = command(*arguments, *["out=out.parquet"] * (bool(call) and arguments[0] != "train"))
    if call and code:
        sys.exit(errors)
    start = time.perf_counter()
    if call:
        call()
    called = f"{time.perf_counter() - start:.2f}" if call else ""
    print(f"{label:<42} {elapsed:>8.1f} {memory:>6.2f} {called:>8}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generator", type=Path, help="a Pg-CDDPM; by default one is trained in outputs/benchmark")
    parser.add_argument("--largest", type=int, default=100_000)
    arguments = parser.parse_args()
    generator = (arguments.generator or faultsmith.train("pgcddpm", "outputs/benchmark").folder).absolute()
    largest = arguments.largest
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # Speed does not depend on how long these train.
        brief = ["experiment=smoke", "logger=csv"]
        faultsmith.train("gru", "gru", overrides=brief)
        faultsmith.train("hybrid", "hybrid", overrides=brief)
        faultsmith.train(
            "balanced", "balanced", overrides=["process=P04", "data.samples=200", "model.steps=300", "logger=csv"]
        )
        print(f"{'':<42} {'command':>8} {'GB':>6} {'Python':>8}")
        row("--help", ["--help"])
        row("train --help", ["train", "--help"])
        row("a mistyped option", ["train", "model.physics_wieght=1"])
        for process, sizes in (("wgs", (1, 130, largest)), ("daisy", (1, 130, largest)), ("P04", (1, 2000, 20_000))):
            faultsmith.simulate(1, overrides=[f"process={process}"])
            for size in sizes:
                options = [f"process={process}", "seed=7"]
                row(
                    f"simulate {process}, {size:,}",
                    ["simulate", f"runs={size}", *options],
                    partial(faultsmith.simulate, size, overrides=options),
                )
        for model, key, usual, more in TRAININGS:
            for size in (max(usual // 10, 8), usual, 10 * usual):
                options = [f"{key}={size}", "logger=csv", *more]
                row(
                    f"train {model}, {key}={size}",
                    ["train", f"model={model}", *options],
                    partial(faultsmith.train, model, overrides=[*options, "cache=unshared"]),  # so it simulates too
                )
        for size in (1, 512, largest // 10, largest):
            row(
                f"generate {size:,}",
                ["generate", f"checkpoint={generator}", f"runs={size}"],
                partial(faultsmith.generate, generator, size),
            )
        for size in (1, 1000, 10_000):
            write_table(Path("runs.csv"), [faultsmith.simulate(size, seed=7)])
            row(
                f"diagnose {size:,} runs of a CSV",
                ["diagnose", "checkpoint=gru", "file=runs.csv"],
                partial(faultsmith.diagnose, "gru", "runs.csv"),
            )
        ranges = {
            "hybrid": {"NaOH_in": (0, 1e-3), "CO2_in": (0.05, 0.15)},
            "balanced": {"SMR.T": (1080, 1190), "C1.P": (10, 35)},
        }
        for model, spans in ranges.items():
            for size in (1, 1000, 10_000):
                pd.DataFrame({name: np.linspace(*span, size) for name, span in spans.items()}).to_csv(
                    "cases.csv", index=False
                )
                row(
                    f"predict {size:,} cases, {model}",
                    ["predict", f"checkpoint={model}", "file=cases.csv"],
                    partial(faultsmith.predict, model, file="cases.csv"),
                )
        goal = "PROD.H2_flow / (CH4.flow + FUEL.flow)"
        row(
            "optimize P04",
            ["optimize", "checkpoint=balanced", f"maximize={goal}"],
            partial(faultsmith.optimize, "balanced", maximize=goal),
        )


if __name__ == "__main__":
    main()
