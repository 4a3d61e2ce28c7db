"""Build processes from their specs."""

from collections.abc import Mapping
from typing import Any

from faultsmith.plants.custom import CustomProcess, load_recorded
from faultsmith.plants.process import Process
from faultsmith.plants.recording import record_file
from faultsmith.plants.wgs import WaterGasShift


def build_process(spec: Mapping[str, Any]) -> Process:
    """Build a process from a spec that may come from a stranger's checkpoint. It cannot make code run."""
    return CustomProcess(spec) if "programs" in spec else WaterGasShift(spec)


def load_process(spec: Mapping[str, Any]) -> Process:
    """Build a process from the user's own settings, which may name a Python file to run."""
    recorded = record_file(spec) if "file" in spec else spec
    return (
        load_recorded(recorded, spec["file"]) if "file" in spec and "programs" in recorded else build_process(recorded)
    )
