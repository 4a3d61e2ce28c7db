"""The commands, a module each, and what they share. A sub-package holds one family of processes' part in them."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from faultsmith.errors import InputError

FAMILIES = ("reactor", "absorber", "flowsheet")


def family_module(process: Mapping[str, Any], command: str) -> ModuleType:
    """Return the part of a command that is particular to this process's family."""
    if (family := process.get("family", "reactor")) not in FAMILIES:
        raise InputError(f"unknown process.family {family!r}; choose from {', '.join(FAMILIES)}")
    return importlib.import_module(f"faultsmith.jobs.{family}.{command}")
