"""Run a recorded program. It is plain data, so this can call nothing but the operations that it is given."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from faultsmith.errors import InputError

Program = dict[str, Any]
FUNCTIONS = (  # noqa: SIM905
    "abs amax amin atan clamp clip cos cumsum diff erf exp expm1 floor log log10 log1p maximum mean minimum ones_like "
    "relu sigmoid sign sin sqrt square std sum tanh where zeros_like"
).split()
OPERATORS = "add and_ ge getitem gt le lt mod mul neg or_ pow sub truediv".split()  # noqa: SIM905
TIME = "t"  # as equations read it, unless the process has something else of that name


def names_read(program: Any) -> set[str]:
    """Return the names that a program reads, having checked that it is one that could have been recorded."""
    names: set[str] = set()

    def refers(value: Any, earlier: int) -> bool:
        """Whether a value depends on a name."""
        match value:
            case {"name": str(name)} if len(value) == 1:
                names.add(name)
                return True
            case {"step": int(index)} if len(value) == 1 and 0 <= index < earlier:
                return True
            case {"slice": [_, _, _] as parts} if len(value) == 1 and all(isinstance(x, int | None) for x in parts):
                return False
            case list():
                return any([refers(item, earlier) for item in value])  # noqa: C419  (each is checked)
            case None | float():
                return False
            case int() if abs(value) < 2**63:
                return False
        raise ValueError

    try:
        for index, (name, arguments, keywords) in enumerate(program["steps"]):
            operands = arguments[:1] if name == "getitem" else arguments if name in OPERATORS else []
            if any(isinstance(each, list) for each in operands):  # Python would repeat or join it
                raise ValueError
            if not sum(refers(each, index) for each in (*arguments, *keywords.values())) or "out" in keywords:
                raise ValueError
        for result in program["results"].values():
            if isinstance(result, list) or not (
                refers(result, len(program["steps"])) or isinstance(result, int | float)
            ):
                raise ValueError
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InputError(
            "the stored equations are malformed: each step and result must be a number or a value"
        ) from None
    return names


def check_programs(programs: Any) -> None:
    """Refuse what is not a set of recorded functions with the equations among them."""
    if not isinstance(programs, Mapping) or "equations" not in programs:
        raise InputError("the stored equations are malformed: there are none")
    for program in programs.values():
        names_read(program)


def interpreter(
    program: Any, operations: Mapping[str, Callable[..., Any]]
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

    names = names_read(program)
    if unknown := [name for name, _, _ in program["steps"] if not isinstance(name, str) or name not in operations]:
        raise InputError(f"the stored equations use the unknown operation {unknown[0]!r}")
    steps, results = [step(*each) for each in program["steps"]], fetchers(program["results"])

    def run(values: Mapping[str, Any]) -> dict[str, Any]:
        known: dict[Any, Any] = dict(values)
        if not names <= known.keys():
            raise InputError(f"the stored equations read {min(names - known.keys())!r}, which the process lacks")
        for index, each in enumerate(steps):
            try:
                known[index] = each(known)
            except (IndexError, RuntimeError, TypeError, ValueError) as error:
                cause = str(error).splitlines()[0]
                raise InputError(f"the equations cannot use {program['steps'][index][0]} so: {cause}") from None
        return {name: each(known) for name, each in results}

    return run
