"""A heater board: a transistor heats a body, whose temperature a sensor follows. Time is in seconds.

The neighbouring sensor, T2, has no equation, so it is learned from the data.
"""


def equations(v):
    to_sensor = v.Ub * (v.Th - v.T1)
    return {
        "Th": (v.f * v.Ua * (v.Tamb - v.Th) - to_sensor + 0.032 * v.Q1) / v.CpH,
        "T1": to_sensor / v.CpS,
        "Tamb": 0,
    }


def hazard(run):
    return {"overheating": ((run.T1.amax(1) - 55) / 60).clamp(min=0)}
