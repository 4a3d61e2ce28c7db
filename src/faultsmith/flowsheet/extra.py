"""The libraries of the `flowsheet` extra."""

import importlib
from typing import Any

from faultsmith.errors import FaultsmithError


def library(name: str) -> Any:
    """Import one, or say what to install."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise FaultsmithError(
            f"this needs {error.name}; install it with: pip install 'faultsmith[flowsheet]'"
        ) from None
