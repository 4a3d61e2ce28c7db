"""Dense layers for kernels. Unlike BLAS, they give a row the same bits however many rows come with it."""

from functools import partial
from typing import Any

import numpy as np

from faultsmith.solving.native import kernel

vectorised: Any = partial(kernel, fastmath={"contract", "nsz"})


@partial(vectorised, _nrt=False, forceinline=True)
def accumulate(inputs: np.ndarray, weights: np.ndarray, outputs: np.ndarray) -> None:
    """Add inputs (in,) @ weights (in, out) to `outputs` (out,)."""
    whole = len(weights) - len(weights) % 4
    for row in range(0, whole, 4):
        a, b, c, d = inputs[row], inputs[row + 1], inputs[row + 2], inputs[row + 3]
        for column in range(weights.shape[1]):
            outputs[column] += (a * weights[row, column] + b * weights[row + 1, column]) + (
                c * weights[row + 2, column] + d * weights[row + 3, column]
            )
    for row in range(whole, len(weights)):
        for column in range(weights.shape[1]):
            outputs[column] += inputs[row] * weights[row, column]


@vectorised
def dense(inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, rectified: bool) -> np.ndarray:
    """Return inputs (row, in) @ weights (in, out) + bias, through a ReLU if `rectified`."""
    outputs = np.empty((len(inputs), len(bias)), bias.dtype)
    for row in range(len(inputs)):
        line = outputs[row]
        for column in range(len(bias)):
            line[column] = bias[column]
        accumulate(inputs[row], weights, line)
        if rectified:
            for column in range(len(bias)):
                line[column] = max(line[column], 0)
    return outputs
