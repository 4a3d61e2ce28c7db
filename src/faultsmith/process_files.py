"""Offer a user's process YAML to Hydra, with what it leaves out filled in."""

from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from faultsmith.errors import InputError

REQUIRED = ("dt", "time_unit", "states")


def register(path: Path) -> str:
    """Return the option of the `process` group that stands for the file at `path`."""
    if not path.is_file():
        raise InputError(f"process={path} does not exist")
    try:
        spec: Any = OmegaConf.to_container(OmegaConf.load(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if missing := [key for key in REQUIRED if not isinstance(spec, dict) or not spec.get(key)]:
        raise InputError(f"{path} must give {', '.join(missing)}")
    for key in ("states", "inputs", "conditions", "constants", "uncertain", "healthy", "regions", "probes", "table"):
        if not isinstance(spec.get(key, {}), dict):
            raise InputError(f"{path}: {key} must map names to their settings")
    defaults = _defaults(spec, path)
    if unknown := [key for key in spec if key not in (*defaults, *REQUIRED)]:
        raise InputError(f"{path} has the unknown key {unknown[0]!r}")
    merged: Any = OmegaConf.merge(defaults, spec)
    merged.file = str((path.parent / merged.file).absolute())
    merged.probes = spec.get("probes", merged.probes)
    if not Path(merged.file).is_file():
        raise InputError(f"{path} needs its Python file, {merged.file}")
    node = {"table": merged.pop("table"), "process": merged}
    ConfigStore.instance().store(option := f"file_{path.stem}", node, group="process", package="_global_")
    return option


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
        "conditions": {},
        "healthy": {},
        "constants": {},
        "uncertain": {},
        "conserved": [],
        "headline": next(iter(measured), None),
        "sensors": measured,
        # A box that does not name a condition spans its whole range.
        "regions": {"observed": [healthy], "rare": rare, "collocation": [{}]},
        "probes": {"interpolation": healthy, "extrapolation": {k: v for k, v in first_rare.items() if k != "share"}},
        "hazard": {"thresholds": {"slight": 0.15, "extreme": 0.35, "disaster": 0.6}},
        "solver": {"method": "rodas4", "rtol": 1e-5, "atol": 1e-6, "max_steps": 20000},
        "table": {},
    }
