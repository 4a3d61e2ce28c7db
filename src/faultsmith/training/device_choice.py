"""The setting `device`, kept where opening a checkpoint finds it. Commands that need no torch import this too."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

log = logging.getLogger(__name__)


@dataclass
class _Request:
    name: str
    heeded: bool = False


_REQUEST: ContextVar[_Request | None] = ContextVar("device", default=None)


@contextmanager
def asking_for(name: str) -> Iterator[None]:
    """Open networks on this device. Say so if it is a GPU and the work had no use for one."""
    token = _REQUEST.set(request := _Request(name))
    try:
        yield
    finally:
        _REQUEST.reset(token)
    if name not in ("auto", "cpu") and not request.heeded:
        log.warning("device=%s was not used: this work runs on the CPU alone", name)


def asked_for() -> str:
    """Return the name of the device that was asked for, which the caller then uses."""
    if not (request := _REQUEST.get()):
        return "auto"
    request.heeded = True
    return request.name
