"""A job's folder: one job in it at a time, and nothing in it lost."""

import hashlib
import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from faultsmith.config import Config
from faultsmith.errors import InputError
from faultsmith.files import write_text

log = logging.getLogger(__name__)
# Where to log, where files lie and how many processes work do not make another job.
INCIDENTAL = ("logger", "checkpoint", "generator", "pretrained", "calibration", "cache", "workers")
CALIBRATION = "calibration.pt"
RESULTS = (
    "config.yaml metrics.json metrics.csv report.html ablation.csv checkpoints figures runs.pt "
    "calibration.pt calibration.json calibration.png predictions.csv predictions.parquet members.csv splits.csv"
)


@contextmanager
def claim(folder: Path, settings: Config, sources: Iterable[Path] = ()) -> Iterator[Path | None]:
    """Hold `folder` for a job that reads the files `sources`.

    What the same job left there stays, so that it can carry on. Another job's results move aside,
    to the folder that is yielded.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another job is running in {folder}") from None
    with lock:
        defining = {key: value for key, value in settings.items() if key not in INCIDENTAL}
        digest = hashlib.sha256(json.dumps([version("faultsmith"), defining], sort_keys=True).encode())
        for source in sources:
            with source.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        stamp = folder / ".fingerprint"
        aside = None if stamp.exists() and stamp.read_text() == digest.hexdigest() else move_aside(folder)
        save_settings(folder, settings)
        write_text(stamp, digest.hexdigest())
        yield aside


def table_files(data: Config) -> list[Path]:
    """Return the user's files that the data come from."""
    if not data.get("path"):
        return []
    path = Path(str(data["path"])).expanduser()
    if not path.exists():
        raise InputError(f"data.path={path} does not exist")
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]


def save_settings(folder: Path, settings: Config) -> None:
    """Write the resolved settings as config.yaml."""
    write_text(folder / "config.yaml", OmegaConf.to_yaml(settings))


def move_aside(folder: Path, keep: str = "") -> Path | None:
    """Move a folder's results into a new one under replaced/, and return that."""
    if found := [folder / name for name in RESULTS.split() if name != keep and (folder / name).exists()]:
        aside = folder / "replaced" / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
        aside.mkdir(parents=True)
        for path in found:
            path.rename(aside / path.name)
        log.info("This folder's earlier files are now in %s", aside)
        return aside
    return None
