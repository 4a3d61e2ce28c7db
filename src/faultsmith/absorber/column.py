"""A counter-current packed column in which NaOH absorbs CO2. See docs/absorber.md.

From the top down the reaction is at the liquid's surface (SRZ), then inside its film (IRZ), and once the NaOH has run
out CO2 only dissolves (PAZ). All concentrations are mole ratios, in the order of `species`: liquid, then gas.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from scipy.stats import qmc
from torch import Tensor
from torchdiffeq import odeint

from faultsmith.errors import InputError
from faultsmith.solving.roots import increasing_root

AIR, WATER = 1.1839 / 28.96, 1000 / 18  # mol/L
TRACE = 1e-12  # stands for no CO2 at all, whose logarithm the root would need
DEEPEST = {torch.float32: 50, torch.float64: 500}  # transfer units, past which an outlet would underflow


class Packing(NamedTuple):
    """The groups that the zone equations are written in. All broadcast together."""

    gas_film: Tensor  # m, the height of a transfer unit of the gas film
    overall: Tensor  # m, the same for both films
    stripping: Tensor  # m G / L
    alkaline: Tensor  # the same, times the ratio of the diffusivities
    capacity: Tensor  # the CO2 that the NaOH can take up, as a gas ratio
    surface_share: Tensor  # of the gas ratio at which NaOH runs out, that at which the SRZ ends


class Absorber:
    """The column's steady state, batched and differentiable, and runs made from it.

    Inputs (..., 4) are both outlets before a step and both inlets after it. Coefficients (..., 2) are kg and kl.
    """

    species = ("NaOH", "CO2")
    zones = ("SRZ", "IRZ", "PAZ")
    coefficients = ("kg", "kl")

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self.spec, self.constants, self.times = dict(spec), spec["constants"], list(spec["times"])
        for name, value in {**self.constants, **spec["uncertain"], **spec["synthetic"]["constants"]}.items():
            if type(value) not in (int, float) or not 0 < value < torch.inf:
                raise InputError(f"the absorber's {name} must be a positive number, not {value!r}")
        numbers = self.times and all(type(time) in (int, float) for time in self.times)
        if not numbers or self.times[0] <= 0 or self.times != sorted(set(self.times)):
            raise InputError(f"process.times must be rising numbers above 0, not {self.times}")
        self.inputs = [f"{name}_{end}" for end in ("0", "in") for name in self.species]
        self.outputs = [f"{name}_{time:g}" for time in self.times for name in self.species]
        self.given = torch.tensor([self.constants[name] for name in self.coefficients], dtype=torch.float64)
        self.prior = torch.tensor([spec["uncertain"][name] for name in self.coefficients], dtype=torch.float64)

    def overall_coefficient(self, coefficients: Tensor) -> Tensor:
        """Return KG (...), which follows from the two films' resistances in series."""
        gas, liquid = coefficients.unbind(-1)
        return 1 / (1 / gas + self.constants["m"] * self.constants["P"] / (liquid * self.constants["C"]))

    def fluxes(self, gas_inlet: Tensor) -> tuple[Tensor, float]:
        """Return G and L in mol/(m2 s). CO2 displaces air from the fixed total flow."""
        per_flow = 1 / (60 * self.constants["section"])
        gas = AIR * self.constants["gas_flow"] * per_flow / (1 + gas_inlet)
        return gas, WATER * self.constants["liquid_flow"] * per_flow

    def steady(self, inlets: Tensor, coefficients: Tensor) -> Tensor:
        """Return the outlets (..., 2) at which the zones' heights add up to the column's."""
        liquid, gas = inlets[..., 0], inlets[..., 1].clamp(min=TRACE)
        packing, highest = self._packing(inlets, coefficients), gas.log()
        lowest = highest - (self.constants["height"] / packing.gas_film).clamp(max=DEEPEST[gas.dtype])

        def excess(outlet: Tensor) -> Tensor:
            return self._march(outlet.exp(), packing)[0].log() - highest

        outlet = increasing_root(excess, lowest, highest.expand_as(lowest)).exp()
        gas_flux, liquid_flux = self.fluxes(gas)
        left = liquid - (gas - outlet) * self.constants["b"] * gas_flux / liquid_flux
        return torch.stack([left.clamp(min=0), outlet * (inlets[..., 1] > 0)], dim=-1)

    def heights(self, inlets: Tensor, coefficients: Tensor) -> Tensor:
        """Return the zones' heights (..., 3) in m, from the top down. An absent zone has 0."""
        outlet = self.steady(inlets, coefficients)[..., 1].clamp(min=torch.finfo(inlets.dtype).tiny)
        return torch.stack(self._march(outlet, self._packing(inlets, coefficients))[1:], dim=-1)

    def _packing(self, inlets: Tensor, coefficients: Tensor) -> Packing:
        c, (gas_film, liquid_film) = self.constants, coefficients.unbind(-1)
        gas, liquid = self.fluxes(inlets[..., 1])
        diffusion, supply = c["D_NaOH"] / c["D_CO2"], liquid / (c["b"] * gas)
        films = c["b"] * gas_film * c["P"] / (diffusion * liquid_film * c["C"])
        stripping = c["m"] * gas / liquid
        return Packing(
            gas / (gas_film * c["P"]),
            gas / (self.overall_coefficient(coefficients) * c["P"]),
            stripping,
            diffusion * stripping,
            supply * inlets[..., 0],
            1 / (1 + films * supply),
        )

    def _march(self, outlet: Tensor, packing: Packing) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Go down from a gas outlet. Return the inlet that it needs, and the heights of the zones on the way."""
        height, spent = self.constants["height"], outlet + packing.capacity
        surface_end = torch.maximum(spent * packing.surface_share, outlet)
        surface = (packing.gas_film * (surface_end / outlet).log()).clamp(max=height)
        growth, fading = _not_zero(1 - packing.alkaline), _not_zero(1 - packing.stripping)

        def drive(gas: Tensor) -> Tensor:
            return gas + packing.alkaline * (spent - gas)

        needed = packing.overall * (growth * (spent - surface_end) / drive(surface_end)).log1p() / growth
        interior = torch.minimum(needed, height - surface)
        physical = height - surface - interior
        gas = outlet * (surface / packing.gas_film).exp()
        gas = gas + drive(gas) * (growth * interior / packing.overall).expm1() / growth
        return gas + gas * (fading * physical / packing.overall).expm1() / fading, surface, interior, physical

    def simulate(self, count: int, rng: torch.Generator, noise: bool = True) -> tuple[Tensor, Tensor]:
        """Return the inputs (run, 4) and outlets (run, time, 2) of a chain of steps across a Latin hypercube."""
        rig = self.spec["synthetic"]
        true, c = rig["constants"], self.constants
        places = qmc.LatinHypercube(2, rng=int(torch.randint(2**31, (), generator=rng))).random(count + 1)
        stock, gas = torch.from_numpy(qmc.scale(places, *zip(rig["stock_flow"], rig["CO2_flow"], strict=True))).T
        inlets = torch.stack(
            [true["stock"] * stock / (c["liquid_flow"] * c["C"] / 1000), gas / (c["gas_flow"] - gas)], 1
        )
        coefficients = inlets.new_tensor([true[name] for name in self.coefficients])
        starts = self.steady(inlets[:-1], coefficients)

        def rates(time: Tensor, outlets: Tensor) -> Tensor:
            # The packing settles in seconds, between a mixed volume at the liquid's inlet and one at each outlet.
            mixed = inlets[1:].clone()
            mixed[:, 0] += (inlets[:-1, 0] - inlets[1:, 0]) * (-time / true["tau_in"]).exp()
            return (self.steady(mixed, coefficients) - outlets) / true["tau_out"]

        step = {"step_size": min(true["tau_in"], true["tau_out"])}
        outlets = odeint(rates, starts, starts.new_tensor([0, *self.times]), method="rk4", options=step).movedim(0, 1)
        if noise:
            spread = torch.stack(
                [torch.full_like(outlets[..., 0], rig["NaOH_noise"]), rig["CO2_noise"] * outlets[..., 1]]
            )
            outlets = outlets + spread.movedim(0, 2) * torch.randn(outlets.shape, generator=rng, dtype=outlets.dtype)
        outlets = outlets.clamp(min=0)
        return torch.cat([outlets[:, 0], inlets[1:]], dim=1), outlets[:, 1:]


def _not_zero(value: Tensor) -> Tensor:
    """Step off a removable singularity."""
    return value.where(value != 0, 1e-12)
