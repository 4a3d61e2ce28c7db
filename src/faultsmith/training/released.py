"""Recognise the folders of release 0.1.0, which kept no ledger, so that their jobs carry on."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from faultsmith.config import CONF
from faultsmith.errors import InputError
from faultsmith.ledger import COMMAND, JOB
from faultsmith.process_files import read_yaml
from faultsmith.settings.schema import leaves

_OF_JOBS = (
    ".fingerprint config.yaml metrics.json metrics.csv report.html ablation.csv checkpoints/last.ckpt figures/*.png "
    "runs.pt calibration.pt calibration.json calibration.png predictions.csv predictions.parquet members.csv splits.csv"
)
_OF_COMMANDS = "config.yaml runs.csv verdicts.csv predictions.csv winners.csv report.html flowsheet.png sensitivity.csv"
_OF_SWEEPS = "comparison.csv comparison.png"
_INCIDENTAL = ("logger", "checkpoint", "generator", "pretrained", "calibration", "cache", "workers")
# These name code that has moved, or files that may be installed elsewhere now, whose contents the digests cover.
_MOVED = ("job", "network", "flowsheets", "file")
_READER_DEFAULTS = {"table.encoding": "utf-8", "table.max_gap": 3, "table.max_megabytes": 500}


def written_files(folder: Path) -> dict[Path, str]:
    """Return the files that the release wrote in `folder`, each with its writer."""
    settings = _settings(folder)
    kinds = [
        (_OF_SWEEPS, COMMAND, all((folder / name).exists() for name in ("multirun.yaml", *_OF_SWEEPS.split()))),
        (_OF_COMMANDS, COMMAND, {"seed", "out"} <= settings.keys()),
        (_OF_JOBS, JOB, {"seed", "trainer"} <= settings.keys() and (folder / ".fingerprint").exists()),
    ]
    patterns = [(pattern, writer) for names, writer, found in kinds if found for pattern in names.split()]
    return {path: writer for pattern, writer in patterns for path in folder.glob(pattern) if path.is_file()}


def is_same_job(folder: Path, fingerprint: str | None, defining: dict[str, Any], digests: Iterable[str]) -> bool:
    """Whether the release left `fingerprint` for input files with these digests, and for the same settings.

    Settings that it did not have, or left to the reader, must be at their defaults.
    """
    earlier = {key: value for key, value in _settings(folder).items() if key not in _INCIDENTAL}
    content = json.dumps(["0.1.0", earlier], sort_keys=True).encode() + bytes.fromhex("".join(digests))
    if hashlib.sha256(content).hexdigest() != fingerprint or defining.get("callbacks"):
        return False
    defaults = [(_last(key), value) for file in CONF.rglob("*.yaml") for key, value in leaves(read_yaml(file))]
    then = {key: value for key, value in leaves(earlier) if (key, value) not in _READER_DEFAULTS.items()}
    now = dict(leaves(defining))
    # It also kept what an experiment sets for other commands and other kinds of data.
    overlays = [leaf for file in CONF.glob("experiment/*.yaml") for leaf in leaves(read_yaml(file))]
    then = {key: value for key, value in then.items() if key in now or (key, value) not in overlays}
    kept = all(now.get(key) == value for key, value in then.items() if _last(key) not in _MOVED)
    return kept and all(not value or (_last(key), value) in defaults for key, value in now.items() if key not in then)


def _last(key: str) -> str:
    return key.rpartition(".")[2]


def _settings(folder: Path) -> dict[str, Any]:
    try:
        return read_yaml(folder / "config.yaml")
    except InputError:
        return {}
