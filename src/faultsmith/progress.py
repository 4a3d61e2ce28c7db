"""Progress of long work: a bar on a terminal, an occasional line in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from faultsmith.threads import review_threads

log = logging.getLogger(__name__)
SECONDS_BETWEEN_LINES = 20


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the amount done so far. Each call is also a chance to give way to other work."""
    with (_bar if sys.stderr.isatty() and log.isEnabledFor(logging.INFO) else _lines)(label, total) as show:

        def advance(done: int) -> None:
            review_threads()
            show(done)

        yield advance


@contextmanager
def _bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def _lines(label: str, total: int) -> Iterator[Callable[[int], None]]:
    last = time.monotonic()

    def report(done: int) -> None:
        nonlocal last
        if time.monotonic() - last > SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            log.info("%s: %d of %d", label, done, total)

    yield report
