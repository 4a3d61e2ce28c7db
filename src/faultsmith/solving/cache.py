"""Where machine code is kept between runs. Loading it runs it, so only a folder that is the user's alone will do."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from faultsmith.files import write_bytes

MOST_ENTRIES = 100
_DIGEST_SIZE = hashlib.sha256().digest_size


def private_folder() -> Path | None:
    """Return the cache's folder, or None if it cannot be written or someone else could write to it."""
    try:
        folder = user_cache_path("faultsmith")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        owners, mode = {folder.lstat().st_uid, folder.stat().st_uid}, folder.stat().st_mode
    except (OSError, RuntimeError):
        return None
    private = not hasattr(os, "getuid") or (owners == {os.getuid()} and not mode & 0o077)
    return folder if private and os.access(folder, os.W_OK) else None


def digest(*parts: bytes) -> str:
    """Return a name for a sequence of contents."""
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


def recall(key: str) -> bytes | None:
    """Return what was kept under `key`, unless it is missing or damaged."""
    with suppress(OSError):
        if folder := private_folder():
            entry = (folder / "plants" / key).read_bytes()
            if entry[:_DIGEST_SIZE] == _seal(key, entry[_DIGEST_SIZE:]):
                return entry[_DIGEST_SIZE:]
    return None


def keep(key: str, content: bytes) -> None:
    """Store `content` if there is room, and drop the oldest entries. Two jobs may do so at once."""
    with suppress(OSError):
        if folder := private_folder():
            write_bytes(folder / "plants" / key, _seal(key, content) + content)
            entries = sorted(folder.glob("plants/[!.]*"), key=lambda path: path.stat().st_mtime)
            for path in entries[:-MOST_ENTRIES]:
                path.unlink()


def _seal(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()
