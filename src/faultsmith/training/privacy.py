"""Whether a training holds anything of the user's own. It does, unless all that goes into it is provably ours."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from faultsmith.config import CONF
from faultsmith.process_files import read_yaml
from faultsmith.settings.rules import Names
from faultsmith.settings.schema import leaves
from faultsmith.settings.training import TrainCommand
from faultsmith.training import checkpoints

# The `digest` of each built-in process and flowsheet. In a clone, conf/ may hold edited files and the user's own.
BUILT_IN = (
    "d810d002 bb8bcb2a 105887ea "
    "a42e70e7 d60226b5 128157ea 6e476414 84c108ff bd72f7ed 36e27ffc 777208bc 84b9477a f4b33812 025ea602"
)
# Text that names no data of the user's, or a checkpoint, which speaks for itself.
HARMLESS = (
    "data.name data.plant data.unseen data.calibration cache calibration checkpoint generator pretrained "
    "optimized_metric device trust"
)
OF_THE_METHOD = ("model", "trainer", "sampler", "logger", "callbacks")


def provenance(settings: TrainCommand, sources: Iterable[Path], models: Sequence[str]) -> dict[str, bool]:
    """Return what a checkpoint records of its origin, given the files that its job reads and the earlier `models`."""
    earlier = [checkpoints.load(path, resuming=True) for path in models]
    files = set(sources) - set(map(checkpoints.locate, models))
    ours = _is_built_in(settings) and all(map(_is_shipped, files)) and not any(each.private for each in earlier)
    from_tables = bool(settings.data.path) or any(each.about.get("from_tables") for each in earlier)
    return {"private": not ours, "from_tables": from_tables}


def digest(file: Path) -> str:
    """Identify what a YAML file says, whatever its comments and line endings."""
    return hashlib.sha256(json.dumps(read_yaml(file), sort_keys=True).encode()).hexdigest()[:8]


def _is_shipped(file: Path) -> bool:
    return file.is_relative_to(CONF) and file.suffix == ".yaml" and file.is_file() and digest(file) in BUILT_IN.split()


def _is_built_in(settings: TrainCommand) -> bool:
    process = dict(settings.process)
    sheets = [CONF / "flowsheets" / f"{str(name).removesuffix('.yaml')}.yaml" for name in process.pop("flowsheets", [])]
    shipped = CONF / "process" / f"{process['name']}.yaml"
    if not all(map(_is_shipped, [shipped, *sheets])) or not _is_part(process, shipped):
        return False
    rest = {key: value for key, value in settings.plain().items() if key not in ("process", "table", *OF_THE_METHOD)}
    named = [key for key, value in leaves(rest) if _holds_text(value) and key not in HARMLESS.split()]
    return not named and _is_part(settings.table, CONF / "table" / "default.yaml")


def _is_part(settings: Names, file: Path) -> bool:
    whole = list(leaves(read_yaml(file)))
    return all(leaf in whole for leaf in leaves(settings))


def _holds_text(value: Any) -> bool:
    return any(map(_holds_text, value)) if isinstance(value, list) else isinstance(value, str | dict)
