"""Noise schedules: x_t = alpha(t) x_0 + sigma(t) noise, with alpha^2 + sigma^2 = 1 and t from 0 to 1."""

from collections.abc import Callable

import torch
from torch import Tensor

from faultsmith.plants.resident import resident
from faultsmith.settings.models import LinearSchedule, NoiseSchedule

Schedule = Callable[[Tensor], tuple[Tensor, Tensor]]


def cosine(time: Tensor) -> tuple[Tensor, Tensor]:
    """Return alpha and sigma on a quarter circle, which ends in pure noise."""
    return torch.sin((1 - time) * torch.pi / 2), torch.sin(time * torch.pi / 2)


def linear(beta_start: float, beta_end: float, steps: int) -> Schedule:
    """Return DDPM's schedule of `steps` linearly rising betas."""
    betas = torch.linspace(beta_start, beta_end, steps, dtype=torch.float64)
    kept = torch.cat([betas.new_ones(1), (1 - betas).cumprod(0)])

    def schedule(time: Tensor) -> tuple[Tensor, Tensor]:
        signal = resident(kept, time)[(time * steps - 1e-3).ceil().long()]
        return signal.sqrt(), (1 - signal).sqrt()

    return schedule


def build_schedule(spec: NoiseSchedule) -> Schedule:
    """Build the schedule that `spec` names."""
    return linear(spec.beta_start, spec.beta_end, spec.steps) if isinstance(spec, LinearSchedule) else cosine
