"""The inner step of the physics loss as machine code, with its gradient. On a CPU it is much faster than torch."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from faultsmith.plants.expressions import ONE, ZERO, apply, finite_or_zero, jacobian, variables, where
from faultsmith.plants.plant import Plant
from faultsmith.plants.process import Process
from faultsmith.solving.native import Functions, Library, call, kernel
from faultsmith.solving.rosenbrock import factorise
from faultsmith.solving.solve import machine_of

_LIBRARIES: WeakKeyDictionary[Process, Library] = WeakKeyDictionary()


def increment(process: Process, state: Tensor, drive: Tensor, shift: Tensor) -> Tensor:
    """Return (shift I - J)^-1 f (state, batch), as `Dynamics` does with a damped J that has no gradient."""
    machine, frame = machine_of(process)
    if process not in _LIBRARIES:
        _LIBRARIES[process] = Library(_functions(machine.plant, process.timed))
    return _Increment.apply(_LIBRARIES[process], frame, len(state), torch.cat([state, drive, shift[None]]))


def _functions(plant: Plant, timed: bool) -> Functions:
    count, frame = len(plant.states) + timed, variables(1, len(plant.slots))
    driven = [*["time"] * timed, *(each.name for each in plant.inputs), *plant.spec["conditions"]]
    cells = variables(0, len(plant.states) + len(driven) + 1 + count)
    given, pulls = cells[:-count], cells[-count:]
    for name, cell in zip(driven, given[len(plant.states) : -1], strict=True):
        frame[plant.slots.index(name)] = cell
    rates = plant.rates(given[: len(plant.states)], frame) + [ONE] * timed
    slopes = [{at: finite_or_zero(slope) for at, slope in row.items()} for row in jacobian(rates, given)]
    calm = [apply("le", row.get(at, 0), 0) for at, row in enumerate(slopes)]
    matrix = [{at: where(calm[at], -slope, 0) for at, slope in row.items() if at < count} for row in slopes]
    for at, row in enumerate(matrix):
        row[at] = given[-1] + row.get(at, 0)
    transposed = [{at: row[column] for at, row in enumerate(matrix) if column in row} for column in range(count)]
    weighted = list(zip(factorise(transposed)(pulls), slopes, strict=True))
    return {
        "forward": factorise(matrix)(rates),
        "backward": [sum((pull * row.get(at, 0) for pull, row in weighted), ZERO) for at in range(len(given))],
    }


class _Increment(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, library: Library, frame: np.ndarray, count: int, given: Tensor) -> Tensor:
        context.library, context.frame = library, frame
        context.save_for_backward(given)
        return _evaluate(library.addresses["forward"], given, frame, count)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, pulls: Tensor) -> tuple[None, None, None, Tensor]:
        (given,), address = context.saved_tensors, context.library.addresses["backward"]
        return None, None, None, _evaluate(address, torch.cat([given, pulls]), context.frame, len(given))


def _evaluate(address: int, given: Tensor, frame: np.ndarray, size: int) -> Tensor:
    results = np.empty((given.shape[1], size))
    _by_rows(address, np.ascontiguousarray(given.numpy(force=True).T, float), frame, results)
    return torch.from_numpy(results).T.to(given.dtype, memory_format=torch.contiguous_format)


@kernel
def _by_rows(address: int, given: np.ndarray, frame: np.ndarray, results: np.ndarray) -> None:
    for row in range(len(given)):
        call(address, given[row], frame, results[row])
