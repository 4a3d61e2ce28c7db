"""The water-gas shift, CO + H2O <=> CO2 + H2, in a cooled stirred tank.

    r       = k0 exp(-Ea f_Ea / (R T)) (CO H2O - CO2 H2 / K),    ln K = K_slope / T - K_offset
    dC_i/dt = (q/V)(C_feed,i - C_i) + nu_i r
    dT/dt   = (q/V)(T_feed - T) - dH r / rho_Cp + UA f (Tc - T) / (V rho_Cp)

Time is in minutes, concentrations in mol/L and temperatures in K.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.plants.dynamics import Dynamics, Solve
from faultsmith.plants.process import Process


class WaterGasShift(Process):
    """States CO, H2O, CO2, H2 and T; inputs Tc and q; conditions f (fouling) and f_Ea (catalyst decay)."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        super().__init__(spec)
        for name, value in self.constants.items():
            if name in ("V", "rho_Cp", "R", "T_feed") and value <= 0:
                raise InputError(f"process.constants.{name} must be positive")
            if name not in ("dH", "K_slope", "K_offset") and value < 0:
                raise InputError(f"process.constants.{name} cannot be negative")
        if not 0 <= spec["hazard"]["overheating"]["from_row"] < self.rows:
            raise InputError("process.hazard.overheating.from_row must be less than process.rows")

    def rates(self, state: Tensor, drive: Tensor, constants: Mapping[str, Tensor]) -> Tensor:
        return _Tank(constants, drive)(state)

    def dynamics(self, drive: Tensor) -> Dynamics:
        # The tank's own Jacobian is several times faster, but knows only the equations as written.
        as_written = self.correction is None and type(self).rates is WaterGasShift.rates
        return _Tank(self.constants, drive) if as_written else super().dynamics(drive)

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


class AgedWaterGasShift(WaterGasShift):
    """A stand-in for a real plant. The equations lack its inhibition by CO2, flow-dependent jacket and heat loss."""

    def rates(self, state: Tensor, drive: Tensor, constants: Mapping[str, Tensor]) -> Tensor:
        activity, transfer = 2.5 / (1 + 0.6 * state[2]) ** 2, 0.85 * (drive[1] / 100) ** 0.4
        actual = {"k0": constants["k0"] * activity, "UA": constants["UA"] * transfer}
        derivative = super().rates(state, drive, {**constants, **actual})
        derivative[4] -= 0.08 * (state[4] - 300)
        return derivative


class _Tank:
    """The balances as dx/dt = source - decay x + effect r(x)."""

    def __init__(self, constants: Mapping[str, Tensor], drive: Tensor) -> None:
        c = constants
        coolant, flow, fouling, catalyst_decay = drive
        dilution = flow / c["V"]
        cooling = fouling * (c["UA"] / (c["V"] * c["rho_Cp"]))

        def column(*parts: Tensor) -> Tensor:
            return torch.stack(torch.broadcast_tensors(*parts)).to(drive).reshape(len(parts), -1)

        self.source = column(c["CO_feed"], c["H2O_feed"], c["CO2_feed"], c["H2_feed"], c["T_feed"]) * dilution
        self.source[4].addcmul_(cooling, coolant)
        self.decay = torch.stack([dilution] * 4 + [dilution + cooling])
        heating = -c["dH"] / c["rho_Cp"]
        self.effect = column(*heating.new_tensor([-1, -1, 1, 1]), heating)
        # Both directions follow an Arrhenius law: ln k = log_factor - activation / T.
        activation = catalyst_decay * (c["Ea"] / c["R"])
        self.activation = torch.stack([activation, activation + c["K_slope"]])
        log_k0 = c["k0"].log()
        self.log_factor = column(log_k0, log_k0 + c["K_offset"])

    def _rate_constants(self, state: Tensor) -> Tensor:
        """Return the forward and reverse rate constants as (2, batch)."""
        return torch.addcdiv(self.log_factor, self.activation, state[4], value=-1).exp_()

    def __call__(self, state: Tensor) -> Tensor:
        forward, reverse = self._rate_constants(state) * state[0:4:2] * state[1:4:2]
        return torch.addcmul(self.source, self.decay, state, value=-1).addcmul_(self.effect, forward - reverse)

    def resolvent(self, state: Tensor, shift: Tensor | float, damped: bool = False) -> Solve:
        co, h2o, co2, h2, temperature = state
        forward, reverse = self._rate_constants(state)
        reverse = -reverse
        slopes = [forward * h2o, forward * co, reverse * h2, reverse * co2]
        if damped:
            slopes.append(torch.zeros_like(temperature))
        else:
            heat = torch.addcmul(slopes[0] * co * self.activation[0], slopes[2] * co2, self.activation[1])
            slopes.append(heat / temperature.square())
        # The Jacobian is a diagonal plus one rank, so Sherman-Morrison stands in for an LU solve.
        inverse = (self.decay + shift).reciprocal()
        weights = torch.stack(slopes) * inverse
        response = self.effect * inverse / (1 - self.effect.T @ weights)
        return lambda vector: (vector * inverse).addcmul_(response, (weights * vector).sum(0))
