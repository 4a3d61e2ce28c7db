"""`faultsmith study`: the trainings of a plan, and a report on them."""

import logging
from importlib import import_module
from pathlib import Path

from faultsmith.commands.families import family_module
from faultsmith.config import Config
from faultsmith.training.folders import claim
from faultsmith.training.stages import Stages

log = logging.getLogger(__name__)


def run(settings: Config, folder: Path) -> None:
    """Run every stage that `folder` does not already hold, then write the report."""
    watching = "monitor" in settings
    plan = (
        import_module("faultsmith.commands.monitor_study") if watching else family_module(settings["process"], "study")
    )
    with claim(folder, settings, plan.review(settings)):
        plan.carry_out(Stages(settings, folder))
    log.info("Wrote %s", folder / "report.html")
