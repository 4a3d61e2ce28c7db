"""How many threads compiled code may use."""

import os


def thread_count() -> int:
    """Return OMP_NUM_THREADS, as for torch, or else the number of cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdigit() else cores
