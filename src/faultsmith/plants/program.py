"""A user's function, recorded as plain data.

A checkpoint can then carry a user's equations without their file, and opening it still runs nobody's code: a program
is a list of steps, each of which names an operation. The function may be written with torch or with NumPy.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from types import SimpleNamespace
from typing import Any, NamedTuple

from faultsmith.errors import InputError
from faultsmith.plants.interpreter import FUNCTIONS, OPERATORS, Program

# Other names, of NumPy's and of torch's, for the operations.
_SYNONYMS = {
    "absolute": "abs",
    "arctan": "atan",
    "bitwise_and": "and_",
    "bitwise_or": "or_",
    "clamp_min": "maximum",
    "clamp_max": "minimum",
    "div": "truediv",
    "divide": "truediv",
    "fabs": "abs",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "logical_and": "and_",
    "logical_or": "or_",
    "multiply": "mul",
    "negative": "neg",
    "power": "pow",
    "remainder": "mod",
    "subtract": "sub",
}


class _Recording(NamedTuple):
    steps: list[Any]
    series: bool  # whether values are (run, time), and not single moments


class Traced:
    """Stands for a value while a function is recorded. Whatever is done with it becomes a step."""

    def __init__(self, recording: _Recording, reference: dict[str, Any]) -> None:
        self._recording, self._reference = recording, reference

    def _apply(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        name = _SYNONYMS.get(name, name)
        if name in _DERIVED:
            return _DERIVED[name](*arguments, **keywords)
        if name not in (*FUNCTIONS, *OPERATORS):
            allowed = ", ".join(sorted([*FUNCTIONS, "interp", "max", "min", "tan"]))
            raise InputError(f"it uses {name}; it can use arithmetic, and torch's or NumPy's {allowed}")
        steps = self._recording.steps
        steps.append([name, _encode(arguments), {key: _encode(value) for key, value in keywords.items()}])
        return Traced(self._recording, {"step": len(steps) - 1})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self._apply, name, self)

    def __array_ufunc__(self, function: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        return self._apply(function.__name__ if method == "__call__" else method, *arguments, **keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        if function.__name__ == "std":  # NumPy's divides by n, and torch's by n - 1
            keywords = {"correction": keywords.pop("ddof", 0), **keywords}
        return self._apply(function.__name__, *arguments, **keywords)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = {key: value for key, value in (keywords or {}).items() if key != "inplace"}
        traced = next((each for each in (*arguments, *keywords.values()) if isinstance(each, cls)), None)
        if traced is None:
            raise InputError(f"it uses {function.__name__} on a list; write the terms out, or use Python's sum")
        return traced._apply(function.__name__, *arguments, **keywords)

    def __pos__(self) -> "Traced":
        return self

    def __bool__(self) -> bool:
        raise TypeError("a value cannot decide an if, an and, an or, or Python's max and min")

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a value cannot be looped over")


def _add_operators() -> None:
    def method(name: str) -> Callable[..., Any]:
        return lambda self, *others: self._apply(name, self, *others)

    def reflected(name: str) -> Callable[..., Any]:
        return lambda self, other: self._apply(name, other, self)

    for name in (*OPERATORS, "abs", "eq", "ne", "invert", "floordiv"):
        setattr(Traced, f"__{name.strip('_')}__", method(name))
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_"):
        setattr(Traced, f"__r{name.strip('_')}__", reflected(name))


def _interp(x: Traced, xp: Any, fp: Any) -> Traced:
    """As numpy.interp: straight between the points, and level beyond them."""
    knots, values = [float(each) for each in xp], list(fp)
    if len(knots) < 2 or len(knots) != len(values) or not all(a < b for a, b in pairwise(knots)):
        raise InputError("interp needs two or more rising points, and a value for each")
    slopes = [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(zip(knots, values, strict=True))]
    inside = x.clamp(knots[0], knots[-1])
    bends = (
        (inside - knot).clamp(min=0) * (after - before)
        for knot, (before, after) in zip(knots[1:], pairwise(slopes), strict=False)
    )
    return sum(bends, (inside - knots[0]) * slopes[0] + values[0])


class _Extremes(Traced):
    """What torch.max gives for a series: `values`, or [0], are the extremes."""

    @property
    def values(self) -> Traced:
        return Traced(self._recording, self._reference)

    def __getitem__(self, index: Any) -> Any:
        return self.values if index == 0 else self.values._apply("getitem", self, index)


def _extreme(of_two: str, of_series: str, *arguments: Any, **keywords: Any) -> Any:
    """Read max(a, b) as the larger of two, but max(series, 1) as each series' largest."""
    traced = next(each for each in arguments if isinstance(each, Traced))
    axis = len(arguments) == 2 and type(arguments[1]) is int and arguments[1] in (1, -1)
    if keywords or len(arguments) == 1 or (axis and traced._recording.series):
        return _Extremes(traced._recording, traced._apply(of_series, *arguments, **keywords)._reference)
    return traced._apply(of_two, *arguments)


_DERIVED: dict[str, Callable[..., Any]] = {
    "eq": lambda a, b: (a <= b) & (a >= b),
    "ne": lambda a, b: (a < b) | (a > b),
    "invert": lambda a: a * 1.0 < 0.5,
    "logical_not": lambda a: ~a,
    "float": lambda a: a * 1.0,
    "double": lambda a: a * 1.0,
    "floordiv": lambda a, b: (a / b).floor(),
    "tan": lambda a: a.sin() / a.cos(),
    "log2": lambda a: a.log() / math.log(2),
    "interp": _interp,
    "max": partial(_extreme, "maximum", "amax"),
    "min": partial(_extreme, "minimum", "amin"),
}
_add_operators()


def _encode(value: Any) -> Any:
    if isinstance(value, Traced):
        return value._reference
    if isinstance(value, slice):
        return {"slice": _encode([value.start, value.stop, value.step])}
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if getattr(value, "shape", None) in ((), (1,)):  # one number of NumPy's or torch's
        value = value.item()
    if value is None or type(value) in (bool, int, float):
        return value
    raise InputError(f"it uses {value!r}; only numbers and the process's own names can be used")


@contextmanager
def _numbers_allowed() -> Iterator[None]:
    """Let torch.maximum and its kin take a plain number, which torch refuses before it asks `Traced`."""

    def lenient(name: str, *arguments: Any, **keywords: Any) -> Any:
        traced = [each for each in arguments if isinstance(each, Traced)]
        return (partial(traced[0]._apply, name) if traced else originals[name])(*arguments, **keywords)

    torch = sys.modules.get("torch")
    originals = {name: getattr(torch, name) for name in ("maximum", "minimum", "max", "min") if torch}
    try:
        for name in originals:
            setattr(torch, name, partial(lenient, name))
        yield
    finally:
        for name, function in originals.items():
            setattr(torch, name, function)


def record(function: Callable[[Any], Mapping[str, Any]], names: Iterable[str], series: bool = False) -> Program:
    """Record what `function` does to a namespace of `names` to make its dictionary of results."""
    recording = _Recording([], series)
    with _numbers_allowed():
        results = function(SimpleNamespace(**{name: Traced(recording, {"name": name}) for name in names}))
    if not isinstance(results, Mapping):
        raise InputError("it must return a dictionary")
    return {"steps": recording.steps, "results": {str(name): _encode(value) for name, value in results.items()}}
