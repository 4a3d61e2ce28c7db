"""A user's function, recorded as plain data.

A checkpoint can then carry a user's equations without their file, and opening it still runs nobody's code:
a program is a list of steps, each of which names one of OPERATIONS.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import fx

from faultsmith.errors import InputError
from faultsmith.plants.interpreter import Program

_FUNCTIONS = (
    "abs amax amin atan clamp clip cos cumsum diff erf exp expm1 log log10 log1p maximum mean minimum ones_like "
    "relu sigmoid sign sin sqrt square std sum tanh where zeros_like"
)
_OPERATORS = "add and_ ge getitem gt le lt mul neg or_ pow sub truediv"
OPERATIONS: dict[str, Callable[..., Any]] = {name: getattr(torch, name) for name in _FUNCTIONS.split()}
OPERATIONS |= {name: getattr(operator, name) for name in _OPERATORS.split()}


def record(function: Callable[[Any], Mapping[str, Any]], names: Iterable[str]) -> Program:
    """Record what `function` does to a namespace of `names` to make its dictionary of results."""
    graph = fx.Graph()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    results = function(SimpleNamespace(**{name: fx.Proxy(graph.placeholder(name), tracer) for name in names}))
    if not isinstance(results, Mapping):
        raise InputError("it must return a dictionary")
    calls = {node: index for index, node in enumerate(node for node in graph.nodes if node.op != "placeholder")}

    def encode(value: Any) -> Any:
        value = value.node if isinstance(value, fx.Proxy) else value
        if isinstance(value, fx.Node):
            return {"step": calls[value]} if value in calls else {"name": value.target}
        if isinstance(value, slice):
            return {"slice": [value.start, value.stop, value.step]}
        if isinstance(value, tuple | list):
            return [encode(item) for item in value]
        if value is None or type(value) in (bool, int):
            return value
        if isinstance(value, float):
            return float(value)
        raise InputError(f"it uses {value!r}; only numbers and the process's own names can be used")

    steps = []
    for node in calls:
        name = node.target if isinstance(node.target, str) else node.target.__name__
        if name not in OPERATIONS:
            raise InputError(f"it uses {name}; it can use arithmetic, and torch's {', '.join(_FUNCTIONS.split())}")
        steps.append([name, encode(node.args), {key: encode(value) for key, value in node.kwargs.items()}])
    return {"steps": steps, "results": {str(name): encode(value) for name, value in results.items()}}
