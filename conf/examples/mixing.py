"""Three tanks that a pump empties in turn into a fourth, and a pump back. Volumes are in mL, and time in seconds."""

import numpy as np

TANKS = ("Tank_B201_Volume", "Tank_B202_Volume", "Tank_B203_Volume")
PER_SECOND = 1000 / 60  # mL/s in 1 L/min


def equations(v):
    volumes = [getattr(v, name) for name in TANKS]
    drains = [v.Valve_V201_opening, v.Valve_V202_opening, v.Valve_V203_opening]
    fills = [v.Valve_V204_opening, v.Valve_V205_opening, v.Valve_V206_opening]
    forth, back = v.meter_1 * PER_SECOND * v.Flow_after_Pump_P201, v.meter_2 * PER_SECOND * v.Flow_after_Pump_P202
    draining, filling = (sum(valves).clip(min=1) for valves in (drains, fills))
    rates = {
        name: fill / filling * back - drain / draining * forth
        for name, fill, drain in zip(TANKS, fills, drains, strict=True)
    }
    head = sum(drain * volume for drain, volume in zip(drains, volumes, strict=True)) / draining
    asked_1 = v.Pump_P201_active * np.sign(sum(drains)) * (v.flow_1 + v.head_1 * head)
    asked_2 = v.Pump_P202_active * np.sign(sum(fills)) * (v.flow_2 + v.head_2 * v.Tank_B204_Volume) * v.clear
    return rates | {
        "Tank_B204_Volume": v.tight * forth - back,
        "Flow_after_Pump_P201": (asked_1 - v.Flow_after_Pump_P201) / v.lag,
        "Flow_after_Pump_P202": (asked_2 - v.Flow_after_Pump_P202) / v.lag,
    }
