"""Equations as a graph of scalar operations, which can be differentiated exactly and compiled.

A graph holds operations and numbers only. No name from a user's file or a checkpoint enters it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

_KNOWN: WeakValueDictionary[tuple[Any, ...], Expression] = WeakValueDictionary()
_AGES = count()


class Expression:
    """An `operation` on `operands`, a "number" whose `value` is it, or a "variable" whose `value` is (array, index).

    Equal expressions are one object, so shared terms are computed once. A comparison is 1 or 0.
    """

    __slots__ = ("__weakref__", "age", "operands", "operation", "value")

    def __init__(self, operation: str, operands: tuple[Expression, ...], value: Any) -> None:
        self.operation, self.operands, self.value, self.age = operation, operands, value, next(_AGES)

    def __add__(self, other: Term) -> Expression:
        other = lift(other)
        return self if other is ZERO else other if self is ZERO else apply("add", self, other)

    def __sub__(self, other: Term) -> Expression:
        other = lift(other)
        return self if other is ZERO else -other if self is ZERO else apply("sub", self, other)

    def __mul__(self, other: Term) -> Expression:
        other = lift(other)
        if self is ZERO or other is ZERO:
            return ZERO
        return self if other is ONE else other if self is ONE else apply("mul", self, other)

    def __truediv__(self, other: Term) -> Expression:
        return self if lift(other) is ONE else apply("div", self, other)

    def __pow__(self, other: Term) -> Expression:
        power = lift(other).value
        if power in (1, 2, 3, 4):
            return math.prod([self] * int(power), start=ONE)
        return apply("sqrt", self) if power == 0.5 else apply("pow", self, other)

    def __neg__(self) -> Expression:
        return self if self is ZERO else apply("neg", self)

    def __radd__(self, other: float) -> Expression:
        return lift(other) + self

    def __rsub__(self, other: float) -> Expression:
        return lift(other) - self

    def __rmul__(self, other: float) -> Expression:
        return lift(other) * self

    def __rtruediv__(self, other: float) -> Expression:
        return lift(other) / self

    def __rpow__(self, other: float) -> Expression:
        return lift(other) ** self


Term = Expression | float


def _intern(operation: str, operands: tuple[Expression, ...], value: Any = None) -> Expression:
    key = (operation, value, *(operand.age for operand in operands))
    return _KNOWN.get(key) or _KNOWN.setdefault(key, Expression(operation, operands, value))


def lift(term: Term) -> Expression:
    """Return a number as an expression."""
    return term if isinstance(term, Expression) else _intern("number", (), float(term))


def variables(array: int, size: int) -> list[Expression]:
    """Return the cells of a compiled function's argument number `array`."""
    return [_intern("variable", (), (array, index)) for index in range(size)]


def apply(operation: str, *operands: Term) -> Expression:
    """Return one of the operations that `_SLOPES` lists, or "lt", "le", "where", "min", "max" or "floor".

    "held" is its operand, taken as a constant by `jacobian`. "exp_near" is its third operand, an estimate of the
    exponential of its first, unless its second is above 1.
    """
    return _intern(operation, tuple(map(lift, operands)))


ZERO, ONE = lift(0), lift(1)


def where(condition: Term, chosen: Term, otherwise: Term) -> Expression:
    """Choose by a condition. What is not chosen may be infinite or NaN."""
    return lift(chosen) if lift(chosen) is lift(otherwise) else apply("where", condition, chosen, otherwise)


def clamp(value: Term, min: Term | None = None, max: Term | None = None) -> Expression:
    """As torch.clamp."""
    value = value if min is None else apply("max", value, min)
    return lift(value) if max is None else apply("min", value, max)


def finite_or_zero(value: Expression) -> Expression:
    """Drop an infinite slope, such as that of a square root at an empty tank."""
    if not value.operands:
        return value
    return where(apply("lt", apply("abs", value), 1e300), value, 0)


def in_order(results: Iterable[Expression]) -> list[Expression]:
    """Return all that `results` depend on, each after its operands, in an order that their structure alone fixes."""
    done: dict[Expression, None] = {}
    pending = [(result, False) for result in reversed(list(results))]
    while pending:
        node, ready = pending.pop()
        if ready:
            done[node] = None
        elif node not in done:
            pending += [(node, True), *((operand, False) for operand in reversed(node.operands))]
    return list(done)


def singular_at(results: Iterable[Expression]) -> set[Expression]:
    """Return all that the roots, powers, logarithms and divisors in `results` depend on."""
    places = {"sqrt": 0, "pow": 0, "log": 0, "log1p": 0, "div": 1}
    return set(
        in_order(node.operands[places[node.operation]] for node in in_order(results) if node.operation in places)
    )


# The derivative by each operand, given the result and the operands.
_SLOPES: dict[str, Callable[..., Sequence[Term]]] = {
    "add": lambda y, a, b: (1, 1),
    "sub": lambda y, a, b: (1, -1),
    "mul": lambda y, a, b: (b, a),
    "div": lambda y, a, b: (1 / b, -y / b),
    "pow": lambda y, a, b: (b * a ** (b - 1), y * apply("log", a)),
    "neg": lambda y, a: (-1,),
    "abs": lambda y, a: (_sign(a),),
    "sqrt": lambda y, a: (0.5 / y,),
    "exp": lambda y, a: (apply("min", y, 1e290),),  # finite, so that a steep 1 / (1 + exp) has the slope 0, not NaN
    "exp_near": lambda y, a, distance, estimate: (apply("min", y, 1e290), 0, 0),
    "expm1": lambda y, a: (y + 1,),
    "log": lambda y, a: (1 / a,),
    "log1p": lambda y, a: (1 / (1 + a),),
    "sin": lambda y, a: (apply("cos", a),),
    "cos": lambda y, a: (-apply("sin", a),),
    "tanh": lambda y, a: (1 - y * y,),
    "atan": lambda y, a: (1 / (1 + a * a),),
    "erf": lambda y, a: (2 / math.sqrt(math.pi) * apply("exp", -a * a),),
}


def slopes_of(node: Expression) -> Sequence[Term]:
    """Return a smooth operation's derivative by each of its operands."""
    return _SLOPES[node.operation](node, *node.operands)


def jacobian(results: Sequence[Expression], by: Sequence[Expression]) -> list[dict[int, Expression]]:
    """Return each result's derivatives that are not always 0, by position in `by`."""
    slopes: dict[Expression, dict[int, Expression]] = {each: {index: ONE} for index, each in enumerate(by)}
    for node in in_order(results):
        parts = [slopes[operand] for operand in node.operands]
        if node in slopes or not any(parts) or node.operation in ("lt", "le", "floor", "held"):
            slopes.setdefault(node, {})
        elif node.operation in ("where", "min", "max"):
            pair = node.operands[:: 1 if node.operation == "min" else -1]
            condition = node.operands[0] if node.operation == "where" else apply("le", *pair)
            first, second = parts[-2:]
            slopes[node] = {at: where(condition, first.get(at, 0), second.get(at, 0)) for at in first | second}
        else:
            total = slopes.setdefault(node, {})
            for factor, part in zip(slopes_of(node), parts, strict=True):
                for at, slope in part.items():
                    total[at] = total.get(at, ZERO) + factor * slope
    return [slopes[result] for result in results]


def _sign(value: Term) -> Expression:
    return apply("lt", 0, value) - apply("lt", value, 0)


def _primitive(name: str) -> Callable[..., Expression]:
    return lambda operand: apply(name, operand)


def _pair(name: str) -> Callable[..., Expression]:
    return lambda first, second: apply(name, first, second)


# What each step of a recorded program means here. Those that look across rows have no meaning.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: _primitive(name) for name in "abs atan cos erf exp expm1 floor log log1p sin sqrt tanh".split()},  # noqa: SIM905
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "pow", "truediv")},
    "maximum": _pair("max"),
    "minimum": _pair("min"),
    "and_": _pair("min"),
    "or_": _pair("max"),
    "lt": _pair("lt"),
    "le": _pair("le"),
    "mod": lambda a, b: a - b * apply("floor", a / b),
    "gt": lambda a, b: apply("lt", b, a),
    "ge": lambda a, b: apply("le", b, a),
    "clamp": clamp,
    "clip": clamp,
    "where": where,
    "sign": _sign,
    "log10": lambda a: apply("log", a) / math.log(10),
    "relu": lambda a: apply("max", a, 0),
    "sigmoid": lambda a: 0.5 + 0.5 * apply("tanh", 0.5 * a),
    "square": lambda a: a * a,
    "ones_like": lambda _: ONE,
    "zeros_like": lambda _: ZERO,
}
