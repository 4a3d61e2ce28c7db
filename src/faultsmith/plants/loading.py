"""Build processes from their specs."""

from collections.abc import Mapping
from typing import Any

from faultsmith.errors import InputError
from faultsmith.plants.custom import CustomProcess, load_file
from faultsmith.plants.process import Process
from faultsmith.plants.wgs import AgedWaterGasShift, WaterGasShift

BUILT_IN: dict[str, type[Process]] = {"wgs": WaterGasShift, "wgs_aged": AgedWaterGasShift}


def build_process(spec: Mapping[str, Any]) -> Process:
    """Build a process from a spec that may come from a stranger's checkpoint. It cannot make code run."""
    if "programs" in spec:
        return CustomProcess(spec)
    if spec["name"] not in BUILT_IN:
        raise InputError(f"unknown process {spec['name']!r}; choose from {', '.join(BUILT_IN)}")
    return BUILT_IN[spec["name"]](spec)


def load_process(spec: Mapping[str, Any]) -> Process:
    """Build a process from the user's own settings, which may name a Python file to run."""
    return load_file(spec) if "file" in spec else build_process(spec)
