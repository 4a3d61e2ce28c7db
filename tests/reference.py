"""The reactor and its hazard score by SciPy and NumPy alone, as docs/reactor.md gives them."""

import math

import numpy as np
from scipy.integrate import odeint

CHANNELS = ["CO", "H2O", "CO2", "H2", "T", "Tc", "q"]


def _rates(state, _, coolant, flow, fouling, decay):
    co, h2o, co2, h2, kelvin = state.tolist()
    reverse = co2 * h2 * math.exp(4.33 - 4577.8 / kelvin)
    rate, dilution = 1e10 * math.exp(-7.2e4 / 8.314 * decay / kelvin) * (co * h2o - reverse), flow / 100
    heating = 4.1e4 / 239 * rate + 5e4 / 23900 * fouling * (coolant - kelvin)
    flows = [1.5 - co, 3 - h2o, -co2, -h2, 550 - kelvin]
    return [dilution * each + source for each, source in zip(flows, [-rate, -rate, rate, rate, heating], strict=True)]


def reactor_record(start, inputs, fouling, decay):
    """Return a record (time, channel) from its first states and its inputs (time, 2)."""
    states, changes = [np.asarray(start, float)], np.flatnonzero(np.diff(inputs[:-1], axis=0).any(1)) + 1
    for first, last in zip([0, *changes], [*changes, len(inputs) - 1], strict=True):
        times, drive = 0.1 * np.arange(last - first + 1), (*inputs[first].tolist(), fouling, decay)
        states.extend(odeint(_rates, states[-1], times, drive, rtol=1e-8, atol=1e-8, mxstep=20_000)[1:])
    return np.column_stack([states, inputs])


def reactor_hazard(window, start_up):
    """Return the score of a window (time, channel)."""
    peak = window[10 * start_up :, 4].max()
    return 0.25 * max((peak - 650) / 100, 0) + 0.75 * np.clip(1 - window[:, 3].mean() / 1.5, 0, 1)
