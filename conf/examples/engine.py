"""The air path of a turbocharged petrol engine, in SI units. Its controllers are not known, and are left out."""

import numpy as np

R, DISPLACEMENT, MANIFOLD = 287.0, 1.953e-3, 1.8e-3


def nozzle(upstream, downstream, temperature):
    """The mass flow through 1 m2, which is negative if it runs backwards."""
    high = np.maximum(upstream, downstream)
    ratio = (np.minimum(upstream, downstream) / high).clip(min=0.528)
    psi = np.sqrt(7 * (ratio ** (2 / 1.4) - ratio ** (2.4 / 1.4)) + 1e-6)
    return np.tanh((upstream - downstream) / 300) * high * psi / np.sqrt(R * temperature)


def flows(v):
    p, T, opening = v.intake_manifold_pressure, v.intercooler_temperature, v.throttle_position
    area = v.area_0 + v.area_1 * opening + v.area_2 * opening**2
    load, pace = np.tanh(np.log(p / 5e4)), np.log(v.engine_speed.clip(min=10) / 150)
    # Its logarithm is a polynomial: cubic in the load, and linear in the pace.
    by_load = v.by_load_1**load * v.by_load_2 ** (load**2) * v.by_load_3 ** (load**3)
    efficiency = v.efficiency * by_load * (v.by_pace * v.by_both**load) ** pace
    cylinders = efficiency * DISPLACEMENT * v.engine_speed * p / (4 * np.pi * R * T)
    leak = 0.7 * np.pi / 4 * v.hole**2 * nozzle(v.ambient_pressure, p, T)
    return area * nozzle(v.Intercooler_pressure, p, T), leak, cylinders


def equations(v):
    throttle, leak, cylinders = flows(v)
    gas = R * v.intercooler_temperature
    # The compressor holds the intercooler near the room's pressure, and above it as the flow drives the turbine.
    boost = v.boost * v.air_mass_flow
    return {
        "intake_manifold_pressure": gas / MANIFOLD * (throttle + leak - cylinders),
        "air_mass_flow": (throttle - v.air_mass_flow) / v.air_lag,
        "Intercooler_pressure": (v.ambient_pressure + boost - v.Intercooler_pressure) / 0.3,
    }


def outputs(v):
    # In the healthy run, this reading follows the air of one stroke, not that of one second.
    return {"injected_fuel_mass": v.fuel_0 + v.fuel_1 * flows(v)[2] / v.engine_speed.clip(min=10)}
