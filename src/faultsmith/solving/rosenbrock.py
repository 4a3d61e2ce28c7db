"""One step of Rodas4, written out as expressions, with the linear solve unrolled over the Jacobian's entries."""

from collections.abc import Callable, Sequence

from faultsmith.plants.expressions import Expression, Term, apply, finite_or_zero, in_order, jacobian, lift, where

# Hairer and Wanner's RODAS tableau, in the form that needs no product with the Jacobian.
GAMMA = 0.25
STAGE_WEIGHTS = (
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950),
)
COUPLING_WEIGHTS = (
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
)
TRUSTED = 4.0  # the factor by which a state's stiffness may fall in a step before its error estimate is doubted

Vector = list[Expression]


def rodas4_step(rates: Callable[[Vector], Vector], state: Vector, step: Expression) -> tuple[Vector, Vector]:
    """Return the state after `step`, and the estimate of its error."""
    first, pace = rates(state), 1 / step
    finite = finite_or_zero if any(each.operation in ("sqrt", "pow") for each in in_order(first)) else lift
    matrix = [{column: -finite(slope) for column, slope in row.items()} for row in jacobian(first, state)]
    for index, row in enumerate(matrix):
        row[index] = pace / GAMMA + row.get(index, 0)
    diagonal = [row[index] for index, row in enumerate(matrix)]
    solve = factorise(matrix)
    stages, point = [solve(first)], state
    for index, coupling in enumerate(COUPLING_WEIGHTS):
        last = index == len(STAGE_WEIGHTS)
        point = _add(point, stages[-1]) if last else _combine((1, *STAGE_WEIGHTS[index]), [state, *stages])
        found = rates(point)
        stages.append(solve(_add(_combine([pace * each for each in coupling], stages), found)))
    # A step that leaves a steep place barely moves, and its estimate is damped as much. Then undo the damping.
    errors = list(stages[-1])
    for index, row in enumerate(jacobian(found, point)):
        if index in row:
            stale = apply("lt", TRUSTED * (pace / GAMMA + apply("abs", row[index])), diagonal[index])
            errors[index] *= where(stale, diagonal[index] * step * GAMMA, 1)
    return _add(point, stages[-1]), errors


def _add(first: Vector, second: Vector) -> Vector:
    return [a + b for a, b in zip(first, second, strict=True)]


def _combine(weights: Sequence[Term], stages: Sequence[Vector]) -> Vector:
    return [sum(w * part for w, part in zip(weights, parts, strict=True)) for parts in zip(*stages, strict=True)]  # type: ignore[misc]


def factorise(rows: list[dict[int, Expression]]) -> Callable[[Vector], Vector]:
    """Return the solver of a sparse matrix, whose `rows` are used up.

    It eliminates on the diagonal, sparsest first. A bad pivot gives a large error estimate, and so a shorter step.
    """
    left, pivots = set(range(len(rows))), []
    while left:
        users = {column: [row for row in sorted(left) if column in rows[row] and row != column] for column in left}
        pivot = min(sorted(left), key=lambda index: len(users[index]) * (len(rows[index]) - 1))
        left.remove(pivot)
        inverse = 1 / rows[pivot].pop(pivot)
        factors = {row: rows[row].pop(pivot) * inverse for row in users[pivot]}
        for row, factor in factors.items():
            for column, entry in rows[pivot].items():
                rows[row][column] = rows[row].get(column, 0) - factor * entry
        pivots.append((pivot, inverse, factors))
    order = {pivot: place for place, (pivot, _, _) in enumerate(pivots)}

    def solve(vector: Vector) -> Vector:
        vector = list(vector)
        for pivot, _, factors in pivots:
            for row, factor in factors.items():
                vector[row] -= factor * vector[pivot]
        for pivot, inverse, _ in reversed(pivots):
            vector[pivot] *= inverse
            # What was found last comes last, so that the processor need not wait for it.
            for at in sorted(rows[pivot], key=order.__getitem__, reverse=True):
                vector[pivot] -= rows[pivot][at] * inverse * vector[at]
        return vector

    return solve
