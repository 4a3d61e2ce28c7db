"""`faultsmith study`: the trainings of a plan, and a report on them."""

import logging
from pathlib import Path

from faultsmith.commands.families import family_module
from faultsmith.config import Config
from faultsmith.training.folders import claim
from faultsmith.training.stages import Stages

log = logging.getLogger(__name__)


def run(settings: Config, folder: Path) -> None:
    """Run every stage that `folder` does not already hold, then write the report."""
    plan = family_module(settings["process"], "study")
    with claim(folder, settings, plan.review(settings)):
        plan.carry_out(Stages(settings, folder))
    log.info("Wrote %s", folder / "report.html")
