"""A user's function, recorded as plain data.

A checkpoint can then carry a user's equations without their file, and opening it still runs nobody's code:
a program is a list of steps, each of which names one of OPERATIONS.
"""

import operator
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, fx

from faultsmith.errors import InputError

Program = dict[str, Any]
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


def interpreter(program: Program) -> Callable[[Mapping[str, Tensor]], dict[str, Any]]:
    """Return a function that runs a recorded program on tensors. A solver calls it thousands of times."""

    def fetcher(value: Any) -> Callable[[dict[Any, Tensor]], Any]:
        if isinstance(value, list):
            parts = list(map(fetcher, value))
            return lambda known: tuple(part(known) for part in parts)
        if isinstance(value, dict) and "slice" not in value:
            return operator.itemgetter(value["step"] if "step" in value else value["name"])
        fixed = slice(*value["slice"]) if isinstance(value, dict) else value
        return lambda _: fixed

    def fetchers(values: Mapping[str, Any]) -> list[tuple[str, Any]]:
        return [(key, fetcher(value)) for key, value in values.items()]

    def step(name: str, arguments: list[Any], keywords: Mapping[str, Any]) -> Callable[[dict[Any, Tensor]], Tensor]:
        function, positional, named = OPERATIONS[name], list(map(fetcher, arguments)), fetchers(keywords)
        if len(positional) == 2 and not named:
            first, second = positional
            return lambda known: function(first(known), second(known))
        return lambda known: function(
            *[each(known) for each in positional], **{key: each(known) for key, each in named}
        )

    if unknown := [name for name, _, _ in program["steps"] if name not in OPERATIONS]:
        raise InputError(f"the stored equations use the unknown operation {unknown[0]!r}")
    steps, results = [step(*each) for each in program["steps"]], fetchers(program["results"])

    def run(values: Mapping[str, Tensor]) -> dict[str, Any]:
        known: dict[Any, Tensor] = dict(values)
        for index, each in enumerate(steps):
            known[index] = each(known)
        return {name: each(known) for name, each in results}

    return run
