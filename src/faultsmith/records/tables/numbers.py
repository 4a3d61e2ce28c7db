"""Cells as numbers, however they are spelled. NaN stands for a missing reading."""

import re
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from faultsmith.errors import InputError
from faultsmith.records.tables.notes import Notes, listed

OTHER_MARK = {".": ",", ",": "."}
# By decimal mark: a number, whose thousands may be grouped by the other mark.
SPELLING = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    for mark, other in OTHER_MARK.items()
}


def read_numbers(cells: pd.DataFrame, decimal: str | None, notes: Notes) -> dict[str, np.ndarray]:
    """Return each column as (row,) float64. The columns are read together, as they share a decimal mark."""
    plain = {name: _plain(cells[name], decimal) for name in cells}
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
        numbers[name] = _floats(swapped.where(by_comma, text.str.replace(",", "", regex=False)).where(readable))
        if words := list(cells[name][~readable & (text != "").to_numpy(bool)].unique()):
            if not readable.any() and any(word.strip()[:1].isdigit() for word in words):
                raise InputError(f"{_first(name, cells[name], (text != '').to_numpy(bool))}, which is not a number")
            notes.say(f"Took {listed((repr(word.strip()) for word in words), most=3)} as missing.")
    return {name: _without_infinities(values) for name, values in numbers.items()}


def holds_numbers(cells: pd.Series) -> bool:
    """Tell a column of readings, some of which may be words, from one of names or dates."""
    if cells.dtype.kind != "O":
        return cells.dtype.kind in "biuf"
    text = _tidy(cells.dropna()).str.rstrip("% ")
    return bool(text[text != ""].str.fullmatch("|".join(SPELLING.values())).sum() > (text != "").sum() / 2)


class CellReader:
    """Reads cells as they come as read_numbers would, and quickly once it has met their spelling."""

    def __init__(self, decimal: str | None) -> None:
        self._decimal = decimal
        self._words: dict[str, float] = {"": np.nan}

    def read(self, columns: Sequence[Any]) -> np.ndarray:
        """Return (row, column) float64 from a sequence of cells for each column."""
        if self._decimal != ",":
            with suppress(ValueError, TypeError):
                return _without_infinities(np.array(columns, float).T)
        if self._decimal is None and any(
            isinstance(cell, str) and re.fullmatch(SPELLING[","], cell) and not re.fullmatch(SPELLING["."], cell)
            for column in columns
            for cell in column
        ):
            self._decimal = ","
        return _without_infinities(np.array([list(map(self._one, column)) for column in columns], float).T)

    def _one(self, cell: Any) -> float:
        if not isinstance(cell, str):
            return (
                np.nan if pd.isna(cell) else float(cell) if isinstance(cell, Real | np.bool_) else self._one(str(cell))
            )
        if self._decimal != "," or "." not in cell:
            with suppress(ValueError):
                return float(cell.replace(",", ".") if self._decimal == "," else cell)
        if cell in self._words:
            return self._words[cell]
        value = read_numbers(pd.DataFrame({"a cell": [cell]}, [1], dtype="string"), self._decimal, Notes())["a cell"][0]
        if not any(map(str.isdigit, cell)):
            self._words[cell] = value
        return float(value)


def _without_infinities(values: np.ndarray) -> np.ndarray:
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


def _plain(cells: pd.Series, decimal: str | None) -> np.ndarray | None:
    """Return the column if it holds nothing but numbers as a program writes them."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float, na_value=np.nan)
    if cells.dtype.kind != "O":
        raise InputError(f"{cells.name} holds times, not numbers")
    try:
        return None if decimal == "," else _floats(cells)
    except pa.ArrowInvalid:
        return None


def _floats(cells: pd.Series) -> np.ndarray:
    # Arrow rounds correctly, so a number that was written in full comes back to the last bit.
    return pa.array(cells).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _tidy(cells: pd.Series) -> pd.Series:
    text = cells.fillna("")
    if text.str.contains("[^ -~]").any():
        text = text.str.normalize("NFKC")  # full-width digits and no-break spaces
    text = text.str.strip().str.lstrip("'").str.replace("\u2212", "-", regex=False)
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
