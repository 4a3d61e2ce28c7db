"""The study of a reactor: both generators, the diagnosers built on them, and a report."""

from pathlib import Path

from faultsmith.calibration.source import Source
from faultsmith.commands.reactor.report import write_study_report
from faultsmith.config import Config
from faultsmith.diffusion.job import GeneratorJob, score_simulators
from faultsmith.training.stages import Stages


def review(settings: Config) -> list[Path]:
    """Refuse what the first stage would. Return the user's files that the study reads."""
    return GeneratorJob.review(settings | {"model": settings["pgcddpm"]})[1]


def carry_out(stages: Stages) -> None:
    """Run the stages and write the report."""
    settings, gru = stages.settings, stages.settings["gru"]
    case = gru | {"add": "disasters", "steps": settings["case_steps"]}
    plant = Source.of(settings, stages.folder)
    stages.train("cddpm", settings["cddpm"] | {"steps": settings["baseline_steps"]})
    stages.train("pgcddpm", settings["pgcddpm"])
    # The paper's cases test the networks, so their runs get no correction while sampling.
    stages.train("gru_case1", case | {"source": "none"})
    stages.train("gru_case2", case, "pgcddpm", sampler={"physics": False})
    stages.train("gru_case3", case, "cddpm", sampler={"physics": False})
    stages.train("gru", gru | {"baselines": True}, "pgcddpm")
    stages.train("gru_equations", gru | {"source": "equations"})
    stages.train("gru_sensors", sensors_only(settings) | {"baselines": True}, "pgcddpm")
    if plant.calibration:
        stages.metrics["calibration"] = plant.calibration.metrics
    if plant.truth is not plant.process:
        # The truth is known, so every other source of disasters can be judged too.
        stages.train("gru_given", gru | {"source": "given"})
        stages.train("gru_fitted", gru | {"source": "fitted"})
        stages.train("gru_cddpm", gru | {"anywhere": False}, "cddpm")
        stages.metrics |= score_simulators(plant)
    stages.write_metrics()
    write_study_report(stages, plant)


def sensors_only(settings: Config) -> Config:
    """Return the settings of the diagnoser that sees only the process's plain sensors."""
    return settings["gru"] | {"channels": settings["process"]["sensors"], "steps": settings["sensors_steps"]}
