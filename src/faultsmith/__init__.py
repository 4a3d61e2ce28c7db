"""Generate physically true runs of unseen plant faults, and train a diagnoser on them."""

from faultsmith.api import (
    Calibrated,
    Outcome,
    ablate,
    calibrate,
    diagnose,
    generate,
    optimize,
    predict,
    replay,
    simulate,
    study,
    train,
)
from faultsmith.errors import FaultsmithError, InputError, NumericalError

__all__ = [
    "Calibrated",
    "FaultsmithError",
    "InputError",
    "NumericalError",
    "Outcome",
    "ablate",
    "calibrate",
    "diagnose",
    "generate",
    "optimize",
    "predict",
    "replay",
    "simulate",
    "study",
    "train",
]
