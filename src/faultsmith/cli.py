"""The command line. Heavy imports wait until the settings are known to be good."""

import importlib
import os
import re
import sys
from importlib.metadata import version
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from faultsmith import config
from faultsmith.errors import FaultsmithError, InputError
from faultsmith.messages import show_messages
from faultsmith.training.folders import guard

COMMANDS = {
    "study": "Train and compare models, and write report.html. Also experiment=absorber or flowsheet.",
    "simulate": "Solve a process's equations and write the runs to a table.",
    "train": "Train model=pgcddpm, gru, node, hybrid, procgnn, balanced or another. With -m, sweep over values.",
    "generate": "Write runs from a generator's checkpoint.",
    "diagnose": "Write a verdict for each run of a table, from a diagnoser's checkpoint.",
    "predict": "Write an absorber's outlets or a flowsheet's streams for new inlets or set-points, from a checkpoint.",
    "optimize": "Search a flowsheet's set-points on a surrogate, and check the winners in the simulator.",
    "ablate": "Train the generator with and without each of its physics terms, and compare.",
}
USAGE = "\n".join(
    [
        "Usage: faultsmith COMMAND [KEY=VALUE ...]\n",
        *(f"  {name:<10}{summary}" for name, summary in COMMANDS.items()),
        "\nfaultsmith COMMAND --help lists its settings.",
    ]
)


def main(command: str | None = None) -> None:
    """Run a command, by default the first argument."""
    arguments = sys.argv[1:]
    command = command or (arguments.pop(0) if arguments else "--help")
    if command in ("-h", "--help", "--version"):
        print(version("faultsmith") if command == "--version" else USAGE)
        return
    show_messages()
    try:
        if command not in COMMANDS:
            raise InputError(f"unknown command {command!r}; choose from {', '.join(COMMANDS)}")
        _launch(command, arguments)
    except config.CONFIG_ERRORS as error:
        sys.exit(f"faultsmith: {config.explain(error)}")
    except (FaultsmithError, OSError) as error:
        sys.exit(f"faultsmith: {error}")
    except KeyboardInterrupt:
        print("faultsmith: interrupted", file=sys.stderr)
        sys.exit(130)


def _expand_home(override: str) -> str:
    """Shells leave the ~ of hydra.run.dir=~/run as it is, and Hydra would make a folder of that name."""
    return re.sub(r"""^(hydra\.[^=]*=['"]?)~(?=[/\\'"]|$)""", lambda found: f"{found[1]}{Path.home()}", override)


def _launch(command: str, arguments: list[str]) -> None:
    swept: dict[Path, list[str]] = {}
    failures: list[Exception] = []

    @hydra.main(str(config.CONF), command, version_base="1.3")
    def job(composed: DictConfig) -> None:
        launch = HydraConfig.get()
        folder, sweeping = Path(launch.runtime.output_dir), launch.mode == RunMode.MULTIRUN
        try:
            settings = config.plain(composed)
            if sweeping and settings.get("out"):
                raise InputError("every job of a sweep would overwrite out=; leave it out for a table in each folder")
            if sweeping and "logger" in settings:
                settings["logger"]["group"] = settings["logger"].get("group") or folder.parent.name
            if sweeping and command == "train":
                swept[folder] = list(launch.overrides.task)
            with guard(folder, settings):
                importlib.import_module(f"faultsmith.commands.{command}").run(settings, folder)
        except (FaultsmithError, OSError, *config.CONFIG_ERRORS) as error:
            failures.append(error)  # a sweep goes on with its other jobs
            if folder in swept:
                print(f"Job {folder.name} failed: {error}", file=sys.stderr)

    if {"-h", "--help"} & set(arguments):
        arguments.append(f"hydra.help.header='{COMMANDS[command].replace(chr(39), chr(92) + chr(39))}'")
    # Hydra's parser takes the overrides only as one unbroken group.
    overrides = [item for item in arguments if ("=" in item or item.startswith("~")) and not item.startswith("-")]
    # A sweep is first composed without its swept settings, so there the first model stands in for them all.
    firsts = [item.split(",")[0] for item in overrides if item.startswith("model=") and "," in item]
    overrides, given = firsts + [_expand_home(item) for item in overrides], overrides
    sweeping = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(arguments))
    sys.argv = [sys.argv[0], *config.prepare(overrides, sweeping), *(item for item in arguments if item not in given)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach main
    job()
    if swept:
        importlib.import_module("faultsmith.training.sweep").compare(swept)
    if failures:
        raise failures[0]
