"""The solvers that solving.py compares ours with, each used as its makers advise.

An open-loop peer is built from `rates(state, drive, exp)`, the numbers of states and drives, and the times within one
hold. It is a function of a tolerance, a first state and drives (hold, drive), and returns the states (time, state)
after the first. So it restarts only where the inputs change.

A closed-loop peer has also `control(state, memory, given, clip)`, which returns a row's drive and the next memory.
It is a function of a tolerance, a first state and memory, and what is given (row, column).
"""

import math
from functools import cache, partial

import casadi
import diffrax
import jax
import numpy as np
import pydiffsol
from jax import numpy as jnp
from scipy import integrate

jax.config.update("jax_enable_x64", True)


def by_holds(hold):
    def run(tolerance, start, drives):
        pieces = [start[None]]
        for drive in drives:
            pieces.append(hold(tolerance, pieces[-1][-1], drive))
        return np.concatenate(pieces[1:])

    return run


def lsoda(rates, states, drives, times, interface="odeint"):
    times, band = np.r_[0, times], {"ml": 5, "mu": 4} if states > 10 else {}  # reactors in series are banded

    def rate(_, state, drive):
        return rates(state.tolist(), drive, math.exp)

    def hold(tolerance, start, drive):
        options = {"args": (drive.tolist(),), "rtol": tolerance, "atol": tolerance}
        if interface == "odeint":
            return integrate.odeint(rate, start, times, tfirst=True, mxstep=20_000, **band, **options)[1:]
        return integrate.solve_ivp(rate, times[[0, -1]], start, "LSODA", times, **options).y.T[1:]

    return by_holds(hold)


class Text(str):
    """Arithmetic that writes itself down in diffsol's language."""

    def __neg__(self):
        return Text(f"-({self})")


for _name, _symbol in {"add": "+", "sub": "-", "mul": "*", "truediv": "/"}.items():
    setattr(Text, f"__{_name}__", lambda a, b, symbol=_symbol: Text(f"({a}) {symbol} ({b})"))
    setattr(Text, f"__r{_name}__", lambda a, b, symbol=_symbol: Text(f"({b}) {symbol} ({a})"))


def diffsol(rates, states, drives, times, method="bdf", matrix="nalgebra_dense"):
    state, drive = [Text(f"x{at}") for at in range(states)], [Text(f"p{at}") for at in range(drives)]
    given = ", ".join(f"{name} = 1" for name in [*(f"first{each}" for each in state), *drive])
    first = ", ".join(f"{each} = first{each}" for each in state)
    written = ", ".join(rates(state, drive, lambda x: Text(f"exp({x})")))
    code = f"in_i {{ {given} }} u_i {{ {first} }} F_i {{ {written} }}"
    ode = pydiffsol.Ode(code, matrix_type=getattr(pydiffsol, matrix), ode_solver=getattr(pydiffsol, method))
    holds = by_holds(lambda _, start, drive: ode.solve_dense(np.concatenate([start, drive]), times).ys.T)

    def run(tolerance, start, drives):
        ode.rtol = ode.atol = tolerance
        return holds(tolerance, start, drives)

    return run


def casadi_hold(rates, states, drives, times, method, tolerance):
    state, drive = casadi.SX.sym("x", states), casadi.SX.sym("p", drives)
    rate = casadi.cse(casadi.vertcat(*rates(casadi.vertsplit(state), casadi.vertsplit(drive), casadi.exp)))
    # A method of fixed steps takes one more for each tighter tolerance, from one at 1e-2.
    fixed = {"number_of_finite_elements": round(-2 * math.log10(tolerance)) - 3, "simplify": True}
    options = fixed if method == "rk" else {"reltol": tolerance, "abstol": tolerance}
    return casadi.integrator("hold", method, {"x": state, "p": drive, "ode": rate}, 0, times, options)


def cvodes(rates, states, drives, times):
    @cache
    def whole(tolerance, holds):
        start, drive = casadi.MX.sym("x0", states), casadi.MX.sym("p", drives)
        solved = casadi_hold(rates, states, drives, times, "cvodes", tolerance)(x0=start, p=drive)["xf"]
        return casadi.Function("step", [start, drive], [solved[:, -1], solved]).mapaccum(holds)

    return lambda tolerance, start, drives: whole(tolerance, len(drives))(start, drives.T)[1].full().T


def diffrax_hold(rates, times, method, tolerance, state, drive):
    term = diffrax.ODETerm(lambda _, x, p: jnp.stack(rates(x, p, jnp.exp)))
    options = {"saveat": diffrax.SaveAt(ts=times), "stepsize_controller": diffrax.PIDController(tolerance, tolerance)}
    return diffrax.diffeqsolve(term, method, 0, times[-1], None, state, drive, throw=False, **options).ys


def kvaerno(rates, states, drives, times):
    @jax.jit
    def scan(tolerance, start, drives):
        def hold(state, drive):
            solved = diffrax_hold(rates, times, diffrax.Kvaerno5(), tolerance, state, drive)
            return solved[-1], solved

        return jax.lax.scan(hold, start, drives)[1]

    return lambda *arguments: np.asarray(scan(*arguments)).reshape(-1, states)


def python_loop(peer, rates, control, states, drives, dt):
    solve = peer(rates, states, drives, np.array([dt]))

    def run(tolerance, state, memory, given):
        solved = []
        for row in given.tolist():
            drive, memory = control(state.tolist(), memory, row, lambda x, low, high: min(max(x, low), high))
            solved.append(state := solve(tolerance, state, np.array([drive]))[0])
        return np.array(solved)

    return run


def casadi_loop(method, rates, control, states, drives, dt):
    @cache
    def whole(tolerance, rows, columns):
        carried, given = casadi.MX.sym("x", states + 1), casadi.MX.sym("given", columns)
        state, memory = carried[:states], carried[states]
        drive, memory = control(
            state, memory, casadi.vertsplit(given), lambda x, a, b: casadi.fmin(casadi.fmax(x, a), b)
        )
        reached = casadi_hold(rates, states, drives, dt, method, tolerance)(x0=state, p=casadi.vertcat(*drive))["xf"]
        step = casadi.Function("step", [carried, given], [casadi.vertcat(reached, memory)])
        return (step.expand() if method == "rk" else step).mapaccum(rows)

    def run(tolerance, state, memory, given):
        # Through buffers, since converting arrays would cost CasADi more than solving.
        buffer, evaluate = whole(tolerance, *given.shape).buffer()
        arguments, solved = (np.r_[state, memory], given.ravel()), np.empty((len(given), states + 1))
        for index, argument in enumerate(arguments):
            buffer.set_arg(index, memoryview(argument))
        buffer.set_res(0, memoryview(solved.ravel()))
        evaluate()
        return solved[:, :states]

    return run


def diffrax_loop(rates, control, states, drives, dt):
    @jax.jit
    def scan(tolerance, state, memory, given):
        def row(carried, now):
            drive, memory = control(*carried, now, jnp.clip)
            reached = diffrax_hold(rates, np.array([dt]), diffrax.Tsit5(), tolerance, carried[0], jnp.stack(drive))[0]
            return (reached, memory), reached

        return jax.lax.scan(row, (state, memory), given)[1]

    return lambda *arguments: np.asarray(scan(*arguments))


OPEN_LOOP = {
    "diffsol, BDF": diffsol,
    "diffsol, sparse BDF": partial(diffsol, matrix="faer_sparse"),
    "SciPy, odeint": lsoda,
    "CasADi, CVODES": cvodes,
    "SciPy, solve_ivp": partial(lsoda, interface="solve_ivp"),
    "diffrax, Kvaerno5": kvaerno,
}
CLOSED_LOOP = {
    "CasADi, fixed-step RK4": partial(casadi_loop, "rk"),
    "diffrax, Tsit5": diffrax_loop,
    "diffsol, Tsit45": partial(python_loop, partial(diffsol, method="tsit45")),
    "CasADi, CVODES": partial(casadi_loop, "cvodes"),
    "SciPy, odeint": partial(python_loop, lsoda),
}
