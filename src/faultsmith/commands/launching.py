"""Run a command as Hydra's task, alone or as one job of a sweep.

A launcher may run the jobs in other processes or on other nodes, so each leaves its outcome in the sweep's folder.
"""

import importlib
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.hydra_config import HydraConfig
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from faultsmith import config
from faultsmith.commands.running import running
from faultsmith.errors import FaultsmithError, InputError
from faultsmith.files import read_json, write_json
from faultsmith.ledger import absolute
from faultsmith.messages import show_messages
from faultsmith.settings.commands import Command, Tabulating
from faultsmith.settings.training import TrainingSetup

EXPLAINED = (FaultsmithError, OSError, *config.CONFIG_ERRORS)  # the failures that need no traceback


class SweepFolder(Callback):
    """Tells the process that launches a sweep where Hydra has put it."""

    latest: ClassVar[Path | None] = None

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        SweepFolder.latest = absolute(config.hydra.sweep.dir)


def task(command: str, launch_id: str, composed: DictConfig) -> float | None:
    """Run one job, and return its `optimized_metric`. In a plain sweep, the other jobs outlive a failure."""
    launch = HydraConfig.get()
    folder = Path(launch.runtime.output_dir)
    if launch.mode != RunMode.MULTIRUN:
        return _run(command, config.checked(command, composed), folder)
    show_messages()
    outcome = {"number": launch.job.num, "folder": str(folder), "overrides": list(launch.overrides.task), "error": None}
    try:
        settings = config.checked(command, composed)
        if isinstance(settings, Tabulating) and settings.out:
            raise InputError("every job of a sweep would overwrite out=; leave it out for a table in each folder")
        if isinstance(settings, TrainingSetup):
            settings = replace(settings, logger=settings.logger.grouped(folder.parent.name))
        return _run(command, settings, folder)
    except EXPLAINED as error:
        outcome["error"] = config.explain(error) if isinstance(error, config.CONFIG_ERRORS) else str(error)
        if command == "train":  # whose other jobs may take hours
            print(f"Job {launch.job.num} failed: {outcome['error']}", file=sys.stderr)
        if not launch.sweeper["_target_"].endswith("BasicSweeper"):
            raise  # a search has its own rule for failed trials
        return None
    except BaseException as error:
        outcome["error"] = repr(error)
        raise
    finally:
        write_json(Path(launch.runtime.cwd, launch.sweep.dir, f".{launch_id}", f"{launch.job.num}.json"), outcome)


def collect_sweep(launch_id: str) -> list[dict[str, Any]]:
    """Return the outcomes of a sweep's jobs in their order, and remove their files."""
    if not SweepFolder.latest or not (folder := SweepFolder.latest / f".{launch_id}").exists():
        return []
    outcomes = sorted(map(read_json, folder.glob("*.json")), key=lambda outcome: outcome["number"])
    shutil.rmtree(folder, ignore_errors=True)
    return outcomes


def conclude_sweep(command: str, outcomes: list[dict[str, Any]]) -> None:
    """Compare the trainings that succeeded, and raise an error for the jobs that failed."""
    finished = {Path(outcome["folder"]): outcome["overrides"] for outcome in outcomes if not outcome["error"]}
    if finished and command == "train":
        everyones = [outcome["overrides"] for outcome in outcomes]
        importlib.import_module("faultsmith.training.sweep").compare(finished, everyones)
    causes: dict[str, list[str]] = {}
    for outcome in outcomes:
        if outcome["error"]:
            causes.setdefault(outcome["error"], []).append(str(outcome["number"]))
    if causes:
        raise FaultsmithError("; ".join(f"job {', '.join(jobs)} failed: {cause}" for cause, jobs in causes.items()))


def _run(command: str, settings: Command, folder: Path) -> float | None:
    job = importlib.import_module(f"faultsmith.commands.{command}")
    with running(settings, folder):
        job.run(settings, folder)
    if not isinstance(settings, TrainingSetup) or not (name := settings.optimized_metric):
        return None
    if name not in (metrics := read_json(folder / "metrics.json")):
        raise InputError(f"optimized_metric={name} is not a key of {folder / 'metrics.json'}")
    return metrics[name]
