"""The study of a reactor: the generators, the diagnosers built on them, and a report."""

from dataclasses import replace
from pathlib import Path

from faultsmith.calibration.source import Source
from faultsmith.commands.reactor.report import write_study_report
from faultsmith.diffusion.job import GeneratorJob, score_simulators
from faultsmith.errors import InputError
from faultsmith.settings.models import DiagnoserSettings
from faultsmith.settings.studies import ReactorModels, ReactorStudy
from faultsmith.training.stages import Stage, Stages


def review(stages: Stages) -> list[Path]:
    """Refuse what the first stage would. Return the user's files that the study reads."""
    if not isinstance(settings := stages.settings, ReactorStudy):
        raise InputError(f"process={settings.process['name']} is a reactor, whose study is plan=reactor")
    return GeneratorJob.review(stages.training(settings.pgcddpm))[1]


def carry_out(stages: Stages[ReactorStudy]) -> None:
    """Run the stages and write the report."""
    plant = Source.of(stages.settings, stages.folder)
    stages.run(_chains(stages, truth_known=plant.truth is not plant.process))
    if plant.calibration:
        stages.metrics["calibration"] = plant.calibration.metrics
    if plant.truth is not plant.process:
        stages.metrics |= score_simulators(plant)
    stages.write_metrics()
    write_study_report(stages, plant)


def _chains(stages: Stages[ReactorStudy], truth_known: bool) -> list[list[Stage]]:
    """Return each generator with the diagnosers that need it, and then the stages that need nothing."""
    settings, plan = stages.settings, stages.plan
    full, gru = settings.pgcddpm, settings.gru
    case = replace(gru, add="disasters", steps=settings.case_steps)
    # The paper's cases test the networks, so their runs get no correction while sampling.
    alone = replace(settings.sampler, physics=False)
    guided = [
        plan("pgcddpm", full),
        plan("gru_case2", case, "pgcddpm", sampler=alone),
        plan("gru", replace(gru, baselines=True), "pgcddpm"),
        plan("gru_sensors", replace(sensors_only(settings), baselines=True), "pgcddpm"),
    ]
    plain = [
        plan("cddpm", replace(settings.cddpm, steps=settings.baseline_steps)),
        plan("gru_case3", case, "cddpm", sampler=alone),
    ]
    single = [plan("gru_equations", replace(gru, source="equations")), plan("gru_case1", replace(case, source="none"))]
    if full.physics_weight * full.collocation_weight * full.residual_weight:
        single.insert(0, plan("physics_loss", replace(full, collocation_weight=0), sampler=alone))
    if truth_known:  # then every other source of disasters can be judged too
        plain.append(plan("gru_cddpm", replace(gru, anywhere=False), "cddpm"))
        single += [plan(f"gru_{source}", replace(gru, source=source)) for source in ("given", "fitted")]
    return [guided, plain, *([stage] for stage in single)]


def sensors_only(settings: ReactorModels) -> DiagnoserSettings:
    """Return the settings of the diagnoser that sees only the process's plain sensors."""
    return replace(settings.gru, channels=settings.process["sensors"], steps=settings.sensors_steps)
