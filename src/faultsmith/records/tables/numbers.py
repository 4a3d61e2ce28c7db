"""Cells as numbers, however they are spelled.

Until a table leaves the reader, a cell without a number is one of three kinds: NaN where nothing was logged,
BAD where a word or a flag says that the reading is not known, and SHUTDOWN where nothing may be assumed across it.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from faultsmith.errors import InputError
from faultsmith.records.tables.companions import OPC_GOOD
from faultsmith.records.tables.grid import TEXT
from faultsmith.records.tables.notes import Notes, listed

BAD, SHUTDOWN = np.inf, -np.inf
SWITCH = dict.fromkeys(("on", "true", "yes", "open", "running"), 1.0)
SWITCH |= dict.fromkeys(("off", "false", "no", "closed", "stopped"), 0.0)
EMPTY = {"", "nan", "na", "null", "none", "-"}
SHUTDOWN_WORD = re.compile(r"shut ?down|offline|out of serv", re.IGNORECASE)
BAD_FLAG = re.compile(r"bad|uncertain|questionable|invalid", re.IGNORECASE)
PLAIN = r"-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?"
OTHER_MARK = {".": ",", ",": "."}
# By decimal mark: a number, whose thousands may be grouped by the other mark.
SPELLING = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    for mark, other in OTHER_MARK.items()
}


def read_numbers(cells: Mapping[str, pd.Series], decimal: str | None, notes: Notes) -> dict[str, np.ndarray]:
    """Return each column as (row,) float64. The columns are read together, as they share a decimal mark."""
    plain = {name: _plain(name, column, decimal, notes) for name, column in cells.items()}
    texts = {name: _tidy(cells[name]) for name in cells if plain[name] is None}
    if decimal is None and any(text.str.contains(",", regex=False).any() for text in texts.values()):
        texts |= {name: _tidy(cells[name]) for name in cells if name not in texts and cells[name].dtype.kind == "O"}
    fits = {
        name: {mark: text.str.fullmatch(pattern).to_numpy(bool) for mark, pattern in SPELLING.items()}
        for name, text in texts.items()
    }
    shown = {name: {mark for mark in fit if (fit[mark] & ~fit[OTHER_MARK[mark]]).any()} for name, fit in fits.items()}
    shown_in_file = set().union(*shown.values())

    numbers = {name: values for name, values in plain.items() if values is not None}
    for name, text in texts.items():
        fit = fits[name]
        if decimal is None:
            _refuse_ambiguous(name, text, fit["."] & fit[","], shown[name] or shown_in_file)
        elif (contrary := fit[OTHER_MARK[decimal]] & ~fit[decimal]).any():
            raise InputError(f"{_first(name, text, contrary)}, which does not fit table.decimal='{decimal}'")
        by_comma = fit[","] if decimal == "," else fit[","] & ~fit["."]
        if decimal is None:
            by_comma = by_comma | (fit[","] & text.str.contains(",", regex=False).to_numpy(bool))
        swapped = text.str.replace(".", "", regex=False).str.replace(",", ".", regex=False)
        readable = fit["."] | fit[","]
        if not readable.any() and (counted := text.str.match(r"\d").to_numpy(bool)).any():
            raise InputError(f"{_first(name, cells[name], counted)}, which is not a number")
        values = _floats(swapped.where(by_comma, text.str.replace(",", "", regex=False)).where(readable))
        numbers[name] = _with_words(values, text, ~readable, notes)
    return numbers


def holds_numbers(cells: pd.Series) -> bool:
    """Tell a column of readings, some of which may be words, from one of names or dates."""
    if cells.dtype.kind != "O":
        return cells.dtype.kind in "biuf"
    text = _tidy(cells.dropna().iloc[:: 1 + len(cells) // 5000])
    text = text[text != ""]
    numeric = text.str.fullmatch("|".join(SPELLING.values())) | text.str.lower().isin(SWITCH)
    return bool(numeric.sum() > min(len(text) / 4, 3 * text[~numeric].nunique()))


def flagged(cells: pd.Series, flags: pd.Series, coded: bool) -> pd.Series:
    """Return the cells with a word in place of each whose flag of quality is bad."""
    codes, distinct = pd.factorize(flags)
    words = np.array([*(flag_word(flag, coded) for flag in distinct), ""], object)[codes]
    if not (bad := words != "").any():
        return cells
    return cells.astype(TEXT).mask(bad, pd.Series(words, cells.index, TEXT))


@lru_cache(1024)
def flag_word(flag: Any, coded: bool) -> str:
    """Return what a flag makes of its reading, or "" if that stands. A `coded` flag is one of OPC's numbers."""
    with suppress(ValueError, TypeError):
        return "Bad" if float(flag) < OPC_GOOD and coded else ""
    return "Shutdown" if SHUTDOWN_WORD.search(str(flag)) else "Bad" if BAD_FLAG.search(str(flag)) else ""


def only_finite(values: np.ndarray) -> np.ndarray:
    """Return the values with NaN for every kind of missing reading."""
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


class CellReader:
    """Reads cells as they come as read_numbers would, and quickly wherever they are plainly spelled."""

    def __init__(self, decimal: str | None) -> None:
        self._decimal = decimal
        self._analogue = np.zeros(0, bool)  # the columns that have shown other numbers than 0 and 1

    def read(self, columns: Sequence[Any], switches: bool = True) -> np.ndarray:
        """Return (row, column) float64 from a sequence of cells for each column, with NaN for no number."""
        values, plain = None, False
        if self._decimal != ",":
            with suppress(ValueError, TypeError):
                values, plain = np.array(columns, float).T, True
        if values is None:
            texts = [cell for column in columns for cell in column if isinstance(cell, str) and "," in cell]
            if self._decimal is None and any(_shows_decimal_comma(text.strip("% ")) for text in texts):
                self._decimal = ","
            values = np.array([list(map(self._one, column)) for column in columns], float).T
        values = only_finite(values)
        if switches:
            self._analogue = _is_analogue(values) | (len(self._analogue) == len(columns) and self._analogue)
            for row, index in [] if plain else np.argwhere(np.isnan(values) & ~self._analogue).tolist():
                values[row, index] = SWITCH.get(str(columns[index][row]).strip().lower(), np.nan)
        return values

    def _one(self, cell: Any) -> float:
        if isinstance(cell, Real | np.bool_):
            return float(cell)
        text = str(cell).strip("% ")
        if self._decimal != "," or "." not in text:
            with suppress(ValueError):
                return float(text.replace(",", ".") if self._decimal == "," else text)
        if not any(map(str.isdigit, text)):
            return np.nan
        # Beside a number, a cell such as 1.#QNAN is a word for a missing reading.
        return float(
            read_numbers({"a cell": pd.Series([text, "0"], [1, 2], TEXT)}, self._decimal, Notes())["a cell"][0]
        )


def _shows_decimal_comma(text: str) -> bool:
    return bool(re.fullmatch(SPELLING[","], text)) and not re.fullmatch(SPELLING["."], text)


def _is_analogue(values: np.ndarray) -> np.ndarray:
    return ((values != 0) & (values != 1) & np.isfinite(values)).any(0)


def _plain(name: str, cells: pd.Series, decimal: str | None, notes: Notes) -> np.ndarray | None:
    """Return the column if it holds nothing but words, and numbers as a program writes them."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float, na_value=np.nan)
    if cells.dtype.kind != "O":
        raise InputError(f"{name} holds times, not numbers")
    if decimal == ",":
        return None
    with suppress(pa.ArrowInvalid):
        return _floats(cells)
    words = ~cells.str.fullmatch(PLAIN).to_numpy(bool, na_value=True)
    if cells[words].str.normalize("NFKC").str.contains(r"\d").any():
        return None
    return _with_words(_floats(cells.mask(words)), cells, words, notes)


def _with_words(values: np.ndarray, cells: pd.Series, words: np.ndarray, notes: Notes) -> np.ndarray:
    """Fill in what the cells marked as `words` stand for. OFF is 0 in a switch, but no reading of a temperature."""
    codes, distinct = pd.factorize(cells[words].str.strip())
    switch = {} if _is_analogue(values) else SWITCH
    meanings = {
        word: np.nan if word.lower() in EMPTY else SHUTDOWN if SHUTDOWN_WORD.search(word) else BAD for word in distinct
    }
    meanings |= {word: switch[word.lower()] for word in distinct if word.lower() in switch}
    if missing := [repr(word) for word, meaning in meanings.items() if word and not np.isfinite(meaning)]:
        notes.say(f"Took {listed(missing, most=3)} as missing.")
    values = values.copy()
    values[words] = np.array(list(meanings.values()), float)[codes]
    return values


def _floats(cells: pd.Series) -> np.ndarray:
    # Arrow rounds correctly, so a number that was written in full comes back to the last bit.
    return pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _tidy(cells: pd.Series) -> pd.Series:
    text = cells.fillna("")
    if text.str.contains("[^ -~]").any():
        text = text.str.normalize("NFKC")  # full-width digits and no-break spaces
    text = text.str.strip().str.lstrip("'").str.rstrip("% ").str.replace("\u2212", "-", regex=False)
    text = text.str.replace("(\\d)[ '\u2019](\\d{3})", r"\1\2", regex=True)
    return text.str.replace(r"(\d)[dD]([+-]\d)", r"\1e\2", regex=True)  # Fortran's exponent


def _refuse_ambiguous(name: str, text: pd.Series, fits_both: np.ndarray, shown: set[str]) -> None:
    """1,234 is a fraction only where other cells show a decimal comma; it is never guessed to be 1234."""
    doubted = [mark for mark in ".," if (shown or {"."}) != {mark} and not (mark == "." and "." in shown)]
    for mark in doubted:
        if (unclear := fits_both & text.str.contains(mark, regex=False).to_numpy(bool)).any():
            raise InputError(
                f"{_first(name, text, unclear)}, where '{mark}' could mark decimals or thousands; "
                "set table.decimal to ',' or '.'"
            )


def _first(name: str, text: pd.Series, picked: np.ndarray) -> str:
    return f"{name} is {text.iloc[picked.argmax()]!r} in row {text.index[picked.argmax()]}"
