"""Run a recorded program. It is plain data, so this can call nothing but the operations that it is given."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from faultsmith.errors import InputError

Program = dict[str, Any]


def interpreter(
    program: Program, operations: Mapping[str, Callable[..., Any]]
) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """Return a function that runs a recorded program on whatever `operations` act on: tensors or expressions."""

    def fetcher(value: Any) -> Callable[[dict[Any, Any]], Any]:
        if isinstance(value, list):
            parts = list(map(fetcher, value))
            return lambda known: tuple(part(known) for part in parts)
        if isinstance(value, dict) and "slice" not in value:
            return operator.itemgetter(value["step"] if "step" in value else value["name"])
        fixed = slice(*value["slice"]) if isinstance(value, dict) else value
        return lambda _: fixed

    def fetchers(values: Mapping[str, Any]) -> list[tuple[str, Any]]:
        return [(key, fetcher(value)) for key, value in values.items()]

    def step(name: str, arguments: list[Any], keywords: Mapping[str, Any]) -> Callable[[dict[Any, Any]], Any]:
        function, positional, named = operations[name], list(map(fetcher, arguments)), fetchers(keywords)
        if len(positional) == 2 and not named:
            first, second = positional
            return lambda known: function(first(known), second(known))
        return lambda known: function(
            *[each(known) for each in positional], **{key: each(known) for key, each in named}
        )

    if unknown := [name for name, _, _ in program["steps"] if name not in operations]:
        raise InputError(f"the stored equations use the unknown operation {unknown[0]!r}")
    steps, results = [step(*each) for each in program["steps"]], fetchers(program["results"])

    def run(values: Mapping[str, Any]) -> dict[str, Any]:
        known: dict[Any, Any] = dict(values)
        for index, each in enumerate(steps):
            known[index] = each(known)
        return {name: each(known) for name, each in results}

    return run
