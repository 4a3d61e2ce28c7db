"""The built-in reactor's hazard score, whose numbers are settings. Its equations are in built_in.py."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.process import Process


class WaterGasShift(Process):
    """States CO, H2O, CO2, H2 and T; inputs Tc and q; conditions f (fouling) and f_Ea (catalyst decay)."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        if not 0 <= spec["hazard"]["overheating"]["from_row"] < self.rows:
            raise InputError("process.hazard.overheating.from_row must be less than process.rows")

    def indicators(self, values: Tensor) -> dict[str, Tensor]:
        start = self.spec["hazard"]["overheating"]["from_row"]
        return {"yield": values[..., 3].mean(1), "peak": values[:, start:, 4].amax(1)}

    def hazard(self, values: Tensor) -> dict[str, Tensor]:
        heat, product = self.spec["hazard"]["overheating"], self.spec["hazard"]["lost_yield"]
        indicators = self.indicators(values)
        return {
            "overheating": heat["weight"] * ((indicators["peak"] - heat["safe"]) / heat["span"]).clamp(min=0),
            "lost_yield": product["weight"] * (1 - indicators["yield"] / product["ideal"]).clamp(0, 1),
        }
