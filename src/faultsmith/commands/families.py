"""Reactors, the absorber and flowsheets each have their own part in some commands."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from faultsmith.errors import InputError

FAMILIES = {"reactor": "commands.reactor", "absorber": "absorber", "flowsheet": "flowsheet"}


def family_module(process: Mapping[str, Any], command: str) -> ModuleType:
    """Return the part of a command that is particular to this process's family."""
    if (family := process.get("family", "reactor")) not in FAMILIES:
        raise InputError(f"unknown process.family {family!r}; choose from {', '.join(FAMILIES)}")
    return importlib.import_module(f"faultsmith.{FAMILIES[family]}.{command}")
