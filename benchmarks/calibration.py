"""Calibrate simulated plants whose truth is known. None is solved by faultsmith.

coverage     how often the 90 % intervals of constants and of replays hold the truth
closed_loop  the jacketed reactor, with its constants started 30 % off
scale        time and memory for a chain of 50 states
speed        a fit of constants alone, against SciPy's least_squares over odeint
"""

import argparse
import logging
import resource
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from scipy.integrate import odeint
from scipy.optimize import least_squares

import faultsmith
from faultsmith import config
from faultsmith.calibration.calibrate import calibrate
from faultsmith.calibration.history import read_history
from faultsmith.plants.plant import load_plant

# Each has a measured `y` that the input `u` can hold, a measured load `w`, and a load `d` that drifts unmeasured.
PLANTS = {
    "tank": {
        "rates": {"y": "(v.w + v.d - v.k * (2 - v.u) * v.y**0.5) / v.area"},
        "states": {"y": {"range": [0.5, 1.8], "limits": [0, 10]}},
        "constants": {"k": 1.0, "area": 10.0},
    },
    "oven": {
        "rates": {"y": "(v.k * (v.wall - v.y) - v.y + v.w + v.d) / v.tau / 2", "wall": "(v.gain * v.u - v.wall) / 4"},
        "states": {"y": {"range": [0.5, 1.8]}, "wall": {"range": [0.3, 2.2], "measured": False}},
        "constants": {"k": 1.0, "tau": 6.0, "gain": 1.0},
    },
}
SPREAD, NOISE, DRIFT, DRIFT_TIME = 0.3, 0.01, 0.04, 50


def write_process(folder, rates, **spec):
    body = ", ".join(f"{name!r}: {rate}" for name, rate in rates.items())
    Path(folder, "plant.py").write_text(f"def equations(v):\n    return {{{body}}}\n")
    Path(folder, "plant.yaml").write_text(yaml.safe_dump({"dt": 1, "time_unit": "min"} | spec, sort_keys=False))
    return Path(folder, "plant.yaml")


def runge_kutta(rates, state, step, count):
    for _ in range(count):
        first = rates(state)
        second = rates(state + step / 2 * first)
        third = rates(state + step / 2 * second)
        state = state + step / 6 * (first + 2 * second + 2 * third + rates(state + step * third))
    return state


def held(rng, low, high, rows, hold, *shape):
    return rng.uniform(low, high, (rows // hold + 1, *shape)).repeat(hold, 0)[:rows]


def operate(plant, constants, closed, rows, rng):
    """Return a record for each of the plants whose `constants` are (plant,)."""
    count, v = len(constants["k"]), argparse.Namespace(**constants)
    laws = [compile(rate, name, "eval") for name, rate in plant["rates"].items()]

    def rates(state):
        vars(v).update(zip(plant["rates"], state.clip(min=1e-3), strict=True))
        return np.array([eval(law, {"v": v}) for law in laws])

    loads, moves = held(rng, 0.8, 1.2, rows + 100, 40, count), held(rng, 0.8, 1.2, rows + 100, 25 + 50 * closed, count)
    state, integral, kept, log = np.ones((len(laws), count)), 1.0, np.exp(-1 / DRIFT_TIME), []
    v.d = DRIFT * rng.standard_normal(count)
    for v.w, move in zip(loads, moves, strict=True):
        reading = state[0] + NOISE * rng.standard_normal(count)
        integral = np.clip(integral + 0.15 * (move - reading), 0, 1.9)
        v.u = np.clip(integral + 1.5 * (move - reading), 0, 1.9) if closed else move
        log.append([reading, v.u, v.w])
        state = runge_kutta(rates, state, 0.5, 2)
        v.d = kept * v.d + DRIFT * np.sqrt(1 - kept**2) * rng.standard_normal(count)
    return [pd.DataFrame(each, columns=["y", "u", "w"]) for each in np.array(log[100:]).transpose(2, 0, 1)]


def coverage(count):
    rng, found = np.random.default_rng(0), []
    for (name, plant), closed, declared in product(PLANTS.items(), (False, True), (False, True)):
        true = {key: value * np.exp(SPREAD * rng.standard_normal(count)) for key, value in plant["constants"].items()}
        records = zip(*(operate(plant, true, closed, rows, rng) for rows in (1500, 600)), strict=True)
        for index, (record, later) in enumerate(records):
            with tempfile.TemporaryDirectory() as folder:
                process = write_process(
                    folder,
                    plant["rates"],
                    states=plant["states"] | {"y": plant["states"]["y"] | {"range": [0.2, 4]}},
                    inputs={"u": {"range": [0, 1.9]}, "w": {"range": [0.8, 1.2]}},
                    constants=plant["constants"] | ({} if declared else {"d": 0}),
                    uncertain=dict.fromkeys(true, SPREAD),
                    disturbances={"d": {"mean": 0, "spread": 0.03, "time": 40}} if declared else {},
                )
                result = faultsmith.calibrate(process, record, Path(folder, "out"))
                replayed, table = faultsmith.replay(result, later), result.constants
            truth = pd.Series({key: values[index] for key, values in true.items()})
            found.append(
                {
                    "plant": name,
                    "loop": "closed" if closed else "open",
                    "drift": "declared" if declared else "undeclared",
                    "constants": truth.between(table.low, table.high).mean(),
                    "predictions": later.y.between(replayed.y_low, replayed.y_high).mean(),
                    "error": (table.fitted / truth - 1).abs().mean(),
                    "corrected": result.metrics["chosen_hybrid"],
                }
            )
    found = pd.DataFrame(found)
    for keys in (["plant", "loop", "drift"], ["loop"]):
        print(found.groupby(keys).mean(numeric_only=True).round(3))
    print(f"All {len(found)} plants:", found.mean(numeric_only=True).round(3).to_dict())


def closed_loop(count):
    true, rng, rows = {"k0": 7.2e9, "UA": 700, "capacity": 3}, np.random.default_rng(0), 1440

    def rates(state):
        kelvin, concentration, jacket = state
        rate, passed = 7.2e9 * np.exp(-1e4 / kelvin) * concentration, 700 * (kelvin - jacket)
        return np.array(
            [
                flow / 1500 * (inlet - kelvin) + 200 * rate - passed / 1500,
                flow / 1500 * (feed - concentration) - rate,
                3 * valve / 150 * (coolant - jacket) + passed / 150,
            ]
        )

    moves = [held(rng, *each, count) for each in ((90, 105, rows, 240), (347, 353, rows, 120), (347, 353, rows, 130))]
    state, integral, feed, log = np.array([431, 0.1, 416.0])[:, None] * np.ones(count), 50, np.ones(count), []
    for flow, inlet, coolant, wanted in zip(*moves, held(rng, 429, 434, rows, 360, count), strict=True):
        read = state + rng.standard_normal(state.shape) * [[0.05], [0.001], [0.1]]
        integral = np.clip(integral + 0.1 * (read[0] - wanted), 5, 100)
        valve = np.clip(integral + 1.2 * (read[0] - wanted), 5, 100)
        others = np.array([flow, inlet, coolant, 3 * valve]) + rng.standard_normal((4, count)) * [
            [0.3],
            [0.1],
            [0.1],
            [0.6],
        ]
        log.append([*read, *others, wanted, valve])
        state = runge_kutta(rates, state, 0.125, 8)
        feed = 1 + np.exp(-1 / 60) * (feed - 1) + 0.01 * np.sqrt(1 - np.exp(-2 / 60)) * rng.standard_normal(count)
    for record in np.array(log).transpose(2, 0, 1):
        frame = pd.DataFrame(record, columns=["T", "C", "Tc", "Q", "Ti", "Tci", "Qc", "T_set", "valve"])
        starts = [f"process.constants.{name}={value * rng.choice([0.7, 1.3])}" for name, value in true.items()]
        with tempfile.TemporaryDirectory() as folder:
            table = faultsmith.calibrate("jacketed", frame, folder, overrides=starts).constants
        errors = table.fitted / pd.Series(true) - 1
        print(
            *(f"{name} {100 * error:+.2f} % (sd {100 * table.relative_sd[name]:.2f})" for name, error in errors.items())
        )


def scale(rows):
    """Fifty cells in a row, heated at every fifth. The equations have each loss wrong, and lack a radiant one."""
    rng, cells = np.random.default_rng(0), 50
    losses, powers = 0.1 * np.exp(0.2 * rng.standard_normal(cells)), held(rng, 0, 1, rows, 20, cells // 5)
    state, log = np.ones(cells), []

    def rates(x):
        return (
            0.3 * np.diff(np.r_[x[0], x, x[-1]], 2) - losses * x**1.5 + heating - 0.02 * (np.arange(cells) == 20) * x**3
        )

    for power in powers:
        heating = np.kron(power, [1, 0, 0, 0, 0])
        log.append(np.r_[state + 0.01 * rng.standard_normal(cells), power])
        state = runge_kutta(rates, state, 0.25, 4)
    names = [*(f"x{at}" for at in range(cells)), *(f"u{at}" for at in range(cells // 5))]
    laws = {
        f"x{at}": f"0.3 * (v.x{max(at - 1, 0)} - 2 * v.x{at} + v.x{min(at + 1, cells - 1)}) - v.k{at} * v.x{at}**1.5"
        + f" + v.u{at // 5}" * (at % 5 == 0)
        for at in range(cells)
    }
    with tempfile.TemporaryDirectory() as folder:
        process = write_process(
            folder,
            laws,
            states={name: {"range": [0.2, 2], "limits": [0, 20]} for name in laws},
            inputs={name: {"range": [0, 1]} for name in names[cells:]},
            constants={f"k{at}": 0.1 for at in range(cells)},
            uncertain={f"k{at}": 0.3 for at in range(cells)},
        )
        start = time.process_time()
        result = faultsmith.calibrate(process, pd.DataFrame(log, columns=names), Path(folder, "out"))
        seconds, errors = time.process_time() - start, np.abs(result.constants.fitted / losses - 1)
    figures = {name: result.metrics.get(f"validation/{name}/rmse_x20") for name in ("given", "fitted", "hybrid")}
    print(f"{rows} rows: {seconds:.0f} CPU-seconds, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    print(f"Corrected: {bool(result.metrics['chosen_hybrid'])}; RMSE of the radiant cell: {figures}")
    print(f"Constants are {100 * errors.median():.2f} % off at the median")


def speed(rows):
    """The stirred tank of the DaISy example, from k0 and E that are off. SciPy solves each held input in one call."""
    rng, hold, true = np.random.default_rng(0), 10, np.array([7.2e10, 200.0])
    flows, start = held(rng, 92, 106, rows, hold), np.array([438.5, 0.1])

    def rates(state, _, flow, k0, heat):
        kelvin, concentration = state
        rate = k0 * np.exp(-1e4 / kelvin) * concentration
        return [(350 - kelvin) * (1 + flow / 100 * (1 - np.exp(-700 / flow))) + heat * rate, 1 - concentration - rate]

    def solve(constants):
        states = [start]
        for flow in flows[::hold]:
            states.extend(odeint(rates, states[-1], 0.1 * np.arange(hold + 1), (flow, *constants))[1:])
        return np.array(states[:rows])

    noise, guess = np.array([0.1, 0.001]), true * [1.2, 1.02]
    readings = solve(true) + noise * rng.standard_normal((rows, 2))
    began = time.process_time()
    found = least_squares(
        lambda logs: ((solve(guess * np.exp(logs)) - readings) / noise).ravel(), [0, 0], diff_step=1e-5
    )
    results = {"SciPy": (time.process_time() - began, guess * np.exp(found.x))}
    changes = [f"process.constants.k0={guess[0]}", f"process.constants.heat={guess[1]}", "~process.uncertain.hA"]
    plant = load_plant(config.load("simulate", ["process=daisy", *changes, "+process.uncertain.heat=0.1"]).process)
    frame = pd.DataFrame({"T": readings[:, 0], "Ca": readings[:, 1], "qc": flows})
    calibrate(plant, read_history(plant, frame[:50], {})[0], "fitted")  # loads the kernels
    began = time.process_time()
    constants = calibrate(plant, read_history(plant, frame, {})[0], "fitted").plant.constants
    results["faultsmith"] = time.process_time() - began, np.array([constants["k0"], constants["heat"]])
    for name, (seconds, fitted) in results.items():
        left = np.sqrt(np.mean((solve(fitted) - readings)[:, 0] ** 2))
        print(f"{name:<11}{seconds:6.2f} s, RMSE {left:.4f} K, constants off by {100 * (fitted / true - 1).round(6)} %")


if __name__ == "__main__":
    sizes = {coverage: 10, closed_loop: 5, scale: 10_000, speed: 7500}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=[each.__name__ for each in sizes])
    parser.add_argument("size", nargs="?", type=int, help="plants of each kind, or rows")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    benchmark = globals()[arguments.what]
    benchmark(arguments.size or sizes[benchmark])
