"""Let overrides hold what people type: commas, accents and brackets, which Hydra's grammar would stumble on."""

import hashlib
import itertools
import re
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from faultsmith.errors import InputError
from faultsmith.process_files import DEEPEST

# Their values are text, whatever they look like.
TEXTUAL = re.compile(
    r"out|plot|events|page|file|checkpoint|generator|pretrained|cache|inputs|opening|data\.(path|faults)|hydra\.(run|sweep)\.dir|"
    r"fault|flowsheet|target|minimize|maximize|constraints|table\.(decimal|sheet|date_format|columns\..*)"
)
QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""


def spelled(item: str, sweeping: bool) -> str:
    """Return an override as Hydra can read it. A comma parts values only while `sweeping`."""
    key, equals, value = item.partition("=")
    if max(itertools.accumulate((mark in "[{(") - (mark in ")}]") for mark in value), default=0) > DEEPEST and (
        key not in ("minimize", "maximize", "constraints")
    ):
        raise InputError(f"{key} is nested more than {DEEPEST} deep")
    name = key.lstrip("+")
    if not equals or key.startswith("~"):
        return item
    structured = name.startswith("table.columns.") and value.startswith("{")
    swept = sweeping and "," in value[1:] and name != "constraints" and not _exists(value)
    if TEXTUAL.fullmatch(name) and not (structured or swept or re.fullmatch(f"|null|{QUOTED}", value)):
        value = _quoted(value)
    elif _parsed(value) is None:
        value = _quoted_parts(value) if swept or value[:1] in "[{" else _quoted(value)
    if not name.isascii() or " " in name:
        return _stored(name, value)
    return f"++{name}={value}" if name.startswith(("conditions.", "table.columns.")) else f"{key}={value}"


def _exists(path: str) -> bool:
    try:
        return Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # too long a name, or an unknown user's home
        return False


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _quoted_parts(value: str) -> str:
    """Quote those items of a list, a mapping or a sweep that Hydra cannot read bare."""

    def mend(part: re.Match[str]) -> str:
        text = part["item"]
        return part[0] if text is None or _parsed(text.strip()) else _quoted(text.strip())

    return re.sub(rf"\s*(?:{QUOTED})|\s*\w+\s*:|(?P<item>[^,\[\]{{}}]+)", mend, value)


def _parsed(value: str) -> Any:
    try:
        return OverridesParser.create().parse_override(f"key={value}")
    except HydraException:
        return None


def _stored(name: str, value: str) -> str:
    """Hydra's keys are ASCII, so a setting with any other name goes in as a small config of its own."""
    parsed = _parsed(value)
    if parsed is None or parsed.is_sweep_override():
        raise InputError(f"{name} takes one value, not {value}")
    node: Any = parsed.value()
    for part in reversed(name.split(".")):
        node = {part: node}
    group = f"setting_{hashlib.sha256(repr(node).encode()).hexdigest()[:16]}"
    ConfigStore.instance().store("given", node, group=group, package="_global_")
    return f"+{group}=given"
