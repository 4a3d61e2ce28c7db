"""`faultsmith study`: the trainings of a plan, and a report on them."""

import logging
from importlib import import_module
from pathlib import Path

from faultsmith.commands.families import family_module
from faultsmith.settings.studies import MonitorStudy, Study
from faultsmith.training.folders import claim
from faultsmith.training.stages import Stages

log = logging.getLogger(__name__)


def run(settings: Study, folder: Path) -> None:
    """Run every stage that `folder` does not already hold, then write the report."""
    watching, stages = isinstance(settings, MonitorStudy), Stages(settings, folder)
    plan = import_module("faultsmith.commands.monitor_study") if watching else family_module(settings.process, "study")
    with claim(folder, settings, plan.review(stages)):
        plan.carry_out(stages)
    log.info("Wrote %s", folder / "report.html")
