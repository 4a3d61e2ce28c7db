"""The list, in a job's folder, of the files that faultsmith wrote there. The atomic writers consult and extend it."""

import hashlib
import json
import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from faultsmith.errors import InputError

log = logging.getLogger(__name__)
# Who wrote a file: the one job that can resume in the folder, or a command that starts afresh each time.
JOB, COMMAND = "job", "command"
_OPEN: ContextVar[tuple["Ledger", ...]] = ContextVar("ledgers", default=())


@dataclass
class Ledger:
    """Lets `writer` replace only what it wrote itself. Paths in `ordered` are the user's choice, and always replaced.

    Entries are only appended, each before its file appears, so no kill leaves a file of ours unlisted.
    """

    folder: Path
    writer: str
    ordered: Collection[Path] = ()
    aside: Path = field(init=False)  # where files go that are in the way
    _written: set[Path] = field(init=False, default_factory=set)

    def __post_init__(self) -> None:
        self.folder = absolute(self.folder)
        self.aside = _new_aside(self.folder)

    @property
    def file(self) -> Path:
        """The list itself: a line of JSON for each write."""
        return self.folder / ".written"

    @contextmanager
    def applied(self) -> Iterator["Ledger"]:
        """Govern the atomic writes below the folder."""
        token = _OPEN.set((self, *_OPEN.get()))
        try:
            yield self
        finally:
            _OPEN.reset(token)

    def writer_of(self, path: Path) -> str | None:
        """Return who last wrote a file of this name, or None if we did not."""
        entries = self._entries()[absolute(path)]
        return entries[-1][0] if entries else None

    def results(self) -> list[Path]:
        """Return the job's files that still hold what it wrote."""
        return [path for path, entries in self._entries().items() if _holds(path, entries, JOB)]

    def admit(self, path: Path) -> None:
        """Refuse a place that holds the user's own file, or that a command would take from the folder's job."""
        if os.path.lexists(path) and (writer := self.writer_of(path)) not in (self.writer, COMMAND):
            whose = "is a result of the job in that folder" if writer else "was not written by faultsmith"
            raise InputError(f"{path} {whose}, and would be overwritten; give this job another folder (hydra.run.dir)")

    def make_room(self, path: Path, scratch: Path) -> None:
        """List `scratch` under the name it is about to take. An earlier result or an edited file there moves aside."""
        self.admit(path)
        path, digest = absolute(path), file_digest(scratch)
        if path.exists():
            own = self.writer == JOB or path in self._written
            if not (own and _holds(path, self._entries()[path], self.writer)) and file_digest(path) != digest:
                self.move_aside([path])
        self._append([(path, self.writer, digest)])
        self._written.add(path)

    def move_aside(self, paths: Collection[Path]) -> None:
        """Move files of the folder to the same places under `aside`."""
        if any((self.aside / path.relative_to(self.folder)).exists() for path in paths):
            self.aside = _new_aside(self.folder)
        if paths and not self.aside.exists():
            log.info("This folder's earlier files are now in %s", self.aside)
        for path in paths:
            (target := self.aside / path.relative_to(self.folder)).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
            self.forget(path)

    def adopt(self, writers: Mapping[Path, str]) -> None:
        """List files that are there already."""
        self._append((absolute(path), writer, file_digest(path)) for path, writer in writers.items())

    def forget(self, path: Path) -> None:
        """Count whatever has this name as the user's from now on."""
        self._append([(path, None, None)])

    def _append(self, entries: Iterable[tuple[Path, str | None, str | None]]) -> None:
        lines = [json.dumps([path.relative_to(self.folder).as_posix(), *rest]) for path, *rest in entries]
        if lines:
            with self.file.open("a", encoding="utf-8") as file:
                file.write("".join(f"\n{line}" for line in lines))

    def _entries(self) -> dict[Path, list[list[str]]]:
        entries: dict[Path, list[list[str]]] = defaultdict(list)
        for line in self.file.read_bytes().splitlines() if self.file.exists() else []:
            with suppress(ValueError, TypeError):  # a full disk can cut a line short
                name, writer, digest = json.loads(line)
                if (path := absolute(self.folder / name)).is_relative_to(self.folder):
                    entries[path] = [*entries[path], [writer, digest]] if writer else []
        return entries


def ledger_for(path: Path) -> Ledger | None:
    """Return the innermost applied ledger that governs `path`."""
    path = absolute(path)
    ledger = next((each for each in _OPEN.get() if path.is_relative_to(each.folder)), None)
    return ledger if ledger and path not in ledger.ordered else None


def absolute(path: Path | str) -> Path:
    """Expand ~ and .., but follow no link: a folder's checkpoints may be linked to another disk."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _new_aside(folder: Path) -> Path:
    return folder / "replaced" / f"{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"


def _holds(path: Path, entries: list[list[str]], writer: str) -> bool:
    return bool(entries) and path.is_file() and [writer, file_digest(path)] in entries
