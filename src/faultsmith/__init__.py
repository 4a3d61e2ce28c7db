"""Generate physically true runs of unseen plant faults, and train a diagnoser on them."""

from faultsmith.api import Outcome, ablate, diagnose, generate, optimize, predict, simulate, study, train
from faultsmith.errors import FaultsmithError, InputError, NumericalError

__all__ = [
    "FaultsmithError",
    "InputError",
    "NumericalError",
    "Outcome",
    "ablate",
    "diagnose",
    "generate",
    "optimize",
    "predict",
    "simulate",
    "study",
    "train",
]
