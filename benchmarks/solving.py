"""Time the solver on users' processes beside diffsol, SciPy, CasADi and diffrax, and check its accuracy.

Each peer runs at the tightest tolerance at which it is less accurate than we are, if stable. Errors are in T, against
LSODA at 1e-11. Everything has one core, and is compiled before it is timed. A peer solves a part of a large job, and
its time is scaled up. Only the figure for two cores needs a quiet machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from solver_peers import CLOSED_LOOP, OPEN_LOOP

import faultsmith
from faultsmith import config
from faultsmith.plants.loading import load_process
from faultsmith.plants.plant import load_plant
from faultsmith.records.scenarios import draw_scenario
from faultsmith.records.simulation import draw_conditions, draw_drivers, stream
from faultsmith.solving.compiled import Machine
from faultsmith.solving.solve import solve
from faultsmith.solving.stepper import run_scenario

TOLERANCES = 10.0 ** np.arange(-8.5, -1.9, 0.5)
EXACT, HOLD, YEAR = 1e-11, np.arange(1, 11) / 10, 525_600
SLOW_PEERS = ("SciPy, solve_ivp", "diffrax, Kvaerno5", "diffrax, Tsit5")
STARTING = """
import json, sys, time, torch
from faultsmith.plants.loading import load_process
process = load_process(json.loads(sys.argv[1]))
run, conditions = process.bounds("range")[:1].expand(1, 2, -1), process.corners({})[:1]
start = time.process_time()
from faultsmith.solving.solve import solve
solve(process, run, conditions)
print(time.process_time() - start)
"""


def reactor_rates(state, drive, exp):
    coolant, flow, fouling, decay = drive
    feed, dilution, rates = (1.5, 3, 0, 0, 550), flow / 100, []
    for first in range(0, len(state), 5):
        co, h2o, co2, h2, kelvin = inside = state[first : first + 5]
        rate = 1e10 * exp(-7.2e4 / 8.314 * decay / kelvin) * (co * h2o - co2 * h2 * exp(4.33 - 4577.8 / kelvin))
        rates += [
            dilution * (feed[0] - co) - rate,
            dilution * (feed[1] - h2o) - rate,
            dilution * (feed[2] - co2) + rate,
            dilution * (feed[3] - h2) + rate,
            dilution * (feed[4] - kelvin) + 4.1e4 / 239 * rate + 5e4 / 23900 * fouling * (coolant - kelvin),
        ]
        feed = inside
    return rates


def daisy_rates(state, drive, exp):
    (kelvin, concentration), (coolant,) = state, drive
    rate = 7.2e10 * exp(-1e4 / kelvin) * concentration
    return [(350 - kelvin) * (1 + coolant / 100 * (1 - exp(-700 / coolant))) + 200 * rate, 1 - concentration - rate]


def jacketed_rates(state, drive, exp):
    (kelvin, concentration, jacket), (flow, inlet, coolant, feed, valve) = state, drive
    rate, exchange = 7.2e9 * exp(-1e4 / kelvin) * concentration, 700 * (kelvin - jacket)
    return [
        flow / 1500 * (inlet - kelvin) + 200 * rate - exchange / 1500,
        flow / 1500 * (feed - concentration) - rate,
        valve / 50 * (coolant - jacket) + exchange / 150,
    ]


def jacketed_control(state, integral, given, clip):
    flow, inlet, coolant, setpoint, feed, noise = given
    error = state[0] + noise - setpoint
    integral = clip(integral + 0.1 * error, 5, 100)
    return [flow, inlet, coolant, feed, clip(integral + 1.2 * error, 5, 100)], integral


def reactors(count):
    """Return the spec of `count` reactors in series, as a user's file."""
    spec = config.load("simulate").process
    states = {f"{name}_{tank}": entry for tank in range(count) for name, entry in spec["states"].items()}
    own = {"file": str(Path(__file__).with_name("own_reactor.py")), "states": states}
    return spec | own | {"headline": "T_0", "sensors": [], "conserved": []}


def seconds(job, clocks=(time.perf_counter, time.process_time), repeats=3):
    """Return a job's least time, by the wall or the processor, so that other programs do not count."""
    found = []
    for _ in range(repeats):
        starts = [clock() for clock in clocks]
        job()
        found += [clock() - start for clock, start in zip(clocks, starts, strict=True)]
    return min(found)


def compare(title, ours, found, peers, share):
    """Print a table. `ours` are our times, and `found` our T (run, ...) for the `share` of the job that peers do.

    A peer is a function from a tolerance to the same T.
    """
    exact = peers["SciPy, odeint"](EXACT)

    def error(solved):
        return np.quantile(np.sqrt(((solved - exact) ** 2).reshape(len(exact), -1).mean(1)), 0.99)

    print(f"\n{title}\n{'':<32}{'p99 error (K)':>14}{'seconds':>10}{'our lead':>10}")
    for name, taken in ours.items():
        print(f"{name:<32}{error(found):>14.2g}{taken:>10.3g}")
    for name, peer in peers.items():
        for tolerance in TOLERANCES:
            if (reached := error(peer(tolerance))) < 100 * error(found):  # else it has become unstable
                chosen = tolerance, reached
            if not reached < error(found):
                break
        taken = seconds(partial(peer, chosen[0])) / share
        leads = "".join(f"{taken / each:>9.1f}x" for each in ours.values())
        print(f"{name:<32}{chosen[1]:>14.2g}{taken:>10.3g}{leads}", flush=True)


def many_runs(tanks, count, checked, names):
    process, rng = load_process(reactors(tanks)), stream(1, "benchmark")
    conditions = draw_conditions(process, "rare", count, rng, {"f": [0.5, 1], "f_Ea": [1, 1.6]})
    values, states = draw_drivers(process, count, rng), 5 * tanks
    found = solve(process, values, conditions)[:checked, 1:, 4:states:5].numpy()
    singles = list(zip(values.split(1), conditions.split(1), strict=True))

    def one_by_one():
        for single in singles:
            solve(process, *single)

    together = partial(solve, process, values, conditions)
    ours = {"faultsmith": seconds(together), "faultsmith, a call for each run": seconds(one_by_one)}
    drives = np.concatenate([values[:, ::10, states:], conditions[:, None].expand(-1, 10, -1)], axis=2)
    runs = list(zip(values[:checked, 0, :states].numpy(), drives, strict=False))

    def temperatures(peer, tolerance):
        return np.array([peer(tolerance, *run)[:99, 4::5] for run in runs])

    peers = {name: partial(temperatures, OPEN_LOOP[name](reactor_rates, states, 4, HOLD)) for name in names}
    compare(f"{count:,} runs of {states} states", ours, found, peers, checked / count)
    return together


def two_cores(job):
    taken = {"1": [], "2": []}
    for threads in [*taken] * 7:
        os.environ["OMP_NUM_THREADS"] = threads
        taken[threads].append(seconds(job, [time.perf_counter], 1))
    os.environ["OMP_NUM_THREADS"] = "1"
    one, two = map(min, taken.values())
    print(f"Two cores against one: {two:.3g} s against {one:.3g} s, {one / two:.2f}x")


def long_record(process, rates, states, inputs, conditions):
    job = partial(faultsmith.simulate, 1, conditions, overrides=[f"process={process}", "process.rows=20000"])
    record, odeint = job(), OPEN_LOOP["SciPy, odeint"](rates, len(states), len(inputs), HOLD)
    start, drives = record[states].to_numpy()[0], record[inputs].to_numpy()[::10]
    peers = {"SciPy, odeint": lambda tolerance: odeint(tolerance, start, drives)[None, :-1, states.index("T")]}
    title = f"One record of 20,000 rows of {process}, the whole call of faultsmith.simulate"
    compare(title, {"faultsmith": seconds(job, repeats=5)}, record["T"].to_numpy()[None, 1:], peers, 1)


def closed_loop(checked, names):
    plant = load_plant(config.load("simulate", ["process=jacketed"]).process)
    machine, scenario = Machine(plant), draw_scenario(plant, YEAR, np.random.default_rng(0))
    found = run_scenario(machine, scenario).truth[None, 1 : checked + 1, 0]
    given = np.column_stack([scenario.inputs[:, :4], scenario.disturbances, scenario.noise[:, 0]])[:checked]
    memory = scenario.inputs[0, 4] - 1.3 * (scenario.start[0] + given[0, 5] - given[0, 3])

    def temperatures(peer, tolerance):
        return peer(tolerance, scenario.start, memory, given)[None, :, 0]

    peers = {
        name: partial(temperatures, CLOSED_LOOP[name](jacketed_rates, jacketed_control, 3, 5, 1.0)) for name in names
    }
    ours = {"faultsmith": seconds(partial(run_scenario, machine, scenario))}
    compare("A year of jacketed in closed loop", ours, found, peers, checked / YEAR)


def starting():
    print("\nSeconds from importing the solver to the end of a first solve, in a new Python process")
    with tempfile.TemporaryDirectory() as folder:
        for title, tanks in (
            ("the reactor, with an empty cache", 1),
            ("the reactor again", 1),
            ("50 states, compiled", 10),
            ("50 states, from the cache", 10),
        ):
            command = [sys.executable, "-c", STARTING, json.dumps(reactors(tanks))]
            taken = subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": folder, "HOME": folder})
            print(f"{title:<36}{float(taken):>6.2f}", flush=True)


def accuracy():
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from known_solutions import KNOWN, worst_error

    print("\nThe largest error against SciPy or the closed form, as a share of the state's largest value")
    for name in KNOWN:
        print(f"{name:<36}{worst_error(name):>8.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    every = ["reactor", "record", "loop", "fifty", "starting", "accuracy"]
    parser.add_argument("parts", nargs="*", default=every, help=", ".join(every))
    parser.add_argument("--quick", action="store_true", help="fewer runs for the peers, and none of the slow ones")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    warnings.simplefilter("ignore")  # of peers at tolerances too loose for them
    part = 0.25 if arguments.quick else 1
    opened, closed = (
        [name for name in peers if part == 1 or name not in SLOW_PEERS] for peers in (OPEN_LOOP, CLOSED_LOOP)
    )
    if "reactor" in arguments.parts:
        two_cores(many_runs(1, 4000, int(200 * part), opened))
    if "record" in arguments.parts:
        long_record("daisy", daisy_rates, ["T", "Ca"], ["qc"], {"f": 1.0})
        long_record(
            "wgs", reactor_rates, ["CO", "H2O", "CO2", "H2", "T"], ["Tc", "q", "f", "f_Ea"], {"f": 0.6, "f_Ea": 1.5}
        )
    if "loop" in arguments.parts:
        closed_loop(int(8000 * part), closed)
    if "fifty" in arguments.parts:
        many_runs(10, 400, int(40 * part), [name for name in opened if name not in SLOW_PEERS])
    if "starting" in arguments.parts:
        starting()
    if "accuracy" in arguments.parts:
        accuracy()


if __name__ == "__main__":
    main()
