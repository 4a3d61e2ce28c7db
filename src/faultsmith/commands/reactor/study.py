"""The study of a reactor: both generators, the diagnosers built on them, and a report."""

from dataclasses import replace
from pathlib import Path

from faultsmith.calibration.source import Source
from faultsmith.commands.reactor.report import write_study_report
from faultsmith.diffusion.job import GeneratorJob, score_simulators
from faultsmith.errors import InputError
from faultsmith.settings.models import DiagnoserSettings
from faultsmith.settings.studies import ReactorModels, ReactorStudy
from faultsmith.training.stages import Stages


def review(stages: Stages) -> list[Path]:
    """Refuse what the first stage would. Return the user's files that the study reads."""
    if not isinstance(settings := stages.settings, ReactorStudy):
        raise InputError(f"process={settings.process['name']} is a reactor, whose study is plan=reactor")
    return GeneratorJob.review(stages.training(settings.pgcddpm))[1]


def carry_out(stages: Stages[ReactorStudy]) -> None:
    """Run the stages and write the report."""
    settings, gru = stages.settings, stages.settings.gru
    case = replace(gru, add="disasters", steps=settings.case_steps)
    plant = Source.of(settings, stages.folder)
    stages.train("cddpm", replace(settings.cddpm, steps=settings.baseline_steps))
    stages.train("pgcddpm", settings.pgcddpm)
    # The paper's cases test the networks, so their runs get no correction while sampling.
    stages.train("gru_case1", replace(case, source="none"))
    stages.train("gru_case2", case, "pgcddpm", sampler=replace(settings.sampler, physics=False))
    stages.train("gru_case3", case, "cddpm", sampler=replace(settings.sampler, physics=False))
    stages.train("gru", replace(gru, baselines=True), "pgcddpm")
    stages.train("gru_equations", replace(gru, source="equations"))
    stages.train("gru_sensors", replace(sensors_only(settings), baselines=True), "pgcddpm")
    if plant.calibration:
        stages.metrics["calibration"] = plant.calibration.metrics
    if plant.truth is not plant.process:
        # The truth is known, so every other source of disasters can be judged too.
        stages.train("gru_given", replace(gru, source="given"))
        stages.train("gru_fitted", replace(gru, source="fitted"))
        stages.train("gru_cddpm", replace(gru, anywhere=False), "cddpm")
        stages.metrics |= score_simulators(plant)
    stages.write_metrics()
    write_study_report(stages, plant)


def sensors_only(settings: ReactorModels) -> DiagnoserSettings:
    """Return the settings of the diagnoser that sees only the process's plain sensors."""
    return replace(settings.gru, channels=settings.process["sensors"], steps=settings.sensors_steps)
