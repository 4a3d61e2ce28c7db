"""The `table` settings, checked. conf/table/default.yaml explains each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias
from zoneinfo import available_timezones

from faultsmith.errors import InputError
from faultsmith.records.tables.notes import listed


@dataclass(frozen=True)
class Options:
    columns: Mapping[str, Any] = field(default_factory=dict)
    header: Sequence[str] = ()
    sheet: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    dayfirst: bool | None = None
    date_format: str | None = None
    timezone: str | None = None
    missing: Sequence[float] = ()
    max_gap: float = 3
    max_megabytes: float = 4000

    @staticmethod
    def parse(settings: "GivenOptions") -> "Options":
        """Build from a plain mapping, in which null stands for the default."""
        if isinstance(settings, Options):
            return settings
        known = [option.name for option in fields(Options)]
        if unknown := [str(key) for key in settings or {} if key not in known]:
            raise InputError(f"table.{unknown[0]} is not an option; the options are {listed(known)}")
        return Options(**{key: value for key, value in (settings or {}).items() if value is not None})

    def __post_init__(self) -> None:
        self._demand("columns", isinstance(self.columns, Mapping), "a mapping of channels to tags")
        self._demand("header", _is_list_of(self.header, str), "a list of names")
        self._demand("encoding", isinstance(self.encoding, str), "the name of an encoding")
        self._demand("decimal", self.decimal in (None, ".", ","), "'.' or ','")
        self._demand("dayfirst", self.dayfirst in (None, True, False), "true or false")
        self._demand("date_format", isinstance(self.date_format, str | None), "a format such as '%d/%m/%Y %H:%M'")
        self._demand("timezone", self.timezone is None or _is_zone(self.timezone), "a zone such as Europe/Oslo")
        self._demand("missing", _is_list_of(self.missing, int, float), "a list of numbers")
        self._demand("max_gap", isinstance(self.max_gap, int | float) and self.max_gap >= 1, "at least 1")
        self._demand("max_megabytes", isinstance(self.max_megabytes, int | float), "a number")
        for name, entry in self.columns.items():
            keys_known = isinstance(entry, Mapping) and set(entry) <= {"tag", "unit"}
            if not (keys_known or isinstance(entry, str | int | None)):
                raise InputError(f"table.columns.{name} must be a tag or {{tag: ..., unit: ...}}, not {entry!r}")

    def tag(self, name: str) -> str | None:
        """Return the file's name for a channel, if one is set."""
        entry = self.columns.get(name)
        tag = entry.get("tag") if isinstance(entry, Mapping) else entry
        return None if tag is None else str(tag)

    def unit(self, name: str) -> str | None:
        """Return the file's unit for a channel, if one is set."""
        entry = self.columns.get(name)
        unit = entry.get("unit") if isinstance(entry, Mapping) else None
        return None if unit is None else str(unit)

    def check_names(self, known: Sequence[str]) -> None:
        """Refuse an entry of `columns` for anything that is not `known`."""
        if unknown := [name for name in self.columns if name not in known]:
            raise InputError(f"table.columns.{unknown[0]} is not one of {', '.join(known)}")

    def _demand(self, key: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"table.{key} must be {expected}, not {getattr(self, key)!r}")


GivenOptions: TypeAlias = Options | Mapping[str, Any] | None


def _is_zone(name: object) -> bool:
    return isinstance(name, str) and name in available_timezones()


def _is_list_of(items: object, *kinds: type) -> bool:
    return isinstance(items, Sequence) and not isinstance(items, str) and all(isinstance(i, kinds) for i in items)
