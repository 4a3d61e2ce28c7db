"""Prediction intervals of a bag: its members' spread, and the errors on runs that they left out."""

import torch
from scipy.optimize import nnls
from torch import Tensor

LEVEL = 0.9


def calibrate(predicted: Tensor, outlets: Tensor, left_out: Tensor) -> Tensor:
    """Return (3, species): a fixed and a proportional variance, and the factor that covers LEVEL of the errors.

    `predicted` is (member, run, time, species), and `left_out` (member, run) marks what a member did not train on.
    """
    judged = left_out.any(0)
    shares = (left_out[:, judged] / left_out[:, judged].sum(0))[..., None, None]
    mean = (shares * predicted[:, judged]).sum(0)
    spread = (shares * (predicted[:, judged] - mean).square()).sum(0).flatten(0, 1)
    mean, errors = mean.flatten(0, 1), (mean - outlets[judged]).flatten(0, 1)
    size = errors.square().mean(0).clamp(min=1e-30)
    terms = torch.stack([size.expand_as(mean), mean.square()], dim=2)
    fits = [
        nnls((terms[:, index] / size[index]).numpy(), (errors[:, index] ** 2 / size[index]).numpy())[0]
        for index in (0, 1)
    ]
    fixed, proportional = torch.stack([torch.from_numpy(fit) for fit in fits], dim=1)
    fixed = size * fixed.clamp(min=0.05)
    ratios = errors.abs() / (spread + fixed + proportional * mean.square()).sqrt()
    # A run's errors go together, so the allowance for few cases counts runs, not readings.
    level = min(LEVEL * (1 + 1 / int(judged.sum())), 1)
    return torch.stack([fixed, proportional, ratios.quantile(level, dim=0)])


def average(predicted: Tensor, interval: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the members' mean (run, time, species) and the ends of its interval. No outlet is below 0."""
    (fixed, proportional, factor), mean = interval.cpu().double(), predicted.mean(0)
    reach = factor * (predicted.var(0, correction=0) + fixed + proportional * mean.square()).sqrt()
    return mean.clamp(min=0), (mean - reach).clamp(min=0), (mean + reach).clamp(min=0)
