"""How many threads a job uses.

The threads of torch, scikit-learn and BLAS spin while they wait for each other, thousands of times in a training step.
If other work holds one's core, each wait lasts a time slice, and the job all but stops. Sleeping instead of spinning
triples a step's time even on an idle machine. So a job uses only as many threads as there are free cores.
"""

import logging
import os
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TypeVar

import psutil
from threadpoolctl import ThreadpoolController

log = logging.getLogger(__name__)
Item = TypeVar("Item")

WINDOW = 0.7  # s, at least, over which other work is averaged; a shorter burst costs little
PROBE = 0.1  # s, for which a job pauses to make sure before it gives up threads
PATIENCE = 6  # windows for which cores must stay free before they are used again


def thread_count() -> int:
    """Return OMP_NUM_THREADS, as for torch, or else the number of cores that this process may use."""
    return _asked() or len(_cores())


def ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Yield `items`, while another thread makes the next."""
    if thread_count() == 1:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        remaining = ([item] for item in items)
        coming: Future[list[Item]] = pool.submit(next, remaining, [])
        while found := coming.result():
            coming = pool.submit(next, remaining, [])
            yield from found


class _Meter:
    """Measures how many of our cores other processes use."""

    def __init__(self) -> None:
        self.time, self.others = time.monotonic(), _others_seconds()

    def read(self) -> int:
        """Return the mean since the last reading."""
        earlier, self.time, self.others = (self.time, self.others), time.monotonic(), _others_seconds()
        return max(round((self.others - earlier[1]) / (self.time - earlier[0])), 0)


class _Share:
    """Limits the loaded libraries' threads to the cores that others leave."""

    def __init__(self) -> None:
        self.limits, self.told = ExitStack(), False
        self.taken, self.limited_for = deque([0], maxlen=PATIENCE), (0, 0)

    def review(self) -> None:
        if time.monotonic() - _METER.time > WINDOW:
            taken = _METER.read()
            if taken > max(self.taken):  # that work may be over by now
                time.sleep(PROBE)
                taken = min(taken, _METER.read())
            self.taken.append(taken)
        if (state := (max(self.taken), len(sys.modules))) != self.limited_for:  # an import may bring another library
            self.limits.close()
            self.limited_for = state
            if state[0]:
                self._limit(max(len(_cores()) - state[0], 1))

    def _limit(self, free: int) -> None:
        if (torch := sys.modules.get("torch")) and (usual := torch.get_num_threads()) > free:
            torch.set_num_threads(free)
            self.limits.callback(torch.set_num_threads, usual)
            if not self.told:
                log.info("The machine is busy: using %d of %d threads until it is not", free, usual)
                self.told = True
        for library in ThreadpoolController().lib_controllers:
            if (usual := library.num_threads) > free:
                library.set_num_threads(free)
                self.limits.callback(library.set_num_threads, usual)


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Let `review_threads` give way to other work, unless OMP_NUM_THREADS is set. Restore the threads at the end."""
    if _asked() or _SHARE.get():
        yield
        return
    token = _SHARE.set(share := _Share())
    try:
        with share.limits:
            share.review()
            yield
    finally:
        _SHARE.reset(token)


def review_threads() -> None:
    """Fit the threads to the free cores. It is cheap enough to call at every step of long work."""
    if share := _SHARE.get():
        share.review()


def _asked() -> int | None:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdigit() else None


def _cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def _others_seconds() -> float:
    times, ours = enumerate(psutil.cpu_times(percpu=True)), _cores()
    busy = sum(each.user + each.system + getattr(each, "nice", 0) for core, each in times if core in ours)
    return busy - time.process_time()


_METER = _Meter()  # it runs on between jobs, so that a job can start with the right number
_SHARE: ContextVar[_Share | None] = ContextVar("share", default=None)
