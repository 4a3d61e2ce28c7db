"""Dates and times of day as timestamps."""

import re
import warnings
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from faultsmith.errors import InputError
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.units import convert

STAMP = r"\d:\d\d|\d[./-](?:\d+|[A-Za-z]+)[./-]\d|\d{8}T\d|[A-Za-z]{3}.* \d{4}$"
TIME_OF_DAY = r"(?i)(?:\d+ days?,? )?\d+:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?"
OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)$")
PLAIN_UNITS = {"s": np.timedelta64(1, "s"), "min": np.timedelta64(1, "m"), "h": np.timedelta64(1, "h")}


def holds_stamps(cells: pd.Series, options: Options) -> bool:
    """Tell timestamps from a clock that counts in plain numbers."""
    if cells.dtype.kind in "mM" or options.date_format is not None:
        return True
    return cells.dtype.kind == "O" and _most(cells.head(1000).dropna().str.contains(STAMP))


def read_stamps(
    cells: pd.Series, dates: pd.Series | None, options: Options, dated: bool
) -> tuple[np.ndarray, tzinfo | None]:
    """Return (row,) datetime64, or timedelta64 for times of day, and their zone; with one, they are in UTC.

    `dates` is a separate date column. If `dated`, the dates matter, and not just the time that passes.
    """
    stamps, zone = cells, getattr(cells.dtype, "tz", None)
    if cells.dtype.kind not in "mM":
        text = cells.astype("string").fillna("").str.strip()
        undated = _most(text.head(1000).str.fullmatch(TIME_OF_DAY))
        if undated and dates is not None:
            days = dates.astype("string").fillna("").str.strip().str.removesuffix(" 00:00:00")
            text, undated = days + " " + text, False
        if options.date_format is not None:
            stamps = _by_format(text, options.date_format)
        elif (stamps := _iso(text)) is None:
            text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
            stamps = _undated(text) if undated else _dated(text, options.dayfirst, dated)
        if stamps.isna().mean() > 0.5:
            row = (stamps.isna() & (text != "")).idxmax()
            raise InputError(f"the time {text[row]!r} in row {row} cannot be read; check table.date_format")
        first = text[stamps.first_valid_index()]
        zone = pd.Timestamp("2000-01-01 00:00" + offset[1]).tz if (offset := OFFSET.search(first)) else None
    return stamps.to_numpy("timedelta64[us]" if stamps.dtype.kind == "m" else "datetime64[us]"), zone


def elapsed(stamps: np.ndarray, origin: Any, time_unit: str) -> np.ndarray:
    """Return the time (row,) since `origin`, NaN where there is no stamp."""
    if not time_unit:
        raise InputError("the time is in timestamps, but the model counts it in plain numbers without a unit")
    if time_unit in PLAIN_UNITS:
        return (stamps - origin) / PLAIN_UNITS[time_unit]
    return convert((stamps - origin) / PLAIN_UNITS["s"], "time", "s", time_unit)


class StampReader:
    """Reads stamps one by one as read_stamps would, and quickly once it has learned their format."""

    def __init__(self, options: Options) -> None:
        self.zone: tzinfo | None = None
        self._options, self._format = options, options.date_format

    def read(self, cells: Any, dates: Any | None) -> np.ndarray:
        """Return the stamps (row,) of a sequence of cells."""
        if not isinstance(cells, list):
            days = None if dates is None else pd.Series(dates)
            stamps, self.zone = read_stamps(pd.Series(cells).infer_objects(), days, self._options, dated=True)
            return stamps
        return np.array(
            [self._one(cell, dates and dates[row]) for row, cell in enumerate(cells)], None if cells else "M8[us]"
        )

    def _one(self, cell: Any, date: Any) -> np.datetime64 | np.timedelta64:
        if cell is pd.NaT or not isinstance(cell, datetime):
            text = "" if pd.isna(cell) else str(cell).strip()
            if date is not None and re.fullmatch(TIME_OF_DAY, text):
                text = f"{str(date).strip().removesuffix(' 00:00:00')} {text}"
            try:
                cell = datetime.strptime(text, self._format) if self._format else datetime.fromisoformat(text)
            except ValueError:
                return self._learn(text)
        self.zone = self.zone or cell.tzinfo
        return np.datetime64(cell.astimezone(UTC).replace(tzinfo=None) if cell.tzinfo else cell, "us")

    def _learn(self, text: str) -> np.datetime64 | np.timedelta64:
        if not re.search(STAMP, text):
            return np.datetime64("NaT", "us")
        (stamp,), zone = read_stamps(pd.Series([text], [1]), None, self._options, dated=True)
        self.zone = self.zone or zone
        with warnings.catch_warnings(action="ignore"):
            forms = {dayfirst: guess_datetime_format(text, dayfirst) for dayfirst in (False, True)}
        day = re.match(r"(\d\d?)[./-](\d\d?)[./-]", text)
        if day and day[1] == day[2] and self._options.dayfirst is None:
            return stamp  # 01/01 says nothing about the order
        dayfirst = (
            bool(day and int(day[1]) == pd.Timestamp(stamp).day)
            if self._options.dayfirst is None
            else self._options.dayfirst
        )
        self._options = replace(self._options, dayfirst=dayfirst) if day else self._options
        self._format = self._options.date_format or (forms[bool(day) and dayfirst] if stamp.dtype.kind == "M" else None)
        return stamp


def _iso(text: pd.Series) -> pd.Series | None:
    """Read quickly, or return None unless all are ISO 8601, with an offset throughout or nowhere."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return pd.Series(pa.array(text).cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False), text.index)
    return None


def _most(flags: pd.Series) -> bool:
    return bool(flags.sum() > len(flags) / 4)


def _parse(text: pd.Series, form: str, dayfirst: bool = False) -> pd.Series:
    return pd.to_datetime(text, format=form, dayfirst=dayfirst, utc=True, errors="coerce").dt.as_unit("us")


def _by_format(text: pd.Series, form: str) -> pd.Series:
    try:
        return _parse(text, form)
    except ValueError as error:
        raise InputError(f"table.date_format cannot be used: {error}") from None


def _undated(text: pd.Series) -> pd.Series:
    text = text.where(text.str.fullmatch(TIME_OF_DAY))
    if text.str.contains("(?i)[AP]M").any():
        stamps = _parse("2000-01-01 " + text, "mixed")
    else:
        stamps = pd.to_timedelta(text.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True), errors="coerce")
    leaps = stamps.dropna().diff().abs().between(pd.Timedelta(hours=23), pd.Timedelta(hours=24))
    if leaps.any():
        raise InputError(f"the time of day passes midnight in row {leaps.idxmax()}; export the date with it")
    return stamps


def _dated(text: pd.Series, dayfirst: bool | None, dated: bool) -> pd.Series:
    text = text.where(text.str.contains(STAMP))
    stamps = _parse(text.where(text.str.match(r"\d{4}")), "ISO8601")
    rest = text[stamps.isna()].dropna()
    if rest.empty:
        return stamps
    if rest.str.match(r"\d{4}").any():
        dayfirst = False
    elif dayfirst is None:
        dayfirst = _day_comes_first(rest, dated)
    with warnings.catch_warnings(action="ignore"):
        # One format for all rows is quick; only the rows that differ from it are parsed one by one.
        stamps = stamps.fillna(_parse(rest, guess_datetime_format(rest.iloc[0], dayfirst) or "mixed", dayfirst))
        return stamps.fillna(_parse(text[stamps.isna()].dropna(), "mixed", dayfirst))


def _day_comes_first(text: pd.Series, dated: bool) -> bool:
    days = text.str.replace(r"[ T,].*", "", regex=True).drop_duplicates()
    parts = days.str.extract(r"^(\d\d?)[./-](\d\d?)[./-](\d+)").dropna().astype(int)
    first_is_day, second_is_day = (parts[0] > 12).any(), (parts[1] > 12).any()
    if first_is_day and second_is_day:
        rows = (parts[0] > 12).idxmax(), (parts[1] > 12).idxmax()
        raise InputError(f"the day comes first in row {rows[0]} ({days[rows[0]]}), but second in row {rows[1]}")
    # Within one day, the order makes no difference to the time that has passed.
    if (
        first_is_day
        or second_is_day
        or (parts[0] == parts[1]).all()
        or (len(parts.drop_duplicates()) == 1 and not dated)
    ):
        return bool(first_is_day)
    if days.str.match(r"\d+\.").all():  # nobody writes the month first with dots
        return True
    row = (parts[0] != parts[1]).idxmax()
    raise InputError(
        f"the date {days[row]} in row {row} is ambiguous: the day or the month could come first; "
        "set table.dayfirst=true or false"
    )
