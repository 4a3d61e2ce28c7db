"""The solvers that solving.py compares ours with, each used as its makers advise.

Each is built from `rates(state, drive, exp)`, the number of states and of drives, the times within one hold and a
tolerance. It returns a function from a first state and drives (hold, drive) to the states (time, state) after the
first. So a peer restarts only where the inputs change, and compiling is not timed.
"""

import math
from functools import partial

import numpy as np
from scipy.integrate import odeint, solve_ivp


def _by_holds(hold):
    def run(start, drives):
        pieces = [start[None]]
        for drive in drives:
            pieces.append(hold(pieces[-1][-1], drive))
        return np.concatenate(pieces[1:])

    return run


def lsoda(rates, states, drives, times, tolerance, interface="odeint"):
    options, times = {"rtol": tolerance, "atol": tolerance}, np.r_[0, times]

    def rate(_, state, drive):
        return rates(state.tolist(), drive, math.exp)

    def hold(start, drive):
        if interface == "odeint":
            band = {"ml": 5, "mu": 4} if states > 10 else {}
            return odeint(rate, start, times, (drive.tolist(),), tfirst=True, mxstep=20_000, **band, **options)[1:]
        return solve_ivp(rate, times[[0, -1]], start, "LSODA", times, args=(drive.tolist(),), **options).y.T[1:]

    return _by_holds(hold)


def casadi_hold(rates, states, drives, times, method, options):
    import casadi

    state, drive = casadi.SX.sym("x", states), casadi.SX.sym("p", drives)
    rate = casadi.cse(casadi.vertcat(*rates(casadi.vertsplit(state), casadi.vertsplit(drive), casadi.exp)))
    return casadi.integrator("hold", method, {"x": state, "p": drive, "ode": rate}, 0, times, options)


def cvodes(rates, states, drives, times, tolerance):
    import casadi

    hold = casadi_hold(rates, states, drives, times, "cvodes", {"reltol": tolerance, "abstol": tolerance})
    start, drive = casadi.MX.sym("x0", states), casadi.MX.sym("p", drives)
    solved = hold(x0=start, p=drive)["xf"]
    step, whole = casadi.Function("step", [start, drive], [solved[:, -1], solved]), {}

    def run(start, drives):
        if len(drives) not in whole:
            whole[len(drives)] = step.mapaccum(len(drives))
        return whole[len(drives)](start, drives.T)[1].full().T

    return run


class Text(str):
    """Arithmetic that writes itself down in diffsol's language."""


def _write(symbol, reflected, first, second):
    left, right = (f"({each})" for each in ((second, first) if reflected else (first, second)))
    return Text(f"{left} {symbol} {right}")


for _name, _symbol in {"add": "+", "sub": "-", "mul": "*", "truediv": "/"}.items():
    setattr(Text, f"__{_name}__", lambda a, b, symbol=_symbol: _write(symbol, False, a, b))
    setattr(Text, f"__r{_name}__", lambda a, b, symbol=_symbol: _write(symbol, True, a, b))
Text.__neg__ = lambda a: Text(f"-({a})")


def diffsol(rates, states, drives, times, tolerance, method="bdf", matrix="nalgebra_dense"):
    import pydiffsol

    state, drive = (
        [Text(f"{letter}{index}") for index in range(count)] for letter, count in (("x", states), ("p", drives))
    )
    code = f"""
        in_i {{ {", ".join(f"{name} = 1" for name in [*(f"first{each}" for each in state), *drive])} }}
        u_i {{ {", ".join(f"{each} = first{each}" for each in state)} }}
        F_i {{ {", ".join(rates(state, drive, lambda x: Text(f"exp({x})")))} }}
    """
    ode = pydiffsol.Ode(code, matrix_type=getattr(pydiffsol, matrix), ode_solver=getattr(pydiffsol, method))
    ode.rtol = ode.atol = tolerance
    return _by_holds(lambda start, drive: ode.solve_dense(np.concatenate([start, drive]), times).ys.T)


def diffrax_hold(rates, times, tolerance, method):
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    term = diffrax.ODETerm(lambda _, state, drive: jax.numpy.stack(rates(state, drive, jax.numpy.exp)))
    options = {"saveat": diffrax.SaveAt(ts=times), "stepsize_controller": diffrax.PIDController(tolerance, tolerance)}
    solver = getattr(diffrax, method)()
    return lambda state, drive: (
        diffrax.diffeqsolve(term, solver, 0, times[-1], None, state, drive, throw=False, **options).ys
    )


def diffrax(rates, states, drives, times, tolerance):
    import jax

    hold = diffrax_hold(rates, times, tolerance, "Kvaerno5")
    scan = jax.jit(lambda start, drives: jax.lax.scan(lambda x, p: ((ys := hold(x, p))[-1], ys), start, drives)[1])
    return lambda start, drives: np.asarray(scan(start, drives)).reshape(-1, states)


PEERS = {
    "diffsol, BDF": diffsol,
    "diffsol, BDF, sparse": partial(diffsol, matrix="faer_sparse"),
    "diffsol, ESDIRK34": partial(diffsol, method="esdirk34"),
    "SciPy, odeint": lsoda,
    "SciPy, solve_ivp": partial(lsoda, interface="solve_ivp"),
    "CasADi, CVODES": cvodes,
    "diffrax": diffrax,
}
