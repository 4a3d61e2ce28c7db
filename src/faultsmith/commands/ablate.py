"""`faultsmith ablate`: what each physics term adds, and how much the headline figures vary with the seed."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from faultsmith.calibration.source import source_files
from faultsmith.commands.reactor.study import sensors_only
from faultsmith.diffusion.job import WITH_PHYSICS
from faultsmith.records.writing import write_table
from faultsmith.reporting.report import MISSING, Section, Table, number, write_report
from faultsmith.settings.models import CddpmSettings
from faultsmith.settings.studies import AblateCommand
from faultsmith.training.folders import claim
from faultsmith.training.stages import Stages

log = logging.getLogger(__name__)

PACING_STEPS = 500  # timed, to learn how many steps of a generator fit in the default one's time
# A row's label, its stage and the prefix of its metrics.
GENERATOR_ROWS = [
    ("untrained", "untrained", ""),
    ("untrained, with physics while sampling", "untrained", WITH_PHYSICS),
    ("data only", "cddpm", ""),
    ("data only, stopped early", "cddpm_brief", ""),
    ("physics loss", "physics_loss", ""),
    ("collocation", "collocation", ""),
    ("both", "pgcddpm", ""),
    ("both, with physics while sampling", "pgcddpm", WITH_PHYSICS),
]
DIAGNOSER_ROWS = [
    ("jitter and warp", "gru_jitter", ""),
    ("Pg-CDDPM runs", "gru", ""),
    ("Pg-CDDPM runs, plain sensors only", "gru_sensors", ""),
]


def run(settings: AblateCommand, folder: Path) -> None:
    """Train every row that `folder` does not already hold, then write report.html and ablation.csv."""
    stages, full, gru = Stages(settings, folder), settings.pgcddpm, settings.gru
    rivals = {
        "cddpm": settings.cddpm,
        "physics_loss": replace(full, collocation_weight=0),
        "collocation": replace(full, residual_weight=0),
    }
    untrained = replace(full, physics_weight=0, learning_rate=1e-12)  # one step leaves the weights as they were drawn
    seeds = range(settings.seed, settings.seed + settings.seeds)
    with claim(folder, settings, source_files(settings)):
        for seed in seeds:
            stages.train(f"pgcddpm-{seed}", full, seed=seed)
            for name, model in rivals.items():
                trainer = replace(settings.trainer, max_steps=_steps(stages, name, model))
                stages.train(f"{name}-{seed}", model, seed=seed, trainer=trainer)
            stages.train(f"cddpm_brief-{seed}", replace(settings.cddpm, steps=settings.baseline_steps), seed=seed)
            stages.train(f"untrained-{seed}", untrained, seed=seed, trainer=replace(settings.trainer, max_steps=1))
        for seed in seeds:
            stages.train(f"gru-{seed}", gru, f"pgcddpm-{seed}", seed=seed)
            stages.train(f"gru_sensors-{seed}", sensors_only(settings), f"pgcddpm-{seed}", seed=seed)
        stages.train(f"gru_jitter-{settings.seed}", replace(gru, source="jitter"))
        stages.write_metrics()
        _report(stages)
    log.info("Wrote %s", folder / "report.html")


def _steps(stages: Stages[AblateCommand], name: str, model: CddpmSettings) -> int:
    """Return how many steps of `model` take as long as the default generator did on the first seed.

    Both times are CPU times, which other work does not lengthen, and of finished stages, so an ablation that carries
    on gets the same answer.
    """
    settings, pace = stages.settings, f"pace_of_{name}"
    timed = min(PACING_STEPS, settings.trainer.max_steps or settings.pgcddpm.steps)
    stages.train(pace, model, trainer=replace(settings.trainer, max_steps=timed))
    allowed, taken = (stages.metrics[each]["training_cpu_seconds"] for each in (f"pgcddpm-{settings.seed}", pace))
    return max(round(timed * allowed / taken), 1)


def _report(stages: Stages[AblateCommand]) -> None:
    process, records = stages.settings.process, []

    def table(caption: str, rows: Sequence[tuple[str, str, str]], keys: Sequence[str]) -> Table:
        lines = []
        for label, stage, mode in rows:
            seeds = {name: metrics for name, metrics in stages.metrics.items() if name.rpartition("-")[0] == stage}
            found = pd.DataFrame(
                [{key: metrics.get(mode + key) for key in keys} for metrics in seeds.values()], dtype=float
            )
            records.append(found.assign(row=label, stage=list(seeds)).melt(["row", "stage"], var_name="metric"))
            lines.append([label, str(len(seeds)), *(_over_seeds(found[key].dropna()) for key in keys)])
        return Table(caption, ["Training", "seeds", *(key.replace("_", " ").replace("/", " ") for key in keys)], lines)

    generators = Section("Generators", ["Rows show the network alone unless they say otherwise."])
    trained = [row for row in GENERATOR_ROWS if not row[2]]
    generators.parts.append(table("CPU time spent: mean over seeds, and range.", trained, ["training_cpu_seconds"]))
    for probe in process["probes"]:
        endings = (*(f"/replay_{process['headline']}_{name}" for name in ("median", "mean")), "_distance", "_spread")
        keys = [
            key for key in next(iter(stages.metrics.values())) if key.startswith(f"{probe}/") and key.endswith(endings)
        ]
        generators.parts.append(table(f"{probe}: mean over seeds, and range.", GENERATOR_ROWS, keys))
    keys = [f"{test}/macro_f1" for test in ("mixed", "mixed_noisy", "split")]
    diagnosers = Section("Diagnosers", [table("By the runs added: mean over seeds, and range.", DIAGNOSER_ROWS, keys)])
    write_table(stages.folder / "ablation.csv", [pd.concat(records).dropna()])
    write_report(stages.folder / "report.html", f"faultsmith ablation: {process['name']}", [generators, diagnosers])


def _over_seeds(values: pd.Series) -> str:
    if values.empty:
        return MISSING
    return number(values.mean()) + f"\n{number(values.min())} to {number(values.max())}" * (len(values) > 1)
