"""Python's garbage collector, in a process that is ours alone."""

import atexit
import gc


def collect_seldom() -> None:
    """The libraries' million objects live to the end. Searching them for garbage took a fifth of a short command."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
