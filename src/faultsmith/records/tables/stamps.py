"""Dates and times of day as seconds."""

import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from faultsmith.errors import InputError
from faultsmith.records.tables.options import Options

STAMP = r"\d:\d\d|\d[./-](?:\d+|[A-Za-z]+)[./-]\d|\d{8}T\d|[A-Za-z]{3}.* \d{4}$"
TIME_OF_DAY = r"(?i)(?:\d+ days?,? )?\d+:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?"


def holds_stamps(cells: pd.Series, options: Options) -> bool:
    """Tell timestamps from a clock that counts in plain numbers."""
    if cells.dtype.kind in "mM" or options.date_format is not None:
        return True
    return cells.dtype.kind == "O" and _most(cells.head(1000).dropna().str.contains(STAMP))


def read_stamps(cells: pd.Series, dates: pd.Series | None, options: Options) -> np.ndarray:
    """Return (row,) seconds since the earliest stamp, NaN where there is none. `dates` is a separate date column."""
    stamps = cells
    if cells.dtype.kind not in "mM":
        text = cells.astype("string").fillna("").str.strip()
        undated = _most(text.head(1000).str.fullmatch(TIME_OF_DAY))
        if undated and dates is not None:
            text, undated = (
                dates.astype("string").fillna("").str.strip().str.removesuffix(" 00:00:00") + " " + text,
                False,
            )
        if options.date_format is not None:
            stamps = _by_format(text, options.date_format)
        else:
            text = text.str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
            stamps = _undated(text) if undated else _dated(text, options.dayfirst)
        if stamps.isna().mean() > 0.5:
            row = (stamps.isna() & (text != "")).idxmax()
            raise InputError(f"the time {text[row]!r} in row {row} cannot be read; check table.date_format")
    return (stamps - stamps.min()).dt.total_seconds().to_numpy(float, na_value=np.nan)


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


def _dated(text: pd.Series, dayfirst: bool | None) -> pd.Series:
    text = text.where(text.str.contains(STAMP))
    stamps = _parse(text.where(text.str.match(r"\d{4}")), "ISO8601")
    rest = text[stamps.isna()].dropna()
    if rest.empty:
        return stamps
    if rest.str.match(r"\d{4}").any():
        dayfirst = False
    elif dayfirst is None:
        dayfirst = _day_comes_first(rest)
    with warnings.catch_warnings(action="ignore"):
        # One format for all rows is quick; only the rows that differ from it are parsed one by one.
        stamps = stamps.fillna(_parse(rest, guess_datetime_format(rest.iloc[0], dayfirst) or "mixed", dayfirst))
        return stamps.fillna(_parse(text[stamps.isna()].dropna(), "mixed", dayfirst))


def _day_comes_first(text: pd.Series) -> bool:
    days = text.str.replace(r"[ T,].*", "", regex=True).drop_duplicates()
    parts = days.str.extract(r"^(\d\d?)[./-](\d\d?)[./-](\d+)").dropna().astype(int)
    first_is_day, second_is_day = (parts[0] > 12).any(), (parts[1] > 12).any()
    if first_is_day and second_is_day:
        rows = (parts[0] > 12).idxmax(), (parts[1] > 12).idxmax()
        raise InputError(f"the day comes first in row {rows[0]} ({days[rows[0]]}), but second in row {rows[1]}")
    # Within one day, the order makes no difference to the time that has passed.
    if first_is_day or second_is_day or len(parts.drop_duplicates()) <= 1:
        return bool(first_is_day)
    row = (parts[0] != parts[1]).idxmax()
    raise InputError(
        f"the date {days[row]} in row {row} is ambiguous: the day or the month could come first; "
        "set table.dayfirst=true or false"
    )
