"""`faultsmith study`: both generators, the diagnosers built on them, and a report."""

import logging
from pathlib import Path

from faultsmith.config import Config
from faultsmith.jobs.folders import claim
from faultsmith.jobs.generators import score_simulators
from faultsmith.jobs.plant import Plant, source_files
from faultsmith.jobs.stages import Stages
from faultsmith.jobs.study_report import write_study_report

log = logging.getLogger(__name__)


def run(settings: Config, folder: Path) -> None:
    """Run every stage that `folder` does not already hold, then write the report."""
    stages, gru = Stages(settings, folder), settings["gru"]
    case = gru | {"add": "disasters", "steps": settings["case_steps"]}
    with claim(folder, settings, source_files(settings)):
        plant = Plant.of(settings, folder)
        stages.train("cddpm", settings["cddpm"] | {"steps": settings["baseline_steps"]})
        stages.train("pgcddpm", settings["pgcddpm"])
        # The paper's cases test the networks, so their runs get no correction while sampling.
        stages.train("gru_case1", case)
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
            stages.train("gru_cddpm", gru, "cddpm")
            stages.metrics |= score_simulators(plant)
        stages.write_metrics()
        write_study_report(stages, plant)
    log.info("Wrote %s", folder / "report.html")


def sensors_only(settings: Config) -> Config:
    """Return the settings of the diagnoser that sees only the process's plain sensors."""
    return settings["gru"] | {"channels": settings["process"]["sensors"], "steps": settings["sensors_steps"]}
