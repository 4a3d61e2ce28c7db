"""The limits that settings share, as types."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

LARGEST_COUNT = 10_000_000  # far above any real job, and low enough to refuse a slip before it fills the memory


@dataclass(frozen=True)
class Rule:
    """What a value must be. Give it to a field as Annotated[TYPE, Rule(...)]."""

    wording: str
    accepts: Callable[[Any], bool]
    largest: int | None = None


def whole(least: int = 1, largest: int = LARGEST_COUNT) -> Rule:
    """Return the rule of a whole number from `least`, which is 0 or 1."""
    wording = "a whole number above 0" if least else "a whole number, 0 or more"
    return Rule(wording, lambda value: type(value) is int and value >= least, largest)


def number(wording: str, accepts: Callable[[float], bool]) -> Rule:
    """Return the rule of a finite number."""
    return Rule(wording, lambda value: type(value) in (int, float) and abs(value) < math.inf and accepts(value))


Count = Annotated[int, whole()]
Whole = Annotated[int, whole(0)]
Seed = Annotated[int, whole(0, 2**63 - 1)]
Steps = Annotated[int, whole(largest=10**12)]
Rows = Annotated[int, whole(largest=20_000_000)]  # of a record
Number = Annotated[float, number("a number", lambda _: True)]
Amount = Annotated[float, number("a number, 0 or more", lambda value: value >= 0)]
Positive = Annotated[float, number("a number above 0", lambda value: value > 0)]
Dropout = Annotated[float, number("a number, 0 or more and below 1", lambda value: 0 <= value < 1)]
Device = Annotated[
    str,
    Rule("auto, cpu, gpu or cuda:N", lambda name: bool(re.fullmatch(r"auto|cpu|gpu|cuda(:(0|[1-9][0-9]?))?", name))),
]

Names = dict[str, Any]  # a mapping whose keys are the user's own
Table = Any  # a path, or a DataFrame that the Python API was given
