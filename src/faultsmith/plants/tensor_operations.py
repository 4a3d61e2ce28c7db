"""What each step of a recorded program means on tensors."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from faultsmith.plants.interpreter import FUNCTIONS, OPERATORS


def _clamp(value: Any, min: Any = None, max: Any = None) -> Tensor:
    """As torch.clamp, but each part may be a number, a constant on the CPU or a tensor on any device."""
    tensors = [each for each in (value, min, max) if isinstance(each, Tensor)]
    like = next((each for each in tensors if each.dim()), tensors[0])
    if len(tensors) == 1 and like is value:
        return value.clamp(min, max)

    def placed(part: Any) -> Tensor:
        if isinstance(part, Tensor) and (part.device == like.device or part.requires_grad):
            return part.to(like)
        return like.new_full((), float(part))  # which, unlike a copy, is no upload

    return placed(value).clamp(*(each if each is None else placed(each) for each in (min, max)))


def _off_zero(value: Tensor) -> Tensor:
    """Keep the infinite slope of a root, as at an empty tank, out of the gradient."""
    return value.masked_fill(value == 0, torch.finfo(value.dtype).tiny)


def _power(base: Any, exponent: Any) -> Tensor:
    whole = not isinstance(exponent, Tensor) and exponent % 1 == 0
    return (_off_zero(base) if isinstance(base, Tensor) and base.requires_grad and not whole else base) ** exponent


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in FUNCTIONS},
    **{name: getattr(operator, name) for name in OPERATORS},
    "clamp": _clamp,
    "clip": _clamp,
    "maximum": lambda first, second: _clamp(first, min=second),
    "minimum": lambda first, second: _clamp(first, max=second),
    "pow": _power,
    "sqrt": lambda value: (_off_zero(value) if value.requires_grad else value).sqrt(),
}
