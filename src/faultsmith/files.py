"""Atomic writes: a file appears whole or not at all."""

import glob
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from faultsmith.ledger import ledger_for


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds. What killed writers left beside it is cleared.

    A writer that needs more room may make files and folders whose names begin with the scratch path's.
    """
    path = path.expanduser()
    if ledger := ledger_for(path):
        ledger.admit(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    for left in path.parent.glob(f".*.{'[0-9a-f]' * 8}.part"):
        if left.with_suffix(".lock").exists():
            with suppress(OSError), _held(left):  # a writer that is alive holds its lock
                pass
    with _held(scratch := path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")):
        try:
            scratch.touch()
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
            if ledger:
                ledger.make_room(path, scratch)
        except OSError as error:
            if error.errno and not error.filename:  # such as a full disk
                raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
            raise
        scratch.replace(path)


@contextmanager
def _held(scratch: Path) -> Iterator[None]:
    """Lock a scratch file, and remove it afterwards."""
    with FileLock(lock := scratch.with_suffix(".lock"), timeout=0):
        try:
            yield
        finally:
            for part in scratch.parent.glob(f"{glob.escape(scratch.name)}*"):
                shutil.rmtree(part) if part.is_dir() else part.unlink(missing_ok=True)
            with suppress(OSError):
                lock.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    """Write bytes atomically."""
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON atomically."""
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    """Read what `write_json` wrote."""
    return json.loads(path.read_text(encoding="utf-8"))
