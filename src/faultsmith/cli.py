"""The command line. Heavy imports wait until the settings are known to be good."""

import os
import re
import signal
import sys
import uuid
from importlib.metadata import version
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from faultsmith import config
from faultsmith.commands import launching
from faultsmith.commands.usage import usage
from faultsmith.errors import FaultsmithError, InputError
from faultsmith.garbage import collect_seldom
from faultsmith.messages import show_messages

COMMANDS = {
    "monitor": "Watch a record, or file=- for rows as they come: write verdicts, events and a timeline.",
    "study": "Train and compare models, and write report.html. Also experiment=monitor, absorber or flowsheet.",
    "simulate": "Solve a process's equations and write the runs to a table.",
    "calibrate": "Fit a process to a plant's record, and write the calibrated process and report.html.",
    "replay": "Write one free run of a record by a calibrated process, with a band, or under a fault.",
    "train": "Train model=monitor, operation, pgcddpm, gru, hybrid, balanced or another. With -m, sweep over values.",
    "generate": "Write short runs, or a running plant's records with a fault, from a generator or a monitor.",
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
    collect_seldom()
    show_messages()
    earlier = signal.signal(signal.SIGTERM, _terminate)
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
    except _Terminated:
        print("faultsmith: terminated", file=sys.stderr)
        sys.exit(143)
    finally:
        signal.signal(signal.SIGTERM, earlier)


class _Terminated(BaseException):
    """SIGTERM, raised so that scratch files are removed, workers stopped and logs closed."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a second one ends the process at once
    raise _Terminated


def _expand_home(override: str) -> str:
    """Shells leave the ~ of hydra.run.dir=~/run as it is, and Hydra would make a folder of that name."""
    return re.sub(r"""^(hydra\.[^=]*=['"]?)~(?=[/\\'"]|$)""", lambda found: f"{found[1]}{Path.home()}", override)


def _launch(command: str, arguments: list[str]) -> None:
    launch_id, failures = uuid.uuid4().hex, []

    @hydra.main(str(config.CONF), command, version_base="1.3")
    def job(composed: DictConfig) -> float | None:
        try:
            return launching.task(command, launch_id, composed)
        except launching.EXPLAINED as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise
            failures.append(error)  # raised here, it would get a line of Hydra's before it
            return None

    # Hydra's parser takes the overrides only as one unbroken group.
    overrides = [item for item in arguments if ("=" in item or item.startswith("~")) and not item.startswith("-")]
    if {"-h", "--help"} & set(arguments):
        print(f"{COMMANDS[command]}\n\n{usage(command, overrides)}", end="")
        return
    # A sweep is first composed without its swept settings, so there the first model stands in for them all.
    firsts = [item.split(",")[0] for item in overrides if item.startswith("model=") and "," in item]
    overrides, given = firsts + [_expand_home(item) for item in overrides], overrides
    sweeping = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"} & set(arguments))
    sweeping |= any(item.startswith("hparams_search=") and item != "hparams_search=null" for item in overrides)
    sys.argv = [sys.argv[0], *config.prepare(overrides, sweeping), *(item for item in arguments if item not in given)]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach main
    try:
        job()
    except (*launching.EXPLAINED, ValueError):  # how a search ends when too many jobs fail, or all
        launching.conclude_sweep(command, launching.collect_sweep(launch_id))
        raise
    finally:
        outcomes = launching.collect_sweep(launch_id)
    if failures:
        raise failures[0]
    launching.conclude_sweep(command, outcomes)
