"""Carry a state over one row together with its derivatives, for equations whose every weight can change.

The step is Rodas4, as in `solving`. Here it calls the rates and does not unroll them, since thousands of candidate
terms would take minutes to compile, and since its sparse factors serve the variational equation as well.
"""

from typing import NamedTuple

import numpy as np

from faultsmith.solving.native import call, inner_kernel, kernel
from faultsmith.solving.rosenbrock import COUPLING_WEIGHTS, GAMMA, STAGE_WEIGHTS, TRUSTED

SHORTEST, MOST_STEPS = 1e-6, 400  # of a row, and in one
_STAGES = np.array([[*row, *[0] * (5 - len(row))] for row in (*STAGE_WEIGHTS, (*STAGE_WEIGHTS[-1], 1))])
_COUPLINGS = np.array([[*row, *[0] * (5 - len(row))] for row in COUPLING_WEIGHTS])


class Code(NamedTuple):
    """Addresses of functions of (state, frame). A *handle* is a slot of the frame by which rates are differentiated."""

    rates: int
    slopes: int  # the rates' derivatives by the states, at `slope_cells`
    effects: int  # their derivatives by the handles, at `effect_cells`
    terms: int  # the correction's terms, less their means
    sensing: int  # the sensors, then their derivatives by the states and handles at `sensing_cells`
    slope_cells: np.ndarray  # (cell, 2)
    effect_cells: np.ndarray
    sensing_cells: np.ndarray
    limits: np.ndarray  # (2, state)
    tolerance: np.ndarray  # (state,)
    handles: np.ndarray  # (handle,) slots


class Columns(NamedTuple):
    """How the unknowns act: part `i` of unknown `cells[i, 0]` moves handle `cells[i, 1]` by its term `cells[i, 2]`."""

    cells: np.ndarray  # (part, 3)
    factors: np.ndarray  # (part,)
    terms: np.ndarray  # (term,) room for the terms' present values


class Room(NamedTuple):
    """Arrays to work in."""

    vectors: np.ndarray  # (9, state): six stages, a trial point, the rates there, and the diagonal of the matrix
    cells: np.ndarray  # as long as the longest list of cells
    matrix: np.ndarray  # (state, state)
    jacobian: np.ndarray  # (state, state)
    forcing: np.ndarray  # (state, state + handle + unknown), or no columns if no derivatives are wanted

    @classmethod
    def of(cls, code: Code, width: int = 0) -> "Room":
        """Return room for `width` derivatives."""
        count, cells = len(code.tolerance), max(len(code.slope_cells), len(code.effect_cells))
        return cls(*map(np.zeros, [(9, count), (cells,), (count, count), (count, count), (count, width)]))


@inner_kernel
def _clear(matrix: np.ndarray) -> None:
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            matrix[row, column] = 0.0


@inner_kernel
def _factorise(matrix: np.ndarray) -> None:
    """LU in place, with the inverse pivots on the diagonal. A bad pivot gives a large error, and so a shorter step."""
    for pivot in range(len(matrix)):
        inverse = matrix[pivot, pivot] = 1 / matrix[pivot, pivot]
        for row in range(pivot + 1, len(matrix)):
            if matrix[row, pivot] != 0:
                factor = matrix[row, pivot] = matrix[row, pivot] * inverse
                for column in range(pivot + 1, len(matrix)):
                    matrix[row, column] -= factor * matrix[pivot, column]


@inner_kernel
def _try_step(code: Code, state: np.ndarray, frame: np.ndarray, step: float, room: Room) -> float:
    """Leave the state after `step` in the trial point. Return its error as a share of what is allowed."""
    count, stages, matrix, limits = len(state), room.vectors, room.matrix, code.limits
    point, rates, pace, steep = stages[6], stages[7], 1 / (GAMMA * step), False
    for stage in range(6):
        for row in range(count):
            point[row] = state[row]
            for earlier in range(stage):
                point[row] += _STAGES[stage - 1, earlier] * stages[earlier, row]
        call(code.rates, point, frame, rates)
        if stage == 0:
            call(code.slopes, state, frame, room.cells)
            _clear(matrix)
            for cell in range(len(code.slope_cells)):
                row = code.slope_cells[cell, 0]
                if (state[row] > limits[0, row] or rates[row] > 0) and (state[row] < limits[1, row] or rates[row] < 0):
                    matrix[row, code.slope_cells[cell, 1]] = -room.cells[cell]
            for row in range(count):
                matrix[row, row] = stages[8, row] = matrix[row, row] + pace
                steep |= stages[8, row] > TRUSTED * pace
            _factorise(matrix)
        for row in range(count):
            total = rates[row]
            if (state[row] <= limits[0, row] and total < 0) or (state[row] >= limits[1, row] and total > 0):
                total = 0.0  # it rests at its limit
            for earlier in range(stage):
                total += _COUPLINGS[stage - 1, earlier] / step * stages[earlier, row]
            for column in range(row):
                total -= matrix[row, column] * stages[stage, column]
            stages[stage, row] = total
        for row in range(count - 1, -1, -1):
            total = stages[stage, row]
            for column in range(row + 1, count):
                total -= matrix[row, column] * stages[stage, column]
            stages[stage, row] = total * matrix[row, row]
    for row in range(count):
        point[row] += stages[5, row]
    if steep:  # a step that leaves a steep place barely moves, and its estimate is damped as much
        call(code.slopes, point, frame, room.cells)
        for cell in range(len(code.slope_cells)):
            row = code.slope_cells[cell, 0]
            if row == code.slope_cells[cell, 1] and stages[8, row] > TRUSTED * (pace + abs(room.cells[cell])):
                stages[5, row] *= stages[8, row] / pace
    error = 0.0
    for row in range(count):
        error += (stages[5, row] / (code.tolerance[row] + 1e-6 * abs(state[row]))) ** 2
    return np.sqrt(error)


@inner_kernel
def _carry(code: Code, frame: np.ndarray, step: float, room: Room, columns: Columns, tangent: np.ndarray) -> None:
    """Step dW/dt = J W + G by the (1, 2) Pade approximant, with J and G taken at the trial point."""
    count, width = tangent.shape
    point, slopes, matrix, forcing = room.vectors[6], room.jacobian, room.matrix, room.forcing
    call(code.slopes, point, frame, room.cells)
    for cell in range(len(code.slope_cells)):
        slopes[code.slope_cells[cell, 0], code.slope_cells[cell, 1]] = step * room.cells[cell]
    call(code.effects, point, frame, room.cells)
    call(code.terms, point, frame, columns.terms)
    _clear(forcing)
    for cell in range(len(code.effect_cells)):
        forcing[code.effect_cells[cell, 0], count + code.effect_cells[cell, 1]] = step * room.cells[cell]
    first = count + len(code.handles)
    for part in range(len(columns.factors)):
        size = columns.factors[part] * columns.terms[columns.cells[part, 2]]
        column, handle = first + columns.cells[part, 0], count + columns.cells[part, 1]
        for row in range(count):
            forcing[row, column] += size * forcing[row, handle]
    for row in range(count):
        for column in range(width):
            was = tangent[row, column]
            tangent[row, column] = was + forcing[row, column]
            forcing[row, column] = was * (1 / 3) - forcing[row, column] * (1 / 6)
    for row in range(count):
        for column in range(count):
            matrix[row, column] = (row == column) - (2 / 3) * slopes[row, column]
        for inner in range(count):
            factor = slopes[row, inner]
            if factor != 0:
                for column in range(width):
                    tangent[row, column] += factor * forcing[inner, column]
                for column in range(count):
                    matrix[row, column] += factor * (1 / 6) * slopes[inner, column]
    _factorise(matrix)
    for row in range(count):
        for inner in range(row):
            factor = matrix[row, inner]
            if factor != 0:
                for column in range(width):
                    tangent[row, column] -= factor * tangent[inner, column]
    for row in range(count - 1, -1, -1):
        for inner in range(row + 1, count):
            factor = matrix[row, inner]
            if factor != 0:
                for column in range(width):
                    tangent[row, column] -= factor * tangent[inner, column]
        inverse = matrix[row, row]
        for column in range(width):
            tangent[row, column] *= inverse


@kernel
def carry(
    code: Code,
    state: np.ndarray,
    frame: np.ndarray,
    span: float,
    wanted: float,
    room: Room,
    columns: Columns,
    tangent: np.ndarray,
) -> float:
    """Move `state` on by `span`, and with it `tangent` (state, state + handle + unknown) unless that is empty.

    Try the step `wanted` first. Return the step to try next, or NaN on failure.
    """
    left, point = span, room.vectors[6]
    for _ in range(MOST_STEPS):
        step = left / max(np.ceil(left / wanted - 0.1), 1.0)
        error = _try_step(code, state, frame, step, room)
        if not error < np.inf:
            if step <= SHORTEST * span:
                break
            wanted = 0.2 * step
            continue
        wanted = max(step * min(max(0.85 / np.sqrt(np.sqrt(error)), 0.2), 5.0), SHORTEST * span)
        if error > 1 and step > 1.2 * SHORTEST * span:
            continue
        for row in range(len(state)):
            reached = min(max(point[row], code.limits[0, row]), code.limits[1, row])
            point[row], state[row] = (state[row] + reached) / 2, reached
        if tangent.size:
            _carry(code, frame, step, room, columns, tangent)
            for row in range(len(state)):
                if not code.limits[0, row] < state[row] < code.limits[1, row]:
                    tangent[row].fill(0.0)  # a tank that is full forgets how it came to be
        left -= step
        if left <= 1e-12 * span:
            return wanted
    return np.nan
