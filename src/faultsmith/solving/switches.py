"""Make switches and roots solvable, by softening each over the width that the solver cannot resolve anyway.

A thermostat that chatters about its set-point has no classical solution. With its jump made a ramp one tolerance wide,
the chatter is a stiff equilibrium on the ramp, which a Rosenbrock method follows in long steps. That is Filippov's
sliding solution, to within the tolerance. Likewise a root becomes a straight line within one tolerance of 0.
"""

import math

from faultsmith.plants.expressions import (
    ZERO,
    Expression,
    apply,
    clamp,
    finite_or_zero,
    in_order,
    lift,
    slopes_of,
    where,
)

Vector = list[Expression]
COMPARISONS = ("lt", "le")
NEAR = 0.125  # within which the series of exp is right to 2e-12


class Softened:
    """The `rates` of `state`, for use at any point of a step that begins there, given each state's tolerance."""

    def __init__(self, rates: Vector, state: Vector, tolerances: Vector) -> None:
        self._rates, self._state = rates, state
        # How far each expression moves when the states move by their tolerances. The others do not move.
        self._widths = dict(zip(state, tolerances, strict=True))
        for node in in_order(rates):
            if any(operand in self._widths for operand in node.operands):
                self._widths[node] = self._width(node)
        self._start = self._at(state)

    def __call__(self, point: Vector) -> Vector:
        moved = self._at(point)
        return [moved.get(rate, rate) for rate in self._rates]

    def edges(self, point: Vector) -> Expression:
        """Return how many switches have flipped on the way to `point`. A pulse lies between two, or a period's ends."""
        before, after, count = self._start, self._at(point), ZERO
        for node in self._widths:
            if node.operation in (*COMPARISONS, "floor"):
                flipped = apply("le", 1, apply("abs", after[node] - before[node]))
                count += flipped * (2 if node.operation == "floor" else 1)
        return count

    def _at(self, point: Vector) -> dict[Expression, Expression]:
        moved = dict(zip(self._state, point, strict=True))
        for node in self._widths:
            if node.operands:
                moved[node] = self._soft(
                    node, [moved.get(operand, operand) for operand in node.operands], point == self._state
                )
        return moved

    def _width(self, node: Expression) -> Expression:
        widths = [self._widths.get(operand, ZERO) for operand in node.operands]
        if node.operation in (*COMPARISONS, "floor"):
            return ZERO
        if node.operation in ("where", "min", "max", "abs"):
            return sum(widths, ZERO)
        if self._is_root(node):
            reach = apply("max", node.operands[0], widths[0])
            return finite_or_zero(apply(node.operation, reach, *node.operands[1:]) / reach * widths[0])
        parts = zip(slopes_of(node), widths, strict=True)
        return sum((finite_or_zero(apply("abs", slope) * width) for slope, width in parts), ZERO)

    def _is_root(self, node: Expression) -> bool:
        if node.operation != "pow":
            return node.operation == "sqrt"
        exponent = node.operands[1]
        return exponent not in self._widths and (exponent.operation != "number" or 0 < exponent.value < 1)

    def _soft(self, node: Expression, operands: Vector, at_start: bool) -> Expression:
        name, widths = node.operation, [self._widths.get(operand, ZERO) for operand in node.operands]
        if name in COMPARISONS:
            # The ramp lies to one side, so that at equality, as in an empty tank, the comparison is exact.
            steepness = 1 / apply("held", apply("max", widths[0] + widths[1], 1e-300))
            excess = (operands[1] - operands[0]) * steepness
            return clamp(excess if name == "lt" else 1 + excess, 0, 1)
        if name == "where" and node.operands[0] in self._widths:
            return _blend(*operands)
        if self._is_root(node):
            width = apply("held", widths[0])
            steep = apply("lt", apply("abs", operands[0]), width * (apply("lt", 0, operands[1]) if operands[1:] else 1))
            return where(steep, operands[0] * (apply(name, width, *operands[1:]) / width), apply(name, *operands))
        if name == "exp" and not at_start:
            return _exp_from(operands[0], self._start[node].operands[0], self._start[node])
        if name == "div" and node.operands[1] not in self._widths:
            return operands[0] * (1 / operands[1])  # one division serves every stage
        return apply(name, *operands)


def _exp_from(power: Expression, known_power: Expression, known: Expression) -> Expression:
    """Return exp(power), by a short series where it is near a known one, as in most steps. That is much faster."""
    shift = power - known_power
    terms, x = [lift(1 / math.factorial(order)) for order in range(8)], shift
    while len(terms) > 1:
        terms, x = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=True)], x * x
    return apply("exp_near", power, apply("abs", shift) * (1 / NEAR), known * terms[0])


def _blend(share: Expression, chosen: Expression, otherwise: Expression) -> Expression:
    """Mix two branches. One that has no value on the far side of the switch takes the other's."""
    first = where(apply("lt", apply("abs", chosen), 1e300), chosen, otherwise)
    second = where(apply("lt", apply("abs", otherwise), 1e300), otherwise, chosen)
    mixed = second + share * (first - second)
    # This is 0, but gives the ramp's slope to a state that sits at its very end, as an empty tank does.
    edge = (share - apply("held", share)) * apply("held", first - second)
    return where(apply("le", 1, share), chosen + edge, where(apply("le", share, 0), otherwise + edge, mixed))
