"""Calibrate the two example processes on their public records. docs/own-process.md says where to get those."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy.integrate import odeint

import faultsmith
from faultsmith import config
from faultsmith.calibration.calibrate import calibrate
from faultsmith.calibration.recordings import read_runs
from faultsmith.plants.loading import load_process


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
    settings = config.load("train", ["process=heater", "data=table", f"data.path={path}", *overrides])
    process, data = load_process(settings["process"]), settings["data"]
    runs, labels = read_runs(process, path, settings["table"])
    errors = []
    for left_out, label in enumerate(labels):
        order = torch.arange(len(runs)).roll(-left_out)
        held = max(round(data["held_out"] * len(runs)), 1)
        splits = {"train": runs[order[1 + held :]], "validation": runs[order[1 : 1 + held]], "test": runs[order[:1]]}
        result = calibrate(process, splits, data["calibration_runs"], data["calibration_steps"])
        errors.append([result.metrics[f"test/{name}/rmse_T1"] for name in (*result.models, result.chosen)])
        print(f"{label:<50}", *(f"{error:5.2f}" for error in errors[-1][:3]), result.chosen, flush=True)
    for name, mean in zip(("published", "fitted", "hybrid", "chosen"), np.mean(errors, axis=0), strict=True):
        print(f"{name:<10} {mean:.2f} K, {mean / np.mean(errors, axis=0)[0]:.2f} of the published constants' error")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("process", choices=["daisy", "heater"])
    parser.add_argument("path", type=Path, help="cstr.dat, or the folder of heater runs")
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    {"daisy": daisy, "heater": heater}[arguments.process](arguments.path, arguments.overrides)
