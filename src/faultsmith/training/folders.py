"""A job's folder: one job in it at a time, and nothing in it lost."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from faultsmith.errors import InputError
from faultsmith.files import write_text
from faultsmith.ledger import COMMAND, JOB, Ledger, absolute, file_digest
from faultsmith.settings.commands import Command
from faultsmith.settings.data import Data
from faultsmith.settings.training import TrainingSetup
from faultsmith.training import released

# Where to log and compute, where files lie, how many processes work and for how long at a time do not make another job.
INCIDENTAL = "logger checkpoint generator pretrained calibration cache workers device optimized_metric max_time trust"
OUTPUTS = ("out", "plot", "events", "page")  # the settings by which the user names a file to write
SETTINGS, FINGERPRINT, CALIBRATION = "config.yaml", ".fingerprint", "calibration.pt"
# A job takes these for its own earlier work, so they must be settled before it starts.
READ_BACK = (FINGERPRINT, ".run", SETTINGS, "metrics.json", "metrics.csv", "checkpoints/last.ckpt", CALIBRATION)


def guard(folder: Path, settings: Command | None = None) -> AbstractContextManager[Ledger]:
    """Keep a command from overwriting anything in `folder`, but for the outputs that its settings name."""
    return _ledger(folder, COMMAND, settings).applied()


@contextmanager
def claim(folder: Path, settings: Command, sources: Iterable[Path] = ()) -> Iterator[Ledger]:
    """Hold `folder` for a job that reads the files `sources`.

    What the same job left there stays, so that it can carry on. Another job's results move aside.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another job is running in {folder}") from None
    with lock, _ledger(folder, JOB, settings).applied() as ledger:
        digests = {source.resolve(): file_digest(source) for source in sources}
        _check_place(ledger, settings, digests.keys())
        defining = _defining(settings.plain())
        defining["trainer"] = _defining(defining.get("trainer", {}))
        content = [defining, _equations(settings), *digests.values()]
        fingerprint = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
        earlier = (folder / FINGERPRINT).read_text() if (folder / FINGERPRINT).exists() else None
        if earlier != fingerprint and not released.is_same_job(folder, earlier, defining, digests.values()):
            for path in ledger.results():
                if path.resolve() in digests:  # an earlier job's result is this one's input
                    ledger.forget(path)
            clear(ledger)
        write_text(folder / FINGERPRINT, fingerprint)
        save_settings(folder, settings)
        yield ledger


def clear(ledger: Ledger, keep: Collection[str] = ()) -> None:
    """Move a job's results into a new folder under replaced/. The fingerprint goes first, in case of a kill."""
    found = [ledger.folder / name for name in READ_BACK if (ledger.folder / name).exists()] + ledger.results()
    ledger.move_aside([path for path in dict.fromkeys(found) if path.name not in keep])


def table_files(data: Data, key: str = "path") -> list[Path]:
    """Return the user's files that a setting of the data names."""
    if not (given := getattr(data, key)):
        return []
    path = Path(str(given)).expanduser()
    if not path.exists():
        raise InputError(f"data.{key}={path} does not exist")
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]


def save_settings(folder: Path, settings: Command) -> None:
    """Write the resolved settings as config.yaml."""
    write_text(folder / SETTINGS, OmegaConf.to_yaml(settings.plain()))


def note_settings(folder: Path, settings: Command) -> None:
    """Save a command's settings, unless config.yaml is a training's or the user's own."""
    with suppress(InputError):
        save_settings(folder, settings)


def _defining(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in INCIDENTAL.split()}


def _ledger(folder: Path, writer: str, settings: Command | None) -> Ledger:
    ledger = Ledger(folder, writer, [absolute(path) for key in OUTPUTS if (path := getattr(settings, key, None))])
    if not ledger.file.exists():
        ledger.adopt(released.written_files(ledger.folder))
    return ledger


def _check_place(ledger: Ledger, settings: Command, sources: Collection[Path]) -> None:
    tables = isinstance(settings, TrainingSetup) and settings.data.path
    if tables and absolute(str(tables)).resolve() == ledger.folder.resolve():
        raise InputError(f"the results would lie among the tables of data.path={tables}; give another hydra.run.dir")
    for path in (ledger.folder / name for name in READ_BACK):
        ledger.admit(path)
        if path.resolve() in sources:
            raise InputError(f"this job reads {path}, and would overwrite it; give it another folder (hydra.run.dir)")


def _equations(settings: Command) -> dict[str, Any] | None:
    """Return what a process's Python file computes. That also depends on the modules and data that it loads."""
    if not isinstance(settings, TrainingSetup) or "file" not in settings.process:
        return None
    from faultsmith.plants.recording import record_file

    return record_file(settings.process).get("programs")
