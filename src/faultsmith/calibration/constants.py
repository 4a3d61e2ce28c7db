"""Parameter discovery: constants as log-normal unknowns, moved by Gauss-Newton steps.

Plant calibration and the absorber's models share this. Leading dimensions are independent fits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, SupportsFloat

if TYPE_CHECKING:
    from torch import Tensor

NUDGE = 1e-6
STEPS = 12
# A constant is pinned down if its sd is within both this share of its prior spread and this share of itself.
PINNED_OF_PRIOR, PINNED_OF_VALUE = 0.25, 0.1


def trusted_share(change: Tensor) -> Tensor:
    """Return the share (..., 1) of a step to take. A linearisation holds for a `change` of about one prior spread."""
    return 1 / change.abs().amax(-1, keepdim=True).clamp(min=1)


def describe_constant(
    name: str, given: SupportsFloat, fitted: SupportsFloat, relative_sd: SupportsFloat, prior: float
) -> dict[str, float]:
    """Return a constant's metrics, among them whether the data pin it down. `prior` is its relative spread."""
    pinned = float(relative_sd) < min(PINNED_OF_PRIOR * prior, PINNED_OF_VALUE)
    figures = {"given": given, "fitted": fitted, "relative_sd": relative_sd, "pinned": pinned}
    return {f"constant/{name}/{key}": float(value) for key, value in figures.items()}


def fit_constants(gaps: Callable[[Tensor], Tensor], prior: Tensor) -> Tensor:
    """Return the most likely ln(fitted / given), (fit, constant), under a `prior` spread of that shape.

    `gaps` takes such shifts (..., fit, constant) to residuals (..., fit, reading) of one unknown noise level.
    """
    import torch  # a plant's calibration does without it

    shifts, eye = torch.zeros_like(prior), torch.eye(prior.shape[1]).to(prior)
    nudges = torch.cat([torch.zeros_like(eye[:1]), NUDGE * eye])[:, None]
    for _ in range(STEPS):
        left = gaps(prior * (shifts + nudges))
        slopes = ((left[1:] - left[0]) / NUDGE).movedim(0, 1)
        noise = left[0].square().mean(1, keepdim=True).clamp(min=1e-12)
        pull = (slopes @ left[0, ..., None])[..., 0] / noise + shifts
        step = torch.linalg.solve(slopes @ slopes.mT / noise[..., None] + eye, pull)
        shifts = shifts - trusted_share(step) * step
    return prior * shifts
