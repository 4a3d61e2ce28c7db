"""Calibrate the example processes on their public records. docs/calibration.md says where to get those."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import odeint

import faultsmith
from faultsmith import config
from faultsmith.calibration.calibrate import calibrate
from faultsmith.calibration.history import read_history
from faultsmith.calibration.replay import Change, replay
from faultsmith.plants.plant import load_plant


def tank(state, _, coolant, fouling):
    """The equations from which the DaISy record was made."""
    kelvin, concentration = state
    rate = 7.2e10 * np.exp(-1e4 / kelvin) * concentration
    cooling = coolant / 100 * (1 - np.exp(-700 * fouling / coolant))
    return [(350 - kelvin) * (1 + cooling) + 200 * rate, 1 - concentration - rate]


def daisy(path, overrides):
    """Start k0 30 % low, train, and generate a fault that the record lacks."""
    with tempfile.TemporaryDirectory() as folder:
        data = ["process=daisy", "data=table", f"data.path={path}", "process.constants.k0=5.04e10", "logger=csv"]
        outcome = faultsmith.train("pgcddpm", folder, overrides=[*data, *overrides])
        for name, true in (("k0", 7.2e10), ("hA", 7e5)):
            fitted, pinned = (outcome.metrics[f"calibration/constant/{name}/{key}"] for key in ("fitted", "pinned"))
            print(f"{name}: {100 * (fitted / true - 1):+.2f} % off{'' if pinned else ', not pinned down'}")
        for physics in ("true", "false"):
            frame = faultsmith.generate(outcome.checkpoint, 256, {"f": 0.4}, overrides=[f"sampler.physics={physics}"])
            errors = []
            for _, run in frame.groupby("run"):
                states = [run[["T", "Ca"]].to_numpy()[0]]
                for coolant in run.qc[:-1]:
                    states.append(odeint(tank, states[-1], [0, 0.1], (coolant, 0.4))[1])
                errors.append(np.sqrt(np.mean((np.array(states)[:, 0] - run["T"]) ** 2)))
            print(f"0.4 hA, physics={physics}: median {np.median(errors):.3f} K, mean {np.mean(errors):.3f} K")


def heater(path, overrides):
    """Leave out one run at a time, and solve it from its first reading."""
    settings = config.load("calibrate", ["process=heater", f"data.path={path}", *overrides])
    plant = load_plant(settings.process)
    history, found = read_history(plant, path, settings.table)
    errors = []
    for label, first, end in zip(found.labels, found.starts, found.starts[1:], strict=False):
        result = calibrate(plant, history[np.r_[:first, end : len(history)]])
        run = history[np.arange(first, end)]
        models = [*result.plants.values(), result.plant]
        solved = np.array([next(replay(model, run, 1, Change({}), 0)).values[:, 0] for model in models])
        errors.append(np.sqrt(np.nanmean((solved - run.readings[:, 0]) ** 2, axis=1)))
        print(f"{label:<50}", *(f"{error:5.2f}" for error in errors[-1][:3]), result.chosen, flush=True)
    for name, mean in zip(("published", "fitted", "hybrid", "chosen"), np.mean(errors, axis=0), strict=True):
        print(f"{name:<10} {mean:.2f} K, {mean / np.mean(errors, axis=0)[0]:.2f} of the published constants' error")


def tanks(path, overrides):
    """Calibrate on estimation.csv, and run validation.csv freely from its first five levels."""
    record = pd.read_csv(path / "validation.csv")
    with tempfile.TemporaryDirectory() as folder:
        result = faultsmith.calibrate("tanks", path / "estimation.csv", folder, overrides=overrides)
        run = faultsmith.replay(result, record.assign(y=record.y[:5]))
    print({key: round(value, 3) for key, value in result.metrics.items() if key.startswith(("chosen", "validation"))})
    inside = record.y.between(run.y_low, run.y_high).mean()
    print(f"Free run: RMSE {np.sqrt(np.mean((run.y - record.y) ** 2)):.3f} V, {100 * inside:.0f} % within the band")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("process", choices=["daisy", "heater", "tanks"])
    parser.add_argument("path", type=Path, help="cstr.dat, or the folder of the other records")
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    {"daisy": daisy, "heater": heater, "tanks": tanks}[arguments.process](arguments.path, arguments.overrides)
