"""The limits on a process's numbers.

A process stays a mapping: most of its keys are the user's own names, it is stored whole, and `plants` checks the rest.
"""

from typing import Annotated, TypedDict

from faultsmith.settings.rules import Amount, Count, Names, Positive, Steps, Whole, whole


class Solver(TypedDict, total=False):
    rtol: Positive
    atol: Positive | None
    max_steps: Steps


class HazardTerm(TypedDict, total=False):
    weight: Amount
    from_row: Whole
    span: Positive
    ideal: Positive


class Hazard(TypedDict, total=False):
    overheating: Annotated[Names, HazardTerm]
    lost_yield: Annotated[Names, HazardTerm]


class Synthetic(TypedDict, total=False):
    NaOH_noise: Amount
    CO2_noise: Amount


class Limits(TypedDict, total=False):
    rows: Annotated[int, whole(largest=100_000)]
    dt: Positive
    time_unit: str
    hold: Count
    conditions: Names
    regions: Names
    probes: Names
    solver: Annotated[Names, Solver]
    hazard: Annotated[Names, Hazard]
    synthetic: Annotated[Names, Synthetic]


ProcessSpec = Annotated[Names, Limits]
