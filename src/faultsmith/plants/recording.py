"""Run a user's Python file once, and keep its functions as programs."""

import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faultsmith.errors import InputError
from faultsmith.files import read_json
from faultsmith.plants.imports import fresh_imports
from faultsmith.plants.interpreter import TIME, Program
from faultsmith.plants.program import record
from faultsmith.process_files import EQUATIONS, RECORDED, layout

ADVICE = "Write it with arithmetic and torch's or NumPy's functions: torch.exp for math.exp, and torch.where for if."
ACROSS_ROWS = {"amax", "amin", "cumsum", "diff", "getitem", "mean", "std", "sum"}


def record_file(spec: Mapping[str, Any]) -> dict[str, Any]:
    """Run the Python file that `spec` names, and return the spec with `programs` in its place.

    The file of a calibrated process holds them as data, and is only read. One that was recorded is not run again.
    """
    path, spec = spec["file"], {key: value for key, value in spec.items() if key != "file"}
    if "programs" in spec:
        return spec
    if Path(path).name == EQUATIONS:
        return spec | _read_recorded(path, spec)
    try:
        with fresh_imports(Path(path).parent):
            programs = record_functions(runpy.run_path(path), spec)
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # the user's code can fail in any way
        lines = [
            f", line {frame.lineno}" for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
        ]
        advice = "" if isinstance(error, SyntaxError | ImportError | NameError) else f". {ADVICE}"
        if isinstance(error, AttributeError) and error.obj.__class__.__name__ == "SimpleNamespace":
            raise InputError(f"{path}{lines[-1]}: {error.name} is not one of {', '.join(vars(error.obj))}") from None
        raise InputError(f"{path}{''.join(lines[-1:])}: {str(error).splitlines()[0]}{advice}") from None
    return spec | {"programs": programs}


def _read_recorded(path: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    try:
        stored = read_json(Path(path))
        edited = [key for key, names in layout(spec).items() if names != stored["layout"][key]]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if edited:
        raise InputError(f"{path} was fitted with other process.{edited[0]}; change the original, and calibrate again")
    return {key: stored[key] for key in RECORDED if key in stored}


def record_functions(functions: Mapping[str, Any], spec: Mapping[str, Any]) -> dict[str, Program]:
    """Record those of a file's `functions` that the spec asks for."""
    channels, constants = [*spec["states"], *spec["inputs"]], [*spec["conditions"], *spec["constants"]]
    if "equations" not in functions and spec["uncertain"] and not spec.get("outputs"):
        raise InputError("it must define equations(v), since the process has uncertain constants")
    everything = [*channels, *spec.get("disturbances", {}), *constants, TIME]
    wanted = {"equations": ("equations", everything)} | (
        {"outputs": ("outputs", everything)} if spec.get("outputs") else {}
    )
    hidden = [
        name for name, entry in spec["states"].items() if isinstance(entry, Mapping) and not entry.get("measured", True)
    ]
    readings = [name for name in (*channels, *spec.get("outputs", {})) if name not in hidden]
    for output, entry in spec.get("controllers", {}).items():
        if isinstance(entry, Mapping) and "function" in entry:
            memory = entry["memory"] if isinstance(entry.get("memory"), Mapping) else {}
            wanted[f"controller {output}"] = str(entry["function"]), [*readings, *constants, *map(str, memory), TIME]
    functions, programs = {"equations": lambda _: {}, **functions}, {}
    for key, (name, names) in wanted.items():
        if name not in functions:
            raise InputError(f"it must define {name}(v), which the YAML file asks for")
        programs[key] = record(functions[name], names)
        if mixing := {step[0] for step in programs[key]["steps"]} & ACROSS_ROWS:
            raise InputError(f"{name} sees one moment at a time, so it cannot use {mixing.pop()}")
    if "hazard" in functions:
        programs["hazard"] = record(functions["hazard"], [*channels, *spec["constants"]], series=True)
    return programs
