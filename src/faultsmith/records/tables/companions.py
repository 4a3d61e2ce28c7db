"""The columns that go with the readings: clocks, under whatever name, and flags of quality."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from faultsmith.errors import InputError
from faultsmith.records.tables.grid import cell_at
from faultsmith.records.tables.names import bare, fold, owner, tidy

TIME_OF_DAY = re.compile(r"\d:\d\d|^\d{8}T\d{4}")
DATE = re.compile(r"\d{1,4}[./-](\d\d?|[A-Za-z]{3})[./-](\d\d?|\d{4})")
SPAN = r"ms|s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?"
TIME_WORD = r"date ?time|time ?stamp|t_?stamp|time|elapsed|epoch|zeit|x_value|value ?x"
# A capital T is a temperature, as in T_min.
SURE_CLOCK = re.compile(
    rf"(?i:((elapsed|rel|relative|sim|simulation|unix)[ _.]?)?({TIME_WORD})([ _./]*(in )?[(\[]?({SPAN}|utc)[)\]]?)?)"
    rf"|t[ _./]*[(\[]?({SPAN})[)\]]?"
)
BARE_CLOCK = re.compile(r"t|(?i:secs?|seconds?|mins|minutes?|hrs|hours?|days?)")
UNIT_SUFFIX = re.compile(rf"(?:^|[ _./]|time)({SPAN})$", re.IGNORECASE)
QUALITY = re.compile(r"(?:(.*?)[ ._]?)??(?:quality|status|qual)(?:[ ._]?(?:code|flag))?(?:\.\d+)?", re.IGNORECASE)
OPC_GOOD = 192  # OPC DA's codes are good from here on

Sample = Sequence[list[str]]


def find_clocks(names: Sequence[str], sample: Sample, taken: Collection[int]) -> list[int]:
    """Return the positions, other than `taken`, that hold a clock by their name or by their cells in `sample`."""
    clocks = []
    for place, name in enumerate(map(tidy, names)):
        cells = _filled(sample, place) if place not in taken else []
        if cells and (
            TIME_OF_DAY.search(cells[0])
            or SURE_CLOCK.fullmatch(name)
            or (BARE_CLOCK.fullmatch(bare(name)) and (len(cells) == 1 or _rises(cells)))
            or (re.search(TIME_WORD, name, re.IGNORECASE) and len(cells) > 2 and _rises(cells))
        ):
            clocks.append(place)
    return clocks


def find_dates(names: Sequence[str], sample: Sample, taken: Collection[int]) -> list[int]:
    """Return the positions, other than `taken`, that hold dates without a time of day."""
    columns = {place: _filled(sample, place) for place in range(len(names)) if place not in taken}
    return [place for place, cells in columns.items() if cells and DATE.fullmatch(cells[0])]


def main_clock(names: Sequence[str], sample: Sample, clocks: list[int]) -> int:
    """Choose the table's time among clocks of which none is called that."""
    if stamped := [place for place in clocks if is_stamped(sample, place)]:
        return next((place for place in stamped if all_differ(sample, place)), stamped[0])
    sure = [place for place in clocks if SURE_CLOCK.fullmatch(tidy(names[place]))] or clocks
    if len({_clock_name(names[place]) for place in sure}) > 1 and not all(_clock_owner(names[each]) for each in sure):
        raise InputError(
            f"both {names[sure[0]]} and {names[sure[1]]} could be the time; name one in table.columns.time"
        )
    return sure[0]


def own_clocks(
    names: Sequence[str], sample: Sample, clocks: list[int], main: int, channels: Mapping[str, int]
) -> dict[str, int]:
    """Return each channel's clock: the one named after it, or else the last one before it."""
    tags = {owner(bare(tidy(name))) for name in names}
    alike = [place for place in clocks if is_stamped(sample, place) == is_stamped(sample, main)]
    named = {tag: place for place in alike if (tag := _clock_owner(names[place])) and tag in tags}
    # Clocks side by side, such as local time and UTC, tell the same time twice.
    shared = [main] + [
        place
        for place in alike
        if place not in named.values()
        and not (place > main and set(range(main, place)) <= {*clocks, main})
        and len(set(cells := _filled(sample, place))) > len(cells) / 2
        and (is_stamped(sample, place) or _clock_name(names[place]) == _clock_name(names[main]))
    ]

    def clock_of(channel: int) -> int:
        before = max((place for place in shared if place < channel), default=main)
        timed = all(cell_at(row, before) for row in sample if cell_at(row, channel))
        return named.get(owner(bare(tidy(names[channel]))), before if timed else main)

    return {name: clock_of(place) for name, place in channels.items()}


def clock_unit(name: str, sample: Sample, place: int) -> str | None:
    """Return the unit of a clock such as Time_s or Seconds, or of one that counts from 1970."""
    if suffix := UNIT_SUFFIX.search(tidy(name)):
        return suffix[1].lower()
    with suppress(ValueError, IndexError):
        first = float(_filled(sample, place)[0])
        return next((unit for unit, size in (("s", 1), ("ms", 1e3), ("us", 1e6)) if 9e8 < first / size < 4e9), None)
    return None


def find_quality(names: Sequence[str], sample: Sample, channels: Mapping[str, int]) -> dict[str, int]:
    """Return the position of each channel's quality: named after it, just behind it, or one for the whole row."""
    flags = {
        place: fold(named[1] or "")
        for place, name in enumerate(names)
        if place not in channels.values() and (named := QUALITY.fullmatch(tidy(name))) and holds_flags(sample, place)
    }
    by_tag = {tag: place for place, tag in flags.items() if tag}
    plain = [place for place, tag in flags.items() if tag in ("", "data", "opc")]
    found = {
        name: by_tag.get(
            owner(bare(tidy(names[place]))), plain[0] if len(plain) == 1 else place + 1 if place + 1 in plain else None
        )
        for name, place in channels.items()
    }
    return {name: place for name, place in found.items() if place is not None}


def holds_flags(sample: Sample, place: int) -> bool:
    """Tell a column of flags, in words or OPC's codes, from a measured quality."""
    return holds_opc_codes(sample, place) or not any(cell[-1].isdigit() for cell in _filled(sample, place)[:1])


def holds_opc_codes(sample: Sample, place: int) -> bool:
    """Tell whether a column of flags is in numbers."""
    return any(cell.removesuffix(".0") == str(OPC_GOOD) for cell in _filled(sample, place))


def all_differ(sample: Sample, place: int) -> bool:
    """Tell whether no cell of a column repeats."""
    return len(set(cells := _filled(sample, place))) == len(cells)


def _filled(sample: Sample, place: int) -> list[str]:
    return [row[place] for row in sample if place < len(row) and row[place]]


def is_stamped(sample: Sample, place: int) -> bool:
    """Tell whether a column holds dates or times of day."""
    return any(TIME_OF_DAY.search(cell) or DATE.fullmatch(cell) for cell in _filled(sample, place)[:1])


def _rises(cells: list[str]) -> bool:
    numbers = []
    for cell in cells:
        with suppress(ValueError):
            numbers.append(float(cell.replace(",", ".")))
    signs = np.sign([later - earlier for earlier, later in pairwise(numbers)])
    return bool((signs > 0).sum() > 3 * (signs < 0).sum())


def _clock_name(name: str) -> str:
    """pandas calls a second Time "Time.1"."""
    return fold(re.sub(r"[ ._]?\d+$", "", tidy(name)))


def _clock_owner(name: str) -> str:
    rest, words = re.subn(rf"[ ._]?({TIME_WORD})[ ._]?", "", bare(tidy(name)), flags=re.IGNORECASE)
    return fold(rest) if words and not SURE_CLOCK.fullmatch(tidy(name)) else ""
