"""Objectives and constraints, such as "PROD.H2_flow / CH4.flow". They are parsed, never run as Python."""

import ast
import operator
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import FRACTIONS, MASS, MOLAR_MASS, PROPERTIES, SPECIES

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
SENSES = {ast.Lt: 1, ast.LtE: 1, ast.Gt: -1, ast.GtE: -1}
MOLAR_FLOWS = ("flow", *(f"{name}_flow" for name in SPECIES))
LONGEST, DEEPEST = 1000, 100  # characters, and levels of operators


class Quantities:
    """Evaluates expressions on set-points (sample, set-point) and their streams (sample, stream, property)."""

    def __init__(self, sheet: Flowsheet, points: np.ndarray, streams: np.ndarray) -> None:
        self.sheet, self.points, self.streams = sheet, points, streams
        self.places = {each.name: (each.outlets or each.inlets)[0] for each in sheet.order}
        self.places |= {stream.name: index for index, stream in enumerate(sheet.streams)}

    def value(self, text: Any) -> np.ndarray:
        """Return an arithmetic expression's values (sample,)."""
        # A shell or Hydra may have taken the quotes from a lone name.
        lone = str(text).rpartition(".")[0] in self.places
        return (
            self._named(text) if lone and str(text).rpartition(".")[2].isidentifier() else self._evaluate(_parse(text))
        )

    def constraints(self, text: Any) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Return for each comparison joined by `and` its varying side, and its relative excess, above 0 if broken."""
        if text is None:
            return {}
        tree, found = _parse(text), {}
        for part in tree.values if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And) else [tree]:
            if not isinstance(part, ast.Compare) or not all(type(sense) in SENSES for sense in part.ops):
                raise InputError(f"the constraint {ast.unparse(part)} must compare with < or >; join several with and")
            for sense, sides in zip(part.ops, pairwise([part.left, *part.comparators]), strict=True):
                left, right = map(self._evaluate, sides)
                excess = SENSES[type(sense)] * (left - right) / (np.abs(left) + np.abs(right) + 1e-300)
                name = ast.unparse(ast.Compare(sides[0], [sense], [sides[1]]))
                found[name] = right if isinstance(sides[0], ast.Constant) else left, np.nan_to_num(excess, nan=1)
        return found

    def _evaluate(self, node: ast.expr) -> np.ndarray:
        with np.errstate(all="ignore"):
            match node:
                case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                    return np.full(len(self.points), float(str(number)))
                case ast.Constant(str(name)):
                    return self._named(name)
                case ast.Name() | ast.Attribute():
                    return self._named(ast.unparse(node))
                case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
                    return OPERATORS[type(sign)](self._evaluate(left), self._evaluate(right))
                case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                    return OPERATORS[type(sign)](self._evaluate(operand))
        raise InputError(f"cannot use {ast.unparse(node)}; write numbers, quantities such as PROD.H2, and + - * / **")

    def _named(self, name: str) -> np.ndarray:
        """Look up a set-point, or a property of a stream or of a unit's main outlet."""
        sheet, (owner, _, key) = self.sheet, name.rpartition(".")
        if name in (set_points := [point.name for point in sheet.set_points]):
            return self.points[:, set_points.index(name)]
        if owner not in self.places:
            raise InputError(f"{sheet.name} has no unit or stream {owner or name}; write UNIT.PROPERTY, as in PROD.H2")
        rows = self.streams[:, self.places[owner]]
        if key in PROPERTIES:
            return rows[:, PROPERTIES.index(key)]
        if key not in MOLAR_FLOWS:
            raise InputError(f"{name} is no set-point, and a stream has only {', '.join(PROPERTIES + MOLAR_FLOWS)}")
        moles = rows[:, MASS] / np.maximum(rows[:, FRACTIONS] @ MOLAR_MASS, 1e-300)
        return moles if key == "flow" else moles * rows[:, PROPERTIES.index(key.removesuffix("_flow"))]


def _parse(text: Any) -> ast.expr:
    if len(written := str(text).strip()) > LONGEST:
        raise InputError(f"an expression may have at most {LONGEST} characters")
    try:
        tree = ast.parse(written, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"cannot read the expression {written!r}; put a name with - or > in double quotes") from None
    level: list[ast.AST] = [tree]
    for _ in range(DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InputError(f"an expression may be nested at most {DEEPEST} deep")
    return tree
