"""The terms of which a correction may be made. Each entry's come from the variables of its own equations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from faultsmith.plants.correction import SATURATION, free_directions
from faultsmith.plants.plant import Plant

# Prior log-odds that a term is needed. Those of a condition are lower still: the equations, not the
# correction, should carry the model to conditions that the data lack.
CONSTANT_ODDS, LINEAR_ODDS, CURVED_ODDS, CROSS_ODDS, CONDITION_ODDS = 0.0, -4.0, -5.0, -7.0, -5.0
# An entry with more variables has only linear terms, and only those that the data ask for.
MOST_VARIABLES, MOST_WITHOUT_EQUATION = 12, 7
UNIT = (0, 0, 0)


@dataclass(frozen=True)
class Terms:
    """A correction's form. Weight `i` multiplies term `pairs[i, 1]` in entry `pairs[i, 0]`. Term 0 is the number 1."""

    middle: np.ndarray  # (variable,)
    reach: np.ndarray  # (variable,)
    factors: np.ndarray  # (term, 3)
    pairs: np.ndarray  # (weight, 2); the first are each entry's term 0, in order

    def values(self, points: np.ndarray) -> np.ndarray:
        """Map states, inputs and conditions (row, variable) to terms (row, term)."""
        scaled = (points - self.middle) / self.reach
        table = np.column_stack([np.ones(len(points)), scaled, SATURATION * np.tanh(scaled / SATURATION)])
        return np.prod(table[:, self.factors], axis=2)

    def correction(self, weights: Sequence[Any]) -> dict[str, Any] | None:
        """Return what a spec stores for `weights` (weight,): numbers, or the names of constants or disturbances."""
        used = [(entry, term, weight) for (entry, term), weight in zip(self.pairs, weights, strict=True) if weight]
        if not used:
            return None
        places = {term: place for place, term in enumerate(sorted({0, *(term for _, term, _ in used)}))}
        table = [[0.0] * len(places) for _ in range(self.pairs[:, 0].max() + 1)]
        for entry, term, weight in used:
            table[entry][places[term]] = weight
        form = {"middle": self.middle, "reach": self.reach, "factors": self.factors[list(places)]}
        return {key: value.tolist() for key, value in form.items()} | {"weights": table}

    @classmethod
    def stored(cls, correction: Mapping[str, Any]) -> tuple["Terms", np.ndarray]:
        """Return the form and the weights of what `correction` wrote."""
        table = np.array(correction["weights"], float)
        pairs = [(entry, 0) for entry in range(len(table))]
        pairs += [(entry, term) for entry, term in np.argwhere(table).tolist() if term]
        form = (np.array(correction[key]) for key in ("middle", "reach", "factors"))
        return cls(*form, np.array(pairs)), table[tuple(np.transpose(pairs))]  # type: ignore[call-arg]


def source_states(plant: Plant) -> list[int]:
    """Return the state that leads each direction in which a source may be added."""
    return free_directions(plant.spec["conserved"], plant.names[: len(plant.states)])[1]


def without_equation(plant: Plant) -> list[int]:
    """Return the states whose rates must be learned whole."""
    governed = plant.programs["equations"]["results"]
    return [index for index, each in enumerate(plant.states) if each.name not in governed]


def candidates(plant: Plant, points: np.ndarray, varying: Sequence[str], corrected: bool) -> tuple[Terms, np.ndarray]:
    """Return terms scaled to `points` (row, variable), and each weight's prior log-odds of being needed.

    The constants `varying` may vary. Unless `corrected`, only the states that have no equation get terms.
    """
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    varied, count = np.flatnonzero(high - low > 1e-9 * np.abs(high)), points.shape[1]
    names, learned = list(plant.spec["uncertain"]), without_equation(plant)
    leaders: list[int | None] = [*[None] * len(names), *source_states(plant)]
    offsets, others = [], []
    for entry, (own, leader) in enumerate(zip(_own_variables(plant), leaders, strict=True)):
        whole = leader in learned
        wanted = whole or (corrected and (leader is not None or names[entry] in varying))
        offsets.append((entry, UNIT, np.inf if whole else CONSTANT_ODDS if wanted and leader is not None else -np.inf))
        chosen = [at for at in varied.tolist() if wanted and (whole or at in own)]
        few = len(chosen) <= (MOST_WITHOUT_EQUATION if whole else MOST_VARIABLES)
        # With no equation, a linear model is the least.
        forms = [((at,), np.inf if whole and (few or at == leader) else LINEAR_ODDS) for at in chosen]
        forms += [((at,) * power, CURVED_ODDS) for at in chosen if few for power in (2, 3)]  # type: ignore[misc]
        forms += [(pair, CROSS_ODDS) for pair in combinations(chosen, 2) if few]  # type: ignore[misc]
        for form, odds in forms:
            factors = [1 + at + count * (len(form) > 1) for at in form]
            of_condition = max(form) >= len(plant.states) + len(plant.inputs) and not whole
            others.append((entry, (*factors, 0, 0)[:3], odds + CONDITION_ODDS * of_condition))
    places = {factors: place for place, factors in enumerate(dict.fromkeys([UNIT, *(each[1] for each in others)]))}
    pairs = np.array([(entry, places[factors]) for entry, factors, _ in offsets + others], np.int64).reshape(-1, 2)
    terms = Terms((low + high) / 2, np.maximum((high - low) / 2, 1e-12), np.array(list(places)), pairs)
    return terms, np.array([odds for *_, odds in offsets + others])


def _own_variables(plant: Plant) -> list[set[int]]:
    """Return for each entry the variables of the equations that it would change."""
    known = [*plant.names[: len(plant.states) + len(plant.inputs)], *plant.spec["conditions"]]
    uses = plant.dependencies()
    groups = [[each for each in uses if name in each] for name in plant.spec["uncertain"]]
    directions, _ = free_directions(plant.spec["conserved"], known[: len(plant.states)])
    groups += [[uses[at] | {known[at]} for at in np.flatnonzero(direction)] for direction in directions.T]
    return [{at for at, name in enumerate(known) if any(name in each for each in group)} for group in groups]
