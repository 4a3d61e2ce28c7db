"""Keep constant tensors where they are used, so that a training step uploads none of them."""

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

_COPIES = WeakIdKeyDictionary()


def resident(constant: Tensor, like: Tensor) -> Tensor:
    """Return `constant` on the device of `like`, and in its type if both are real. Neither copy may be changed."""
    place = like.device, like.dtype if constant.is_floating_point() else constant.dtype
    if place == (constant.device, constant.dtype):
        return constant
    copies = _COPIES.setdefault(constant, {})
    if place not in copies:
        with torch.inference_mode(False):  # a later use may want gradients
            copies[place] = constant.to(*place)
    return copies[place]
