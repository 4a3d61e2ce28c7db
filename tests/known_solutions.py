"""Small processes, and equations whose solutions are known from SciPy or in closed form."""

import numpy as np
import torch
from scipy.integrate import solve_ivp

from faultsmith.plants.custom import CustomProcess
from faultsmith.plants.plant import Plant
from faultsmith.plants.recording import record_functions
from faultsmith.solving.solve import solve

LEVEL = {"range": [0, 1], "limits": [0, 5]}
SOLVER = {"method": "rodas4", "rtol": 1e-5, "atol": None, "max_steps": 20000}


def spec_of(equations, states, functions=None, **changes):
    spec = {key: {} for key in ("inputs", "conditions", "healthy", "constants", "uncertain")}
    spec |= {"name": "made", "dt": 1.0, "time_unit": "s", "rows": 10, "hold": 5, "states": states, "solver": SOLVER}
    spec |= {"conserved": [], "sensors": [], "headline": next(iter(states))} | changes
    functions = {"equations": equations, "hazard": lambda run: {}} | (functions or {})
    return spec | {"programs": record_functions(functions, spec)}


def process_of(equations, states, **changes):
    return CustomProcess(spec_of(equations, states, **changes))


def plant_of(equations, states, **changes):
    return Plant(spec_of(equations, states, **changes))


def run_of(process, start, rows, inputs=None, gradient=False):
    """Return the states (row, state) from `start`, along `inputs` (row, input)."""
    inputs = np.zeros((rows, 0)) if inputs is None else np.reshape(inputs, (rows, -1))
    values = torch.tensor(np.column_stack([np.tile(start, (rows, 1)), inputs])[None], requires_grad=gradient)
    return solve(process, values, torch.zeros(1, 0).double())[0, :, : len(start)].detach().numpy()


def by_scipy(rates, start, times):
    return solve_ivp(rates, times[[0, -1]], start, "LSODA", times, rtol=1e-11, atol=1e-14).y.T


def robertson():
    def rates(_, y):
        slow, fast = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return [-slow, slow - fast, fast]

    states = {name: {"range": [first, first], "limits": [0, 1]} for name, first in zip("abc", (1, 0, 0), strict=True)}
    process = process_of(lambda v: dict(zip("abc", rates(0, (v.a, v.b, v.c)), strict=True)), states, dt=1e4)
    return run_of(process, [1.0, 0, 0], 40), by_scipy(rates, [1, 0, 0], 1e4 * np.arange(40))


def van_der_pol():
    def rates(_, y):
        return [y[1], 1000 * (1 - y[0] ** 2) * y[1] - y[0]]

    states = {"x": {"range": [-2, 2]}, "y": {"range": [-1, 1]}}
    process = process_of(lambda v: dict(zip("xy", rates(0, (v.x, v.y)), strict=True)), states, dt=100.0)
    return run_of(process, [2.0, 0], 30)[:, :1], by_scipy(rates, [2, 0], 100.0 * np.arange(30))[:, :1]


def draining_tank():
    process = process_of(lambda v: {"h": -0.04 * torch.sqrt(v.h)}, {"h": LEVEL})
    return run_of(process, [0.81], 100), (0.9 - 0.02 * np.arange(100)[:, None]).clip(min=0) ** 2


def thermostat():
    process = process_of(lambda v: {"h": torch.where(v.h < 0.7, 0.05, 0.0) - 0.02 * v.h}, {"h": LEVEL})
    return run_of(process, [0.2], 100), (2.5 - 2.3 * np.exp(-0.02 * np.arange(100)[:, None])).clip(max=0.7)


def at_scale(scale):
    """Saturating removal, whose product starts at 0. The units change, and the solution in them does not."""

    def rates(c, p, size):
        removed = 0.5 * size * c / (0.02 * size + c)
        return {"c": 0.2 * (size - c) - removed, "p": removed - 0.2 * p}

    process = process_of(lambda v: rates(v.c, v.p, scale), {"c": {"range": [scale, 2 * scale]}, "p": {"range": [0, 0]}})
    exact = by_scipy(lambda _, y: list(rates(*y, 1).values()), [1.5, 0], np.arange(30.0))
    return run_of(process, [1.5 * scale, 0], 30) / scale, exact


KNOWN = {
    "Robertson": robertson,
    "Van der Pol": van_der_pol,
    "a draining tank": draining_tank,
    "a thermostat": thermostat,
    **{f"a scale of {scale:g}": lambda scale=scale: at_scale(scale) for scale in (1e-12, 1e-6, 1.0, 1e9)},
}


def worst_error(name):
    """Return the largest error in any row and state, as a share of that state's largest value."""
    found, exact = KNOWN[name]()
    return (np.abs(found - exact) / np.abs(exact).max(0)).max()
