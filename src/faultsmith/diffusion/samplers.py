"""Reverse diffusion. A sampler turns noise into data, given a function that predicts the clean data."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from faultsmith.diffusion.schedule import Schedule

Denoise = Callable[[Tensor, float], Tensor]  # (x_t, t) -> predicted x_0
Noise = Callable[[], Tensor]


class Sampler(Protocol):
    """The signature that all samplers share."""

    def __call__(self, denoise: Denoise, schedule: Schedule, noise: Noise, steps: int) -> Tensor: ...


def ancestral(denoise: Denoise, schedule: Schedule, noise: Noise, steps: int) -> Tensor:
    """DDPM: draw each x_s from q(x_s | x_t, predicted x_0)."""
    times = torch.linspace(1, 0, steps + 1, dtype=torch.float64)
    alpha, sigma = schedule(times)
    x = noise()
    for t in range(steps - 1):
        kept = alpha[t] / alpha[t + 1]
        fresh = (1 - kept**2) / sigma[t] ** 2
        mean = kept * (sigma[t + 1] / sigma[t]) ** 2 * x + alpha[t + 1] * fresh * denoise(x, float(times[t]))
        x = mean + sigma[t + 1] * fresh.sqrt() * noise()
    return denoise(x, float(times[-2]))


def multistep(denoise: Denoise, schedule: Schedule, noise: Noise, steps: int) -> Tensor:
    """DPM-Solver++(2M): follow the probability-flow ODE, extrapolating from the last two predictions."""
    times = torch.linspace(1, 0, steps + 1, dtype=torch.float64)
    alpha, sigma = schedule(times)
    strides = (alpha / sigma).log().diff()
    x = noise()
    previous = clean = denoise(x, 1.0)
    for t in range(steps - 1):
        target = clean + (clean - previous) * (strides[t] / (2 * strides[t - 1])) if t else clean
        x = alpha[t + 1] * target + sigma[t + 1] / sigma[t] * (x - alpha[t] * target)
        previous, clean = clean, denoise(x, float(times[t + 1]))
    return clean


SAMPLERS: dict[str, Sampler] = {"multistep": multistep, "ancestral": ancestral}
USUAL_STEPS = {"multistep": 24, "ancestral": 250}  # with few steps, ancestral runs vary too little
