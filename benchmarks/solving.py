"""Time the simulator beside CasADi's CVODES, diffrax and SciPy's LSODA, on the same runs and the same cores.

Each peer runs at a tolerance at which it is less accurate than we are, and restarts only where the inputs change.
Every solver gets one process for each core.
"own file" is the same reactor written as a user would. Errors are against LSODA at 1e-10.
"""

import argparse
import math
import multiprocessing
import os
import time
from functools import cache
from pathlib import Path

import casadi
import numpy as np
import torch
from scipy.integrate import odeint, solve_ivp

from faultsmith import config
from faultsmith.plants.loading import build_process, load_process
from faultsmith.records.simulation import draw_conditions, simulate_runs, stream
from faultsmith.solving.solve import solve

PROCESS = build_process(config.load("simulate")["process"])
OWN_FILE = Path(__file__).with_name("own_reactor.py")
OURS = {"faultsmith": PROCESS, "faultsmith, own file": load_process(PROCESS.spec | {"file": str(OWN_FILE)})}
PEERS = ("CVODES", "diffrax", "LSODA, odeint", "LSODA, solve_ivp")
JAX_BATCH = 20  # all of a batch wait for its slowest run
CHECKED = 200  # runs on which errors are measured


def derivative(state, drive, exp=math.exp):
    co, h2o, co2, h2, temperature = state
    coolant, flow, fouling, decay = drive
    reverse = co2 * h2 * exp(4.33 - 4577.8 / temperature)
    rate = 1e10 * exp(-7.2e4 / 8.314 * decay / temperature) * (co * h2o - reverse)
    dilution = flow / 100
    heating = 4.1e4 / 239 * rate + 5e4 / 23900 * fouling * (coolant - temperature)
    return [
        dilution * (1.5 - co) - rate,
        dilution * (3 - h2o) - rate,
        rate - dilution * co2,
        rate - dilution * h2,
        dilution * (550 - temperature) + heating,
    ]


def lsoda(solver, start, drive, tolerance):
    """Solve one hold. solve_ivp is SciPy's recommended interface; odeint is the older and faster one."""
    times, drive, options = 0.1 * np.arange(11), drive.tolist(), {"rtol": tolerance, "atol": tolerance}

    def rate(_, state):
        return derivative(state.tolist(), drive)

    if solver == "LSODA, odeint":
        return odeint(rate, start, times, tfirst=True, mxstep=20_000, **options)[1:]
    return solve_ivp(rate, (0, 1), start, "LSODA", times, **options).y.T[1:]


@cache
def cvodes_integrator(tolerance):
    state, drive = casadi.SX.sym("x", 5), casadi.SX.sym("p", 4)
    rate = casadi.vertcat(*derivative(casadi.vertsplit(state), casadi.vertsplit(drive), casadi.exp))
    options = {"reltol": tolerance, "abstol": tolerance}
    hold = casadi.integrator(
        "hold", "cvodes", {"x": state, "p": drive, "ode": rate}, 0, 0.1 * np.arange(1, 11), options
    )
    start, drives = casadi.MX.sym("x0", 5), casadi.MX.sym("drives", 4, 10)
    states = [start]
    for index in range(10):
        states.append(hold(x0=states[-1][:, -1], p=drives[:, index])["xf"])
    return casadi.Function("run", [start, drives], [casadi.horzcat(*states)[4, :100]])


@cache
def diffrax_solver():
    """Kvaerno5, compiled and mapped over a batch. Compiling is not timed."""
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    term = diffrax.ODETerm(lambda _, state, drive: jax.numpy.stack(derivative(state, drive, jax.numpy.exp)))

    def run(start, drives, tolerance):
        def hold(state, drive):
            options = {
                "saveat": diffrax.SaveAt(ts=np.arange(1, 11) / 10),
                "stepsize_controller": diffrax.PIDController(tolerance, tolerance),
            }
            states = diffrax.diffeqsolve(term, diffrax.Kvaerno5(), 0, 1, None, state, drive, throw=False, **options).ys
            return states[-1], states[:, 4]

        return jax.numpy.append(start[4], jax.lax.scan(hold, start, drives)[1])[:100]

    return jax.jit(jax.vmap(run, (0, 0, None)))


def temperatures(solver, values, conditions, tolerance):
    """Return T (run, time) as one solver finds it."""
    if solver == "diffrax":
        drives = np.concatenate([values[:, ::10, 5:], np.repeat(conditions[:, None], 10, axis=1)], axis=2)
        batches = [slice(first, first + JAX_BATCH) for first in range(0, len(values), JAX_BATCH)]
        return np.concatenate([diffrax_solver()(values[each, 0, :5], drives[each], tolerance) for each in batches])
    if solver in OURS:
        return solve(OURS[solver], torch.from_numpy(values), torch.from_numpy(conditions))[..., 4].numpy()
    solved = []
    for run, settings in zip(values, conditions, strict=True):
        drives = np.column_stack([run[::10, 5:], np.tile(settings, (10, 1))])
        if solver == "CVODES":
            solved.append(cvodes_integrator(tolerance)(run[0, :5], drives.T).full()[0])
        else:
            states = [run[:1, :5]]
            for drive in drives:
                states.append(lsoda(solver, states[-1][-1], drive, tolerance))
            solved.append(np.concatenate(states)[:100, 4])
    return np.array(solved)


@cache
def benchmark_runs(count):
    rng = stream(1, "benchmark")
    runs = simulate_runs(PROCESS, draw_conditions(PROCESS, "rare", count, rng, {"f": [0.5, 1], "f_Ea": [1, 1.6]}), rng)
    return runs.values.numpy(), runs.conditions.numpy()


def work(solver, tolerance, count, share):
    """Return the seconds that a share of the runs takes. A slow peer does only its first few, and is scaled up."""
    values, conditions = (part[share] for part in benchmark_runs(count))
    size = len(values) if solver in OURS else min(len(values), 2 * CHECKED)
    temperatures(solver, values[:JAX_BATCH], conditions[:JAX_BATCH], tolerance)  # warm up
    start = time.perf_counter()
    temperatures(solver, values[:size], conditions[:size], tolerance)
    return (time.perf_counter() - start) * len(values) / size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    count = parser.parse_args().runs
    checked = [part[:CHECKED] for part in benchmark_runs(count)]
    exact = temperatures("LSODA, odeint", *checked, 1e-10)

    def error(solver, tolerance):
        return np.quantile(np.sqrt(((temperatures(solver, *checked, tolerance) - exact) ** 2).mean(1)), 0.99)

    errors, tolerances = {name: error(name, None) for name in OURS}, dict.fromkeys(OURS)
    for solver in PEERS:
        # The tightest tolerance at which the peer is still no more accurate than we are.
        for tolerance in (1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 3e-7, 1e-7, 3e-8):
            if (found := error(solver, tolerance)) < errors["faultsmith"] and solver in errors:
                break
            errors[solver], tolerances[solver] = found, tolerance

    print(f"{count} runs\n{'cores':>5} {'solver':<21} {'p99 T error':>11} {'runs/s':>8} {'our lead':>9}")
    for cores in sorted({1, os.cpu_count()}):
        with multiprocessing.get_context("spawn").Pool(cores, torch.set_num_threads, [1]) as pool:
            speeds = {}
            for solver, tolerance in tolerances.items():
                shares = [(solver, tolerance, count, slice(first, None, cores)) for first in range(cores)]
                speeds[solver] = count / max(pool.starmap(work, shares, chunksize=1))
                lead = speeds["faultsmith"] / speeds[solver]
                print(f"{cores:>5} {solver:<21} {errors[solver]:>9.4f} K {speeds[solver]:>8.0f} {lead:>8.1f}x")


if __name__ == "__main__":
    main()
