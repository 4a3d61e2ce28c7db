"""`faultsmith optimize`: the best set-points of a flowsheet, found on a surrogate and confirmed by the simulator."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from faultsmith.commands.delivery import deliver
from faultsmith.errors import InputError
from faultsmith.flowsheet.description.expressions import Quantities
from faultsmith.flowsheet.description.sheets import narrowed
from faultsmith.flowsheet.extra import library
from faultsmith.flowsheet.simulator.search import Goal, search, verify
from faultsmith.flowsheet.simulator.steady_state import causes
from faultsmith.flowsheet.tables import named_points
from faultsmith.flowsheet.trained import Predictor
from faultsmith.settings.commands import OptimizeCommand
from faultsmith.training import checkpoints

log = logging.getLogger(__name__)
MOST_TRIALS = 2_000_000


def frames(settings: OptimizeCommand) -> Iterator[pd.DataFrame]:
    """Yield a row for each winner. All its figures but `surrogate_objective` are the simulator's."""
    if not (aim := settings.minimize or settings.maximize) or (settings.minimize and settings.maximize):
        raise InputError("give one of minimize=... and maximize=..., as in 'maximize=PROD.H2_flow / CH4.flow'")
    if settings.population * settings.generations > MOST_TRIALS:
        raise InputError(f"population times generations may be at most {MOST_TRIALS:,}")
    library("cantera")
    goal = Goal(aim, 1 if settings.minimize else -1, settings.constraints)
    checkpoint = checkpoints.load(settings.checkpoint, checkpoints.SURROGATE, trust=settings.trusted)
    predictor = Predictor(checkpoint, settings.flowsheet)
    sheet = predictor.sheet
    candidates = search(sheet, predictor, goal, narrowed(sheet, settings.conditions), settings, settings.seed)
    winners, failed = verify(sheet, candidates, goal, settings.winners)
    objective, hoped = winners.value(goal.objective), Quantities(sheet, winners.points, predictor(winners.points))
    log.info(
        "The simulator confirmed %d of %d candidates. %s",
        len(candidates) - failed.total(),
        len(candidates),
        causes(failed),
    )
    log.info("Best %s: %.6g", goal.objective, objective[0])
    if checkpoint.about["from_tables"]:
        log.warning("The surrogate learned from your tables, but the check used faultsmith's simulator, not yours")
    columns = {
        "rank": 1 + np.arange(len(objective)),
        "objective": objective,
        "surrogate_objective": hoped.value(goal.objective),
    }
    for index, (name, (value, _)) in enumerate(winners.constraints(goal.constraints).items(), 1):
        columns[f"constraint_{index}"] = value
        log.info("constraint_%d, %s: %.6g", index, name, value[0])
    if (extrapolated := predictor.is_extrapolated(winners.points)).any():
        log.warning(
            "%d winners lie beyond the training samples, so better ones may have been missed", extrapolated.sum()
        )
    yield pd.DataFrame(columns | named_points(sheet, winners.points))


def run(settings: OptimizeCommand, folder: Path) -> None:
    """Write the winners."""
    deliver(frames(settings), settings, folder, "winners.csv")
