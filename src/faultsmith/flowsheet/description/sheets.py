"""Find flowsheets by name or path."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from faultsmith.config import CONF
from faultsmith.errors import InputError
from faultsmith.flowsheet.description.catalogue import check_range, quantity
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.process_files import read_yaml
from faultsmith.records.cases import flatten

BUILT_IN = CONF / "flowsheets"


def locate(name: Any) -> Path:
    """Return the file of a built-in flowsheet, or the user's own."""
    if str(name).lower().endswith((".yaml", ".yml")):
        return Path(name).expanduser()
    known = {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}
    if str(name).upper() not in known:
        raise InputError(f"unknown flowsheet {name!r}; give a .yaml file or choose from {', '.join(known)}")
    return known[str(name).upper()]


def load_sheets(names: Sequence[Any]) -> list[Flowsheet]:
    """Read flowsheets. One without a `name` is called after its file."""
    if not isinstance(names, list) or not names:
        raise InputError(f"process.flowsheets must be a list such as [P03,mine.yaml], not {names!r}")
    sheets = [
        Flowsheet({"name": "_".join(path.stem.replace(".", " ").split())} | read_yaml(path))
        for path in map(locate, names)
    ]
    if len({sheet.name.casefold() for sheet in sheets}) < len(sheets):
        raise InputError(f"two flowsheets have one name: {', '.join(sheet.name for sheet in sheets)}")
    return sheets


def narrowed(sheet: Flowsheet, conditions: Mapping[str, Any]) -> np.ndarray:
    """Return the lowest and highest places (2, set-point), where `conditions` replace ranges by numbers or ranges."""
    names, ends = [point.name for point in sheet.set_points], [[point.low, point.high] for point in sheet.set_points]
    for name, value in flatten(conditions).items():
        if name not in names:
            raise InputError(f"unknown condition {name!r}; the set-points of {sheet.name} are {', '.join(names)}")
        check_range(f"conditions.{name}", value, quantity(name.partition(".")[2]))
        if name.endswith(".flow") and isinstance(value, list) and value[0] == 0 < ends[names.index(name)][0]:
            raise InputError(f"conditions.{name} can be 0, but range from 0 only if it does so in the flowsheet's file")
        ends[names.index(name)] = value if isinstance(value, list) else [value] * 2
    return sheet.places(np.array(ends, float).reshape(-1, 2).T)
