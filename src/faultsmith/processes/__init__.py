"""The built-in processes, by name."""

from collections.abc import Mapping
from typing import Any

from faultsmith.errors import InputError
from faultsmith.physics.process import Process
from faultsmith.processes.wgs import WaterGasShift

PROCESSES: dict[str, type[Process]] = {"wgs": WaterGasShift}


def build_process(spec: Mapping[str, Any]) -> Process:
    """Build a process by name, so that a spec from a checkpoint cannot choose what code runs."""
    if spec["name"] not in PROCESSES:
        raise InputError(f"unknown process {spec['name']!r}; choose from {', '.join(PROCESSES)}")
    return PROCESSES[spec["name"]](spec)
