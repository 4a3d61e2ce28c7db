"""Offer a user's process YAML to Hydra, with what it leaves out filled in."""

import hashlib
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from faultsmith.errors import InputError

REQUIRED = ("dt", "time_unit", "states")
# A calibrated process is a folder of these two files. The second holds these keys of its spec.
PROCESS, EQUATIONS, RECORDED = "process.yaml", "equations.json", ("programs", "correction", "uncertainty")
OUR_COLUMNS = ("hazard", "severity", "source", "extrapolated", "residual", "start_up", "rows")
DEEPEST, MOST_VALUES = 20, 100_000  # levels of nesting, and values once aliases are written out


def read_yaml(path: Path) -> dict[Any, Any]:
    """Read a user's YAML file of names and values."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        _check_size(path)
        spec = OmegaConf.to_container(OmegaConf.load(path))
    except RecursionError:
        raise InputError(f"{path} is nested too deeply through its aliases") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"{path} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None
    if not isinstance(spec, dict):
        raise InputError(f"{path} must map names to settings")
    return spec


def _check_size(path: Path) -> None:
    """Refuse YAML that would overflow the stack or, through its aliases, the memory."""
    opened: list[tuple[Any, int]] = []  # each collection's anchor, and the count at which it began
    anchored: dict[Any, float] = {}
    count = 0
    with path.open(encoding="utf-8") as file:
        for event in yaml.parse(file, yaml.SafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, count))
                anchored[event.anchor] = MOST_VALUES  # an alias inside its own anchor never ends
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, began = opened.pop()
                anchored[anchor] = count - began
            count += int(anchored.get(event.anchor, 1)) if isinstance(event, yaml.AliasEvent) else 1
            if len(opened) + getattr(event, "value", "").count("${") > DEEPEST or count > MOST_VALUES:
                raise InputError(f"{path} is nested more than {DEEPEST} deep, or has more than {MOST_VALUES:,} values")


def _store(node: dict[str, Any]) -> str:
    option = f"file_{hashlib.sha256(repr(node).encode()).hexdigest()[:16]}"
    ConfigStore.instance().store(option, node, group="process", package="_global_")
    return option


def layout(spec: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return what a correction finds by position, and so cannot be edited once a process is calibrated."""
    return {key: list(spec.get(key, {})) for key in ("states", "inputs", "conditions", "uncertain", "conserved")}


def is_calibrated(location: str) -> bool:
    """Whether a setting names a folder with a process in it."""
    return bool(location) and os.path.isfile(Path(os.path.expanduser(location), PROCESS))  # noqa: PTH111, PTH113


def register(path: Path, recorded: bool = False) -> str:
    """Return the option of the `process` group that stands for the file at `path`, a flowsheet's or a reactor's."""
    return _registered(path, recorded, Path.cwd(), path.read_bytes() if path.is_file() else None)


@lru_cache(maxsize=32)
def _registered(path: Path, recorded: bool, _folder: Path, _content: bytes | None) -> str:
    """Reading the file takes longer than solving a long record, and a notebook asks for the same again and again."""
    return _store(read_process(path, recorded))


def read_process(path: Path, recorded: bool = False) -> dict[str, Any]:
    """Return the settings that a process's file gives. If it must be `recorded`, it may name no Python file."""
    spec = read_yaml(path)
    if recorded and spec.get("file") != EQUATIONS:
        raise InputError(
            f"{path.parent} was not written by calibrate; to run the code of a process, name its .yaml file"
        )
    if {"units", "streams"} & spec.keys():
        return {"process": {"name": "flowsheet", "family": "flowsheet", "flowsheets": [str(path.absolute())]}}
    if missing := [key for key in REQUIRED if not spec.get(key)]:
        raise InputError(f"{path} must give {', '.join(missing)}")
    if not all(isinstance(spec.get(key, {}), dict) for key in ("states", "inputs", "regions")):
        raise InputError(f"{path}: states, inputs and regions must map names to their settings")
    names = [
        name for key in ("states", "inputs", "conditions") if isinstance(spec.get(key), dict) for name in spec[key]
    ]
    if taken := [name for name in names if name in OUR_COLUMNS]:
        raise InputError(f"{path}: faultsmith writes a column called {taken[0]}; give yours another name")
    defaults = _defaults(spec, path)
    written = {"calibrated": "", "hazard": {}} if spec.get("file") == EQUATIONS else {}
    _check_form(spec, defaults | {"dt": 0, "time_unit": "", "states": {}} | written, f"{path}: ")
    merged: Any = OmegaConf.merge(defaults, spec)
    merged.file = str((path.parent / merged.file).absolute())
    merged.probes = spec.get("probes", merged.probes)
    if not Path(merged.file).is_file():
        raise InputError(f"{path} needs its {'equations' if written else 'Python file'}, {merged.file}")
    process: Any = OmegaConf.to_container(merged)
    return {"table": process.pop("table"), "process": process}


def _check_form(spec: dict[Any, Any], template: dict[str, Any], place: str) -> None:
    """Check that `spec` has only the keys of `template`, and a mapping or a list wherever that has one."""
    for key, value in spec.items():
        if key not in template:
            raise InputError(f"{place}unknown key {key!r}; choose from {', '.join(template)}")
        model = template[key]
        if isinstance(model, dict) and not isinstance(value, dict):
            raise InputError(f"{place}{key} must map names to values, as in {key}: {{NAME: ...}}")
        if isinstance(model, dict) and not all(isinstance(name, str) for name in value):
            raise InputError(
                f"{place}{key} has a name that YAML does not read as text; put quotes around it, as in 'NO'"
            )
        if isinstance(model, dict) and model and key != "probes":
            _check_form(value, model, f"{place}{key}: ")
        if isinstance(model, list):
            kind, example = (str, "[NAME, ...]") if key == "sensors" else (dict, "[{NAME: ...}]")
            if (
                not isinstance(value, list)
                or not all(isinstance(item, kind) for item in value)
                or (model and not value)
            ):
                raise InputError(f"{place}{key} must be a list, as in {key}: {example}")


def _defaults(spec: dict[str, Any], path: Path) -> dict[str, Any]:
    channels = spec["states"] | spec.get("inputs", {})
    measured = [name for name, entry in channels.items() if not isinstance(entry, dict) or entry.get("measured", True)]
    healthy, rare = spec.get("healthy", {}), spec.get("regions", {}).get("rare", [{}])
    first_rare = rare[0] if isinstance(rare, list) and rare and isinstance(rare[0], dict) else {}
    return {
        "name": path.stem,
        "file": f"{path.stem}.py",
        "rows": 100,
        "hold": 10,
        "inputs": {},
        "outputs": {},
        "disturbances": {},
        "controllers": {},
        "delays": {},
        "faults": {},
        "conditions": {},
        "healthy": {},
        "constants": {},
        "uncertain": {},
        "conserved": [],
        "headline": next(iter(measured), None),
        "sensors": measured,
        # A box that does not name a condition spans its whole range.
        "regions": {"observed": [healthy], "rare": [{}], "collocation": [{}]},
        "probes": {"interpolation": healthy, "extrapolation": {k: v for k, v in first_rare.items() if k != "share"}},
        "hazard": {"thresholds": {"slight": 0.15, "extreme": 0.35, "disaster": 0.6}},
        "solver": {"method": "rodas4", "rtol": 1e-5, "atol": None, "max_steps": 20000},
        "table": {},
    }
