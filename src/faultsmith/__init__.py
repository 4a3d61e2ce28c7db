"""Generate physically true runs of unseen plant faults, and train a diagnoser on them."""

import importlib
from typing import TYPE_CHECKING, Any

from faultsmith.api import (
    Calibrated,
    Outcome,
    ablate,
    calibrate,
    diagnose,
    events,
    generate,
    monitor,
    optimize,
    predict,
    replay,
    simulate,
    study,
    train,
)
from faultsmith.errors import FaultsmithError, InputError, NumericalError

if TYPE_CHECKING:
    from faultsmith.monitoring.watching import Monitor

__all__ = [
    "Calibrated",
    "FaultsmithError",
    "InputError",
    "Monitor",
    "NumericalError",
    "Outcome",
    "ablate",
    "calibrate",
    "diagnose",
    "events",
    "generate",
    "monitor",
    "optimize",
    "predict",
    "replay",
    "simulate",
    "study",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import the monitor when it is first asked for, so that the command line starts quickly."""
    if name != "Monitor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("faultsmith.monitoring.watching").Monitor
