"""Telling what a column's name refers to, however it is spelled."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

NAME_AND_UNIT = re.compile(r"(.+?)\s*[(\[](.*)[)\]]", re.DOTALL)
VALUE_SUFFIX = re.compile(r"[ ._](value ?y?|pv)$", re.IGNORECASE)


def match(names: Sequence[str], tags: Mapping[str, Sequence[str]]) -> dict[str, list[int]]:
    """Return each channel's positions. Exact names are claimed first, so that t and T, or Co and CO, stay apart."""
    whole = list(map(tidy, names))
    passes: list[tuple[Callable[[str], str], int | None]] = [(str, 1), (fold, 1), (fold, None), (owner, None)]
    matches: dict[str, list[int]] = {}
    for spell, count in passes:
        for spellings in (whole, list(map(bare, whole))):
            claimed = {position for found in matches.values() for position in found}
            places = defaultdict(list)
            for place, name in enumerate(spellings):
                if place not in claimed:
                    places[spell(name)].append(place)
            for channel in [channel for channel in tags if channel not in matches]:
                if found := {place for tag in tags[channel][:count] for place in places.get(spell(tag), ())}:
                    matches[channel] = sorted(found)
    return matches


def tidy(name: str) -> str:
    """Drop the marks that make a header a comment, or keep a spreadsheet from running it."""
    return unicodedata.normalize("NFKC", name).lstrip("#'\ufeff").strip()


def bare(name: str) -> str:
    """Drop the unit from a name."""
    return named[1] if (named := NAME_AND_UNIT.fullmatch(name)) else name


@lru_cache(2**16)
def fold(name: str) -> str:
    """Drop letter case and separators."""
    return re.sub(r"[\s_/\u200b-]", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(2**16)
def owner(name: str) -> str:
    """Return the folded tag of a column such as "TI101.PV" or "Tc Value"."""
    return fold(VALUE_SUFFIX.sub("", name))
