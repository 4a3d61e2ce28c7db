"""Dates and times of day as timestamps."""

import re
import warnings
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from faultsmith.errors import InputError
from faultsmith.records.tables.grid import TEXT
from faultsmith.records.tables.options import Options
from faultsmith.records.tables.units import convert

STAMP = r"\d:\d\d|\d[./-](?:\d+|[A-Za-z]+)[./-]\d|\d{8}T\d|[A-Za-z]{3}.* \d{4}$"
TIME_OF_DAY = r"(?i)(?:\d+ days?,? )?\d+:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?"
OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)$")
PLAIN_UNITS = {"s": np.timedelta64(1, "s"), "min": np.timedelta64(1, "m"), "h": np.timedelta64(1, "h")}
ZONE_NAME = r" (?:[A-Z]{3,5}|[A-Z][a-z]+/\w+)$"
ZONE_HOURS = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2}
ZONE_HOURS |= {"EEST": 3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
ZONE_HOURS |= {"AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
MOST_UNREADABLE = 0.05  # share of the stamps, such as a footer's


def holds_stamps(cells: pd.Series, options: Options) -> bool:
    """Tell timestamps from a clock that counts in plain numbers."""
    if cells.dtype.kind in "mM" or options.date_format is not None:
        return True
    return cells.dtype.kind == "O" and _most(cells.head(1000).dropna().str.contains(STAMP))


def read_stamps(
    cells: pd.Series, dates: pd.Series | None, options: Options, dated: bool, series: np.ndarray | None = None
) -> tuple[np.ndarray, tzinfo | None]:
    """Return (row,) datetime64, or timedelta64 for times of day, and their zone; with one, they are in UTC.

    `dates` is a separate date column. If `dated`, the dates matter, and not just the time that passes.
    Rows with one number in `series` were logged in turn.
    """
    stamps, zone = cells.reset_index(drop=True), getattr(cells.dtype, "tz", None)
    if cells.dtype.kind == "m" and dates is not None and dates.dtype.kind == "M":
        stamps = stamps + dates.to_numpy()
    elif cells.dtype.kind not in "mM":
        text = cells.astype(TEXT).fillna("").str.strip()
        if dates is not None and _is_undated(text):
            text = dates.astype(TEXT).fillna("").str.strip().str.removesuffix(" 00:00:00") + " " + text
        stamps, zone = _from_text(text, options, dated)
    if stamps.dtype.kind == "m":
        return stamps.to_numpy("timedelta64[us]"), None
    moments = stamps.to_numpy("datetime64[us]")
    if options.timezone is None:
        return moments, zone
    if zone is None:
        moments = _from_local(moments, options.timezone, np.zeros(len(moments), int) if series is None else series)
    return moments, ZoneInfo(options.timezone)


def elapsed(stamps: np.ndarray, origin: Any, time_unit: str) -> np.ndarray:
    """Return the time (row,) since `origin`, NaN where there is no stamp."""
    if not time_unit:
        raise InputError("the time is in timestamps, but the model counts it in plain numbers without a unit")
    if time_unit in PLAIN_UNITS:
        return (stamps - origin) / PLAIN_UNITS[time_unit]
    return convert((stamps - origin) / PLAIN_UNITS["s"], "time", "s", time_unit)


class StampReader:
    """Reads stamps as they come as read_stamps would, and quickly once it has learned their format."""

    def __init__(self, options: Options) -> None:
        self.zone: tzinfo | None = ZoneInfo(options.timezone) if options.timezone else None
        self._options, self._format = replace(options, timezone=None), options.date_format
        self._local, self._latest = self.zone, datetime.min.replace(tzinfo=UTC)

    def read(self, cells: Any, dates: Any | None) -> np.ndarray:
        """Return the stamps (row,) of a sequence of cells."""
        if isinstance(cells, list) or self._local:
            stamps = [self._one(cell, None if dates is None else dates[row]) for row, cell in enumerate(cells)]
            return np.array(stamps, None if stamps else "datetime64[us]")
        days = None if dates is None else pd.Series(dates)
        many, self.zone = read_stamps(pd.Series(cells).infer_objects(), days, self._options, dated=True)
        return many

    def _one(self, cell: Any, date: Any) -> np.datetime64 | np.timedelta64:
        if cell is pd.NaT or not isinstance(cell, datetime):
            text = "" if pd.isna(cell) else str(cell).strip()
            if date is not None and re.fullmatch(TIME_OF_DAY, text):
                text = f"{str(date).strip().removesuffix(' 00:00:00')} {text}"
            text = re.sub(ZONE_NAME, _offset, text)
            if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)", text):
                return np.timedelta64(round(1e6 * (3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]))), "us")
            try:
                cell = datetime.strptime(text, self._format) if self._format else datetime.fromisoformat(text)
            except ValueError:
                if not re.search(STAMP, text) or isinstance(cell := self._learn(text), np.timedelta64):
                    return cell if isinstance(cell, np.timedelta64) else np.datetime64("NaT", "us")
        if cell.tzinfo is None and self._local:
            # Where summer time ends, an hour comes twice.
            first, second = (
                pd.Timestamp(cell).to_pydatetime().replace(tzinfo=self._local, fold=fold) for fold in (0, 1)
            )
            cell = self._latest = (first if first.astimezone(UTC) > self._latest else second).astimezone(UTC)
        self.zone = self.zone or cell.tzinfo
        return np.datetime64(cell.astimezone(UTC).replace(tzinfo=None) if cell.tzinfo else cell, "us")

    def _learn(self, text: str) -> Any:
        """Read one stamp the slow way, and keep what it shows of the format."""
        (stamp,), zone = read_stamps(pd.Series([text], [1]), None, self._options, dated=True)
        if stamp.dtype.kind == "m":
            return stamp
        moment = pd.Timestamp(stamp, tz="UTC").tz_convert(zone) if zone else pd.Timestamp(stamp)
        if (day := re.match(r"(\d\d?)[./-](\d\d?)[./-]", text)) and self._options.dayfirst is None:
            if int(day[1]) == int(day[2]):  # 01/01 says nothing about the order
                return moment
            self._options = replace(self._options, dayfirst=int(day[1]) == moment.day)
        with warnings.catch_warnings(action="ignore"):
            guess = guess_datetime_format(text, bool(day and self._options.dayfirst))
        self._format = self._options.date_format or guess
        return moment


def _from_text(text: pd.Series, options: Options, dated: bool) -> tuple[pd.Series, tzinfo | None]:
    rows, text, form = text.index, text.reset_index(drop=True), options.date_format
    if text.head(1000).str.contains(ZONE_NAME).any():
        text = text.str.replace(ZONE_NAME, _offset, regex=True)
        form = form and re.sub(r" (%Z|[A-Z]{3,5})$", "%z" if OFFSET.search(text[0]) else "", form)
    if form is not None:
        stamps = _by_format(text, form)
    elif (stamps := _iso(text)) is None:
        text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
        numbered = text.set_axis(rows if rows.is_unique else text.index + rows[0])  # for messages
        stamps = _undated(numbered) if _is_undated(text) else _dated(numbered, options.dayfirst, dated)
        stamps = stamps.reset_index(drop=True)
    unread = text[stamps.isna()]
    unread = unread if len(unread) == len(text) else unread[unread.str.contains(r"\d")]
    if len(unread) > max(MOST_UNREADABLE * len(text), min(2, len(text) / 2)):
        first = unread.index[0]
        raise InputError(f"the time {text[first]!r} in row {rows[first]} cannot be read; check table.date_format")
    offset = OFFSET.search(text[stamps.first_valid_index() or 0])
    return stamps, pd.Timestamp("2000-01-01 00:00" + offset[1]).tz if offset else None


def _offset(name: re.Match[str]) -> str:
    """Spell a zone such as CEST as its offset. One that is not known is dropped, which leaves the local time."""
    hours = ZONE_HOURS.get(name[0].strip())
    return "" if hours is None else f"{hours:+03d}:00"


def _from_local(stamps: np.ndarray, zone: str, series: np.ndarray) -> np.ndarray:
    """Return local stamps in UTC. Of the hour that comes twice, the second begins where a series' clock goes back."""
    summer, winter = (
        pd.DatetimeIndex(stamps).tz_localize(zone, np.full(len(stamps), dst), "NaT").tz_convert(None).to_numpy()
        for dst in (True, False)
    )
    if (skipped := np.isnat(summer) & ~np.isnat(stamps)).any():
        raise InputError(f"no clock in {zone} showed {pd.Timestamp(stamps[skipped][0])}; check table.timezone")
    twice, moments = np.flatnonzero(summer < winter), summer.copy()
    if len(twice):
        steps = np.diff(stamps)
        twice = twice[::-1] if (steps < np.timedelta64(0)).sum() > len(steps) / 2 else twice  # newest first
        for _, hour in pd.Series(stamps[twice], twice).groupby([series[twice], stamps[twice].astype("M8[D]")]):
            back = hour.diff() <= pd.Timedelta(0) if len(hour) == 2 else hour.diff() < pd.Timedelta(0)
            later = hour.index[back.cummax()]
            moments[later] = winter[later]
    return moments


def _is_undated(text: pd.Series) -> bool:
    return _most(text.head(1000).str.fullmatch(TIME_OF_DAY))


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
