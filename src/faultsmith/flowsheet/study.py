"""The study of flowsheet surrogates: single-process, joint, zero-shot and fine-tuned, all on the same splits."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from faultsmith.errors import InputError
from faultsmith.evaluation.paired import compare
from faultsmith.flowsheet.description.balances import KINDS
from faultsmith.flowsheet.description.sheets import load_sheets
from faultsmith.flowsheet.job import PARTS, SurrogateJob, overall
from faultsmith.flowsheet.report import write_flowsheet_report
from faultsmith.flowsheet.samples import datasets
from faultsmith.flowsheet.surrogates.surrogate import surrogate_class
from faultsmith.records.writing import write_table
from faultsmith.reporting.intervals import prefixed
from faultsmith.settings.data import FlowsheetData
from faultsmith.settings.models import (
    BalancedSettings,
    BoostingSettings,
    DirectSettings,
    ProcGnnSettings,
    SurrogateSettings,
)
from faultsmith.settings.studies import FlowsheetStudy
from faultsmith.settings.training import BoostingStage, TrainCommand
from faultsmith.training.stages import Stage, Stages

EFFORT = ("samples_seen", "training_seconds", "training_cpu_seconds")


def review(stages: Stages) -> list[Path]:
    """Refuse what the stages would. Return the user's files that the study reads."""
    if not isinstance(settings := stages.settings, FlowsheetStudy):
        raise InputError("the flowsheets' study is experiment=flowsheet, or plan=flowsheet beside another experiment")
    files, data = SurrogateJob.review(stages.training(settings.models["procgnn"]))[1], settings.data.as_a(FlowsheetData)
    if data.unseen or data.few or settings.test_folds > data.folds:
        raise InputError("the study takes unseen=, fine_tune.few= and test_folds= up to data.folds, in place of data's")
    _chosen(settings, list(datasets(settings)))
    return files


def _chosen(settings: FlowsheetStudy, names: list[str]) -> tuple[list[str], list[str]]:
    """Return the flowsheets that get models of their own, and those left out for zero-shot."""
    several = len(names) > 1
    single = names[::4] * several if settings.single is None else settings.single
    unseen = names[-1:] * several if settings.unseen is None else settings.unseen
    for key, chosen in (("single", single), ("unseen", unseen)):
        if not set(chosen) <= set(names) or set(names) == set(unseen):
            raise InputError(f"{key} must list some of {', '.join(names)}")
    return single, unseen


def _chains(stages: Stages[FlowsheetStudy], names: list[str], fold: int) -> Iterator[list[Stage]]:
    """Yield one fold's stages, the long ones first."""
    settings, models = stages.settings, stages.settings.models
    (single, unseen), tuning = _chosen(settings, names), settings.fine_tune
    listed = settings.process["flowsheets"]
    files = {sheet.name: entry for sheet, entry in zip(load_sheets(listed), listed, strict=True)}
    transfers = [name for name, model in models.items() if surrogate_class(model).transfers]
    whole = replace(settings.data.as_a(FlowsheetData), fold=fold)

    def plan(
        name: str,
        model: SurrogateSettings | BoostingSettings,
        only: list[str] = names,
        data: FlowsheetData = whole,
        **changes: Any,
    ) -> Stage:
        changes |= {"data": data, "process": settings.process | {"flowsheets": [files[each] for each in only]}}
        if isinstance(model, SurrogateSettings):
            return stages.plan(_folder(name, fold), model, **changes)
        stage = BoostingStage(model=model, **stages.shared(**changes))
        return Stage("flowsheet.boosting", stage, str(stages.folder / _folder(name, fold)))

    yield from ([plan(f"joint/{name}", model)] for name, model in models.items())
    few = replace(whole, few=tuning.few)
    for name in transfers if unseen else []:
        model = models[name]
        tuned = replace(model, steps=tuning.steps, learning_rate=tuning.rate * model.learning_rate)
        yield [
            plan(f"zero_shot/{name}", _scaled(model, settings.zero_shot_steps), data=replace(whole, unseen=unseen)),
            plan(f"fine_tune/{name}", tuned, unseen, data=few, pretrained=_folder(f"zero_shot/{name}", fold)),
        ]
    yield [plan("joint/boosting", settings.boosting)]
    yield [plan("joint/untrained", models["procgnn"])._replace(job="flowsheet.control")]
    for name, effort in settings.equal_time.items():
        if name in models:
            yield [plan(f"equal_time/{name}", _scaled(models[name], effort.steps, effort.batch_size))]
    if settings.ablations:
        full = models["procgnn"].as_a(ProcGnnSettings)
        yield from ([plan(f"ablation/{part}", full.parse(full.plain() | {part: False}))] for part in PARTS)
        for kind in KINDS:
            yield [plan(f"ablation/{kind}_penalty", replace(full, penalties=replace(full.penalties, **{kind: 0})))]
        yield [plan("ablation/balanced_vapour", replace(models["balanced"].as_a(BalancedSettings), vapour=False))]
    brief = {name: _scaled(model, settings.single_steps) for name, model in models.items()}
    yield from ([plan(f"single/{sheet}/{name}", model, [sheet])] for sheet in single for name, model in brief.items())
    if unseen:  # what cannot be carried over starts afresh on the few samples
        yield from (
            [plan(f"fine_tune/{name}", brief[name], unseen, data=few)] for name in models if name not in transfers
        )
        yield [plan("fine_tune/boosting", settings.boosting, unseen, data=few)]


def _scaled(model: SurrogateSettings, steps: float, batch_size: float = 1) -> SurrogateSettings:
    return replace(
        model, steps=max(round(steps * model.steps), 1), batch_size=max(round(batch_size * model.batch_size), 1)
    )


def _folder(name: str, fold: int) -> str:
    return name if fold == 1 else f"fold_{fold}/{name}"


def carry_out(stages: Stages[FlowsheetStudy]) -> None:
    """Run the stages, then write splits.csv and the report."""
    settings, found, data = stages.settings, datasets(stages.settings), stages.settings.data.as_a(FlowsheetData)
    splits = (
        pd.DataFrame({"flowsheet": name, "run": each.samples.labels, "fold": each.folds(data)})
        for name, each in found.items()
    )
    write_table(stages.folder / "splits.csv", splits)
    by_fold, (single, unseen) = [], _chosen(settings, list(found))
    for fold in range(1, settings.test_folds + 1):
        stages.metrics = {}
        stages.run(chains := list(_chains(stages, list(found), fold)))
        _count_samples(stages, [stage for chain in chains for stage in chain])
        scores = {name.removeprefix(_folder("", fold)): metrics for name, metrics in stages.metrics.items()}
        timed = {f"equal_time/{name}": scores[f"joint/{name}"] for name in settings.models}  # unless trained again
        by_fold.append(pd.DataFrame(_with_single(timed | scores, single)))
    means = pd.concat(by_fold).groupby(level=0, sort=False).mean()
    stages.metrics = {name: column.dropna().to_dict() for name, column in means.items()}
    for name, metrics in stages.metrics.items():
        metrics["worst_balance"] = max(table.at["worst_balance", name] for table in by_fold)
        rival = f"{name.partition('/')[0].replace('ablation', 'joint')}/procgnn"
        if len(by_fold) > 1 and name != rival:
            ours, theirs = ([table.at["smape", each] for table in by_fold] for each in (name, rival))
            metrics |= prefixed("against_procgnn", compare(ours, theirs, 1 / (data.folds - 2)))
    write_flowsheet_report(stages, found, single, unseen)
    stages.metrics["infeasible"] = {name: each.left_out.total() for name, each in found.items()}
    stages.write_metrics()


def _count_samples(stages: Stages, done: list[Stage]) -> None:
    """Note how many samples each network drew. `balanced` draws single units, which do not compare."""
    for job, settings, folder in done:
        if job == "training.fit" and isinstance(model := settings.as_a(TrainCommand).model, DirectSettings):
            metrics = stages.metrics[Path(folder).relative_to(stages.folder).as_posix()]
            metrics["samples_seen"] = (settings.trainer.max_steps or model.steps) * model.batch_size


def _with_single(scores: dict[str, dict[str, float]], single: list[str]) -> dict[str, dict[str, float]]:
    """Replace each flowsheet's own models by their means. For boosting and the control, the joint ones serve."""
    merged = {name: metrics for name, metrics in scores.items() if not name.startswith("single/")}
    for model in [name.removeprefix("joint/") for name in scores if name.startswith("joint/") and single]:
        own = {}
        for sheet in single:
            found, start = scores.get(f"single/{sheet}/{model}", scores[f"joint/{model}"]), f"by_flowsheet/{sheet}/"
            own[sheet] = {key.removeprefix(start): value for key, value in found.items() if key.startswith(start)}
            if f"single/{sheet}/{model}" in scores:
                own[sheet] |= {key: found[key] for key in EFFORT if key in found}
        merged[f"single/{model}"] = overall(own)
    return merged
