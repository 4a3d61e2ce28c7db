"""Search set-points on a surrogate, and let the simulator pick the winners."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import differential_evolution
from scipy.stats import qmc

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.expressions import Quantities
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.simulator.faults import visible_faults
from faultsmith.flowsheet.simulator.steady_state import causes, simulate
from faultsmith.settings.commands import OptimizeCommand

DISTINCT = 0.02  # of its range, by which some set-point must differ between two winners


@dataclass(frozen=True)
class Goal:
    """`sense` is 1 to minimise the objective and -1 to maximise it."""

    objective: str
    sense: int
    constraints: str | None


def search(
    sheet: Flowsheet,
    predict: Callable[[np.ndarray], np.ndarray],
    goal: Goal,
    box: np.ndarray,
    effort: OptimizeCommand,
    seed: int,
) -> np.ndarray:
    """Return the set-points (candidate, set-point) worth checking, within the places `box` (2, set-point).

    The best lie on the constraints, where a small error of the surrogate is enough to break one. So the candidates
    thin out from the best to ones that keep well clear.
    """
    tried: list[tuple[np.ndarray, np.ndarray]] = []

    def cost(places: np.ndarray) -> np.ndarray:
        points = sheet.at(box[0] + (box[1] - box[0]) * places.T)
        found = Quantities(sheet, points, streams := predict(points))
        broken = [excess.clip(0) for _, excess in found.constraints(goal.constraints).values()]
        excess = np.sum([*broken, *visible_faults(sheet, streams).values()], axis=0)
        objective = goal.sense * found.value(goal.objective)
        # Any point that keeps the constraints beats every one that does not.
        costs = np.where((excess == 0) & np.isfinite(objective), np.arcsinh(objective), 1000 + excess)
        tried.append((points, costs))
        return costs

    start = qmc.LatinHypercube(box.shape[1], rng=seed).random(max(effort.population, 5))
    cost(start[:1].T)  # SciPy would hide the cause of a bad expression
    options = {"strategy": "randtobest1bin", "tol": 0, "polish": False, "vectorized": True, "updating": "deferred"}
    differential_evolution(cost, [(0, 1)] * box.shape[1], maxiter=effort.generations, init=start, rng=seed, **options)
    points, costs = map(np.concatenate, zip(*tried, strict=True))
    hopeful = max(int((costs < 1000).sum()), min(effort.checks, len(costs)))
    ranks = np.unique((np.linspace(0, 1, effort.checks) ** 3 * (hopeful - 1)).round().astype(int))
    return points[np.argsort(costs)[ranks]]


def verify(sheet: Flowsheet, candidates: np.ndarray, goal: Goal, count: int) -> tuple[Quantities, Counter[str]]:
    """Recompute the candidates. Return up to `count` distinct ones that hold, best first, and why others do not."""
    streams, faults, _ = simulate(sheet, candidates)
    found = Quantities(sheet, candidates, streams)
    for name, (_, excess) in found.constraints(goal.constraints).items():
        faults[(faults == "") & (excess > 0)] = f"not {name}"
    objective, places = goal.sense * found.value(goal.objective), sheet.places(candidates)
    faults[(faults == "") & ~np.isfinite(objective)] = "the objective is not finite"
    failed = Counter(filter(None, faults))
    winners: list[int] = []
    for index in np.argsort(objective):
        if not faults[index] and all(np.abs(places[index] - places[other]).max() > DISTINCT for other in winners):
            winners.append(index)
    if not winners:
        raise InputError(f"none of the {len(candidates)} best candidates holds in the simulator: {causes(failed)}")
    return Quantities(sheet, candidates[winners[:count]], streams[winners[:count]]), failed
