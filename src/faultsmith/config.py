"""Compose and check the settings of a job. Jobs get them as the dataclasses of `settings`."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from faultsmith.errors import InputError
from faultsmith.overrides import spelled
from faultsmith.process_files import PROCESS, is_calibrated, register
from faultsmith.settings.commands import (
    CalibrateCommand,
    Command,
    DiagnoseCommand,
    GenerateCommand,
    MonitorCommand,
    OptimizeCommand,
    PredictCommand,
    ReplayCommand,
    SimulateCommand,
)
from faultsmith.settings.studies import AblateCommand, Study
from faultsmith.settings.training import TrainCommand

_PACKAGED = Path(__file__).parent / "conf"
CONF = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "conf"
CONFIG_ERRORS = (HydraException, OmegaConfBaseException)
EXTRAS = {"sweeper/optuna": "optuna", "launcher/joblib": "launchers", "launcher/submitit": "launchers"}

OmegaConf.register_new_resolver(
    "digest", lambda text: f"-{hashlib.sha256(text.encode()).hexdigest()[:8]}" if text else "", replace=True
)


KINDS: dict[str, type[Command]] = {
    "ablate": AblateCommand,
    "calibrate": CalibrateCommand,
    "diagnose": DiagnoseCommand,
    "generate": GenerateCommand,
    "monitor": MonitorCommand,
    "optimize": OptimizeCommand,
    "predict": PredictCommand,
    "replay": ReplayCommand,
    "simulate": SimulateCommand,
    "study": Study,
    "train": TrainCommand,
}


def load(command: str, overrides: Sequence[str] = ()) -> Command:
    """Compose a command's settings as the command line would."""
    try:
        edited = max(file.stat().st_mtime_ns for file in CONF.rglob("*.yaml"))
        return checked(command, _composed(command, tuple(prepare(overrides)), edited))
    except CONFIG_ERRORS as error:
        raise InputError(explain(error)) from None


@lru_cache(maxsize=32)
def _composed(command: str, overrides: tuple[str, ...], _edited: int) -> DictConfig:
    """Composing takes as long as solving a run, and a notebook asks for the same again and again."""
    return composition(command, overrides)


def composition(command: str, overrides: Sequence[str], with_hydras_own: bool = False) -> DictConfig:
    """Compose conf/ under prepared overrides, and leave any running Hydra as it is."""
    shared = GlobalHydra.instance()
    running, shared.hydra = shared.hydra, None  # that of our command line, or of a user's own app
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return compose(command, list(overrides), with_hydras_own)
    finally:
        GlobalHydra.instance().hydra = running


def prepare(overrides: Sequence[str], sweeping: bool = False) -> list[str]:
    """Let overrides name a process's own file, and conditions, which only the process or the checkpoint knows."""
    prepared = []
    for item in overrides:
        key, _, value = item.partition("=")
        shipped = [
            path for group in ("examples", "flowsheets") if (path := CONF / group / f"{value[:50]}.yaml").is_file()
        ]
        if key == "process" and not (shipped or (CONF / key / f"{value[:50]}.yaml").is_file()) and is_calibrated(value):
            item = f"process={register(Path(value).expanduser() / PROCESS, recorded=True)}"
        elif key == "process" and (shipped or value.lower().endswith((".yaml", ".yml"))):
            item = f"process={register(shipped[0] if shipped else Path(value).expanduser())}"
        prepared.append(spelled(item, sweeping))
    return prepared


def checked(command: str, composed: DictConfig) -> Command:
    """Resolve composed settings into the command's dataclass."""
    if missing := sorted(OmegaConf.missing_keys(composed)):
        raise InputError(f"give {' and '.join(f'{key}=...' for key in missing)}")
    return KINDS[command].parse(OmegaConf.to_container(composed, resolve=True))


def options(group: str) -> list[str]:
    """Return the names that GROUP= takes."""
    folders = ("process", "examples", "flowsheets") if group == "process" else (group,)
    return sorted(path.stem for folder in folders for path in (CONF / folder).glob("*.yaml"))


def explain(error: Exception) -> str:
    """Shorten one of Hydra's messages to its cause."""
    text = str(error).split("Config search path")[0].split("See https://")[0].split("    full_key")[0]
    if text.startswith("Could not override '") and "To append" in text:
        return f"unknown setting {text.split(chr(39))[1]!r}; --help lists them"
    if "Could not find 'process/" in text:
        return f"process must be your own .yaml file, a calibration's folder, or one of {', '.join(options('process'))}"
    for plugin, extra in EXTRAS.items():
        if f"Could not find 'hydra/{plugin}" in text:
            return f"hydra/{plugin} is not installed: install faultsmith with its extra [{extra}]"
    if "Could not override 'plan'" in text:
        return (
            "experiment=absorber and experiment=flowsheet are for faultsmith study; elsewhere give model= or process="
        )
    return " ".join(text.split())
