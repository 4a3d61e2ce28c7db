"""Time every command on small, usual and ten times larger inputs, and print a table in Markdown.

The Python call is timed once everything is imported and compiled, and writes no table. Trainings are cut short, since
their steps take as long on any amount of data.
Their Python call, and that of `calibrate`, is timed at the usual size only.
"""

import argparse
import contextlib
import functools
import importlib
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import faultsmith
from faultsmith.records.writing import write_table

TAGS = ["time", "T", "C", "Tc", "Q", "Ti", "Tci", "T_set", "valve", "Qc"]
DAY, WEEK = 1440, 10_080
# For each model: the setting that sizes its data, that setting's values, their name, and what cuts the training short.
TRAININGS = {
    "pgcddpm": (
        "data.train_runs={}",
        (13, 130, 1300),
        "runs",
        "model.steps=50 data.collocation_runs=2000 data.scored_runs=64",
    ),
    "hybrid": ("data.runs={}", (8, 30, 300), "runs", "trainer.max_steps=20"),
    "balanced": ("data.samples={}", (200, 2000, 20_000), "samples", "process=P04 model.steps=300"),
    "monitor": (
        "data.path=jacketed{}.csv",
        (DAY, WEEK, 10 * WEEK),
        "rows",
        "process=jacketed data=table model.steps=300 model.operation.steps=100 model.examples=20000 "
        "model.generated_steps=60000",
    ),
    "gru": ("data.per_class.added={}", (20, 200, 2000), "runs a class", "experiment=smoke"),
}
CASES = {
    "hybrid": {"NaOH_in": (0, 1e-3), "CO2_in": (0.05, 0.15)},
    "balanced": {"SMR.T": (1080, 1190), "C1.P": (10, 35)},
}
# A child's peak memory starts at its parent's, so a small process stands between.
LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)
print(status, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""
clock = time.perf_counter


def command(*arguments, fails=False):
    """Return seconds and GB."""
    line = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "faultsmith", *arguments]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    status, wall, cpu, peak = map(float, done.stdout.split())
    if bool(status) != fails:
        sys.exit(done.stderr)
    return cpu if clock is time.process_time else wall, peak / 2**20


def export(rows, **fault):
    """Return minutes of `jacketed`, rounded as a historian would."""
    table = faultsmith.simulate(rows=rows, seed=rows, overrides=["process=jacketed"], **fault)[TAGS]
    return table.round(dict.fromkeys(TAGS, 2) | {"C": 4}).astype({"time": int})


@functools.cache
def record(rows):
    write_table(Path(f"jacketed{rows}.csv"), [export(rows)])
    return f"jacketed{rows}.csv"


def training(model, size):
    sized, _, _, brief = TRAININGS[model]
    if model == "monitor":
        record(size)
    return [*brief.split(), sized.format(size), "logger=csv"]


@functools.cache
def trained(model):
    """Return the folder of a model at the usual size, and the seconds that the call took."""
    overrides = [*training(model, TRAININGS[model][1][1]), "cache=unshared"]  # so that it simulates too
    return timed(lambda: faultsmith.train(model, model, overrides=overrides).folder)


@functools.cache
def calibrated():
    path = record(WEEK)
    return timed(lambda: faultsmith.calibrate("jacketed", path, "calibrated").folder)


def timed(call):
    started = clock()
    return call(), clock() - started


def row(label, sizes, unit, commands, calls):
    seconds, memory = zip(*commands, strict=True)
    cells = [label, f"{', '.join(f'{size:,}' for size in sizes)} {unit}"]
    cells += [", ".join(f"{each:.1f}" for each in seconds), ", ".join(f"{each:.2f}" for each in calls)]
    print("|", " | ".join([*cells, f"{max(memory):.2f}"]), "|", flush=True)


def tabulating(label, sizes, unit, name, settings_for):
    """Time a command that writes a table. `settings_for` takes a size."""
    settings, commands, calls = [settings_for(size) for size in sizes], [], []
    for index, each in enumerate(settings):
        paths = [each[key] for key in ("checkpoint", "file") if key in each and (name, key) != ("predict", "file")]
        overrides = [f"{key}={value}" for key, value in each.items()]
        call = functools.partial(getattr(faultsmith, name), *paths, overrides=overrides)
        if not index:
            call()
        calls.append(timed(call)[1])
        commands.append(command(name, *overrides, "out=out.parquet"))
    row(label, sizes, unit, commands, calls)


def simulate():
    for label, process, key, sizes, unit in (
        ("the reactor", "wgs", "runs", (1, 130, 10_000), "runs"),
        ("a user's process", "daisy", "runs", (1, 130, 1300), "runs"),
        ("a running plant", "jacketed", "rows", (DAY, 30 * DAY, 365 * DAY), "rows"),
        ("a flowsheet", "P04", "runs", (1, 2000, 20_000), "samples"),
    ):
        settings = {size: {"process": process, key: size, "seed": 7} for size in sizes}
        tabulating(f"`simulate` {label}", sizes, unit, "simulate", settings.get)


def train(models):
    importlib.import_module("faultsmith.commands.train")
    for model in models:
        _, sizes, unit, _ = TRAININGS[model]
        commands = [command("train", f"model={model}", *training(model, size)) for size in sizes]
        row(f"`train model={model}`, cut short", sizes, unit, commands, [trained(model)[1]])


def calibrate():
    importlib.import_module("faultsmith.commands.calibrate")
    sizes = DAY, WEEK, 10 * WEEK
    commands = [command("calibrate", "process=jacketed", f"data.path={record(size)}") for size in sizes]
    row("`calibrate`", sizes, "rows", commands, [calibrated()[1]])


def replay():
    given = {"checkpoint": calibrated()[0]}
    tabulating("`replay`", (DAY, WEEK, 10 * WEEK), "rows", "replay", lambda size: given | {"file": record(size)})


def monitor():
    given = {"checkpoint": trained("monitor")[0]}
    tabulating("`monitor`", (DAY, WEEK, 10 * WEEK), "rows", "monitor", lambda size: given | {"file": record(size)})


def generate():
    given = {"checkpoint": trained("pgcddpm")[0]}
    tabulating("`generate` short runs", (1, 512, 5120), "runs", "generate", lambda size: given | {"runs": size})
    plant, sizes = {"checkpoint": trained("monitor")[0], "fault": "fouling"}, (DAY, WEEK, 10 * WEEK)
    tabulating("`generate` a plant's record", sizes, "rows", "generate", lambda size: plant | {"rows": size})


def diagnose():
    def settings(size):
        write_table(Path(f"runs{size}.csv"), [faultsmith.simulate(size, seed=7)])
        return {"checkpoint": trained("gru")[0], "file": f"runs{size}.csv"}

    tabulating("`diagnose` a CSV", (1, 1000, 10_000), "runs", "diagnose", settings)


def predict():
    def settings(model, size):
        cases = pd.DataFrame({name: np.linspace(*span, size) for name, span in CASES[model].items()})
        write_table(Path(f"{model}{size}.csv"), [cases])
        return {"checkpoint": trained(model)[0], "file": f"{model}{size}.csv"}

    for model in CASES:
        tabulating(f"`predict` by `{model}`", (1, 300, 3000), "cases", "predict", functools.partial(settings, model))


def optimize():
    given = {"checkpoint": trained("balanced")[0], "maximize": "PROD.H2_flow / (CH4.flow + FUEL.flow)"}
    tabulating("`optimize`", (1,), "flowsheet", "optimize", lambda _: given)


def start():
    seconds = [command("--help"), command("train", "--help"), command("train", "model.physics_wieght=1", fails=True)]
    print(
        "| `--help`, `train --help`, a mistyped setting | |", ", ".join(f"{each:.1f}" for each, _ in seconds), "| | |"
    )


def main():
    global clock
    parts = [start, simulate, train, calibrate, replay, monitor, generate, diagnose, predict, optimize]
    parts = {each.__name__: each for each in parts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help=f"by default all of: {' '.join(parts)}")
    usual = [model for model in TRAININGS if model != "gru"]
    parser.add_argument("--models", nargs="+", choices=TRAININGS, default=usual, help="those that `train` times")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a machine that is busy")
    arguments = parser.parse_args()
    if unknown := set(arguments.commands) - parts.keys():
        parser.error(f"there is no command {unknown.pop()}")
    logging.disable(logging.WARNING)  # they would come between the rows
    clock = time.process_time if arguments.cpu else clock
    parts["train"] = functools.partial(train, arguments.models)
    print("| Command | Sizes | Command line (s) | Python (s) | Most memory (GB) |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in arguments.commands or parts:
            parts[name]()


if __name__ == "__main__":
    main()
