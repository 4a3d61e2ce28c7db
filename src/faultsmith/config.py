"""Compose and check the settings of a job. Jobs get them as plain dictionaries."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from faultsmith.errors import InputError
from faultsmith.overrides import spelled
from faultsmith.process_files import PROCESS, is_calibrated, register

Config = dict[str, Any]
_PACKAGED = Path(__file__).parent / "conf"
CONF = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "conf"
CONFIG_ERRORS = (HydraException, OmegaConfBaseException)

OmegaConf.register_new_resolver(
    "digest", lambda text: f"-{hashlib.sha256(text.encode()).hexdigest()[:8]}" if text else "", replace=True
)


def _whole(least: int) -> Callable[[Any], bool]:
    return lambda value: type(value) is int and value >= least


def _number(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf


# What a setting must be, by the last part of its key. One whose default is null may also be null.
RULES: list[tuple[str, Callable[[Any], bool], str]] = [
    ("a name", lambda value: isinstance(value, str), "region time_unit"),
    (
        "a whole number above 0",
        _whole(1),
        "runs steps max_steps batch_size collocation_batch width layers seeds opening_rows draws_per_run "
        "train_runs validation_runs test_runs collocation_runs scored_runs observed added validation test "
        "calibration_runs calibration_steps baseline_steps sensors_steps case_steps val_check_interval "
        "log_every_n_steps rows hold latent members folds repeats workers samples fold few trees leaves test_folds "
        "winners population generations checks examples generated_steps healthy_rows",
    ),
    ("a whole number, 0 or more", _whole(0), "seed split_seed memory from_row"),
    (
        "a number, 0 or more",
        _number,
        "physics_weight residual_weight collocation_weight side_weight robust gradient_clip_val weight share "
        "weight_decay dropout NaOH_noise CO2_noise knee mass component atom",
    ),
    (
        "a number above 0",
        lambda value: _number(value) and value > 0,
        "learning_rate tolerance timeout dt rtol atol span ideal held_out single_steps rate",
    ),
    (
        "true or false",
        lambda value: type(value) is bool,
        "physics per_step drivers_first decay pooling early noise baselines uncoupled logarithmic vapour ratios gate "
        "two_way attention differential residual set2set ablations anywhere",
    ),
    (
        "a list of whole numbers above 0",
        lambda value: isinstance(value, list) and bool(value) and all(map(_whole(1), value)),
        "widths",
    ),
]
CHOICES = {
    "sampler.method": ("multistep", "ancestral"),
    "logger.mode": ("auto", "online", "offline"),
    "optimizer": ("muon", "adam"),
    "convolution": ("gcn", "gin", "gat"),
    "cell": ("rnn", "gru", "lstm"),
    "resampling": ("bag", "test_fold", "folds"),
    "prediction": ("clean", "noise"),
    "source": ("generator", "equations", "given", "fitted", "jitter", "none"),
    "add": ("all", "disasters"),
    "data.calibration": ("auto", "given", "fitted", "hybrid"),
}
MAY_BE_NULL = (
    "process.solver.atol data.calibration_runs "
    "runs rows noise data.few trainer.max_steps trainer.gradient_clip_val sampler.method sampler.steps sampler.physics"
)
# Here keys are the user's own names, which the process and the table reader check.
FREE_NAMES = (
    "states inputs outputs disturbances controllers delays faults conditions healthy constants uncertain regions "
    "probes table published callbacks"
)
# Far above any real job, and low enough that a slip of the finger is refused before it fills the memory.
LARGEST = {"seed": 2**63 - 1, "split_seed": 2**63 - 1, "max_steps": 10**12, "rows": 20_000_000, "process.rows": 100_000}
LARGEST_COUNT = 10_000_000


def load(command: str, overrides: Sequence[str] = ()) -> Config:
    """Compose a command's settings as the command line would."""
    try:
        edited = max(file.stat().st_mtime_ns for file in CONF.rglob("*.yaml"))
        return plain(_composed(command, tuple(prepare(overrides)), edited))
    except CONFIG_ERRORS as error:
        raise InputError(explain(error)) from None


@lru_cache(maxsize=32)
def _composed(command: str, overrides: tuple[str, ...], _edited: int) -> DictConfig:
    """Composing takes as long as solving a run, and a notebook asks for the same again and again."""
    shared = GlobalHydra.instance()
    running, shared.hydra = shared.hydra, None  # that of our command line, or of a user's own app
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            return compose(command, list(overrides))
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


def plain(config: DictConfig) -> Config:
    """Resolve and check composed settings."""
    if missing := sorted(OmegaConf.missing_keys(config)):
        raise InputError(f"give {' and '.join(f'{key}=...' for key in missing)}")
    settings = cast(Config, OmegaConf.to_container(config, resolve=True))
    check(settings)
    return settings


def check(settings: Mapping[str, Any], prefix: str = "") -> None:
    """Refuse the first setting that breaks its rule."""
    for key, value in settings.items():
        if key in ("conditions", "regions", "probes", "table") and not isinstance(value, Mapping):
            raise InputError(f"{prefix}{key} must be given by name, as in {prefix}{key}.NAME=..., not {value!r}")
        if key in FREE_NAMES.split() or (value is None and prefix + key in MAY_BE_NULL.split()):
            continue
        if isinstance(value, Mapping):
            check(value, f"{prefix}{key}.")
        for wording, accepts, keys in RULES:
            if key in keys.split() and not accepts(value):
                raise InputError(f"{prefix}{key} must be {wording}, not {value!r}")
            largest = LARGEST.get(prefix + key, LARGEST.get(key, LARGEST_COUNT))
            if key in keys.split() and wording.startswith("a whole") and value > largest:
                raise InputError(f"{prefix}{key}={value} is past the limit of {largest:,}")
        for ending, options in CHOICES.items():
            if f".{prefix}{key}".endswith(f".{ending}") and value not in options:
                raise InputError(f"unknown {prefix}{key} {value!r}; choose from {', '.join(options)}")


def leaves(settings: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every dotted key that does not hold a mapping, with its value."""
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from leaves(value, f"{key}.{name}" if key else str(name))
    else:
        yield key, settings


def explain(error: Exception) -> str:
    """Shorten one of Hydra's messages to its cause."""
    text = str(error).split("Config search path")[0].split("See https://")[0].split("    full_key")[0]
    if text.startswith("Could not override '") and "To append" in text:
        return f"unknown setting {text.split(chr(39))[1]!r}; --help lists them"
    if "Could not find 'process/" in text:
        shipped = [
            path.stem for group in ("process", "examples", "flowsheets") for path in (CONF / group).glob("*.yaml")
        ]
        return f"process must be your own .yaml file, a calibration's folder, or one of {', '.join(sorted(shipped))}"
    if "Could not override 'plan'" in text:
        return (
            "experiment=absorber and experiment=flowsheet are for faultsmith study; elsewhere give model= or process="
        )
    return " ".join(text.split())
