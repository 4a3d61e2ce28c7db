"""The study of the absorber: every model on the same repeated folds, bagging, and a model to predict with."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from faultsmith.absorber.column import Absorber
from faultsmith.absorber.job import AbsorberJob
from faultsmith.absorber.networks.baselines import LeastSquares, ZoneEquations
from faultsmith.absorber.networks.ensemble import Sample
from faultsmith.absorber.report import FINAL, write_absorber_report
from faultsmith.absorber.runs import StepRuns, resample
from faultsmith.absorber.scores import score
from faultsmith.errors import InputError
from faultsmith.evaluation.paired import compare
from faultsmith.records.writing import write_table
from faultsmith.reporting.intervals import prefixed
from faultsmith.settings.models import AbsorberSettings, Resampling
from faultsmith.settings.studies import AbsorberStudy
from faultsmith.training.stages import Stages

BASELINES = {"least_squares": LeastSquares, "zone_equations": ZoneEquations}
OUR_PAIRS = [(FINAL, "node"), (FINAL, "zone_equations"), ("node", "zone_equations"), ("node", "least_squares")]


def _model(settings: AbsorberStudy, name: str, resampling: str) -> AbsorberSettings:
    ensemble = Resampling.parse(settings.ensemble.plain() | {"resampling": resampling})
    return replace(settings.models[name], ensemble=ensemble)


def review(stages: Stages) -> list[Path]:
    """Refuse what the stages would. Return the user's files that the study reads."""
    if not isinstance(settings := stages.settings, AbsorberStudy):
        raise InputError("the absorber's study is experiment=absorber, or plan=absorber beside another experiment")
    if not settings.bagged or set(settings.bagged) - set(settings.models):
        raise InputError(f"bagged must list some of {', '.join(settings.models)}")
    return AbsorberJob.review(stages.training(_model(settings, FINAL, "folds")))[1]


def carry_out(stages: Stages[AbsorberStudy]) -> None:
    """Run the stages, then write predictions.csv and the report."""
    settings, column = stages.settings, Absorber(stages.settings.process)
    plans = [stages.plan(f"folds/{name}", _model(settings, name, "folds")) for name in settings.models]
    plans += [stages.plan(f"bagging/{name}", _model(settings, name, "test_fold")) for name in settings.bagged]
    stages.run([[plan] for plan in [*plans, stages.plan(FINAL, _model(settings, FINAL, "bag"))]])

    final = _model(settings, FINAL, "folds")
    runs, ensemble = StepRuns.of(column, settings), final.ensemble
    predictions, members = (
        {name: stages.table(f"folds/{name}", table) for name in settings.models} for table in ("predictions", "members")
    )
    counts, kept_out = resample(len(runs.labels), ensemble)
    for name, kind in BASELINES.items():
        baseline = kind(column, final, len(counts))
        baseline.prepare(Sample.of(runs.inputs.float(), runs.outlets.float(), counts))
        stages.metrics[f"folds/{name}"], table, members[name] = score(baseline, runs, counts, kept_out, ensemble)
        predictions[name] = table.astype({"run": str})
    for first, second, *_ in [*OUR_PAIRS, *settings.published["pairs"]]:
        tests: dict[str, float] = {}
        for metric in ("r2", "mse"):
            scores = (members[name][metric].to_numpy().reshape(-1, ensemble.folds) for name in (first, second))
            tests |= prefixed(metric, compare(*scores))
        stages.metrics[f"paired/{first}/{second}"] = tests
    named = pd.concat(predictions, names=["model"]).reset_index(level=0)
    write_table(stages.folder / "predictions.csv", [named])
    write_absorber_report(stages, runs, predictions)
    stages.write_metrics()
