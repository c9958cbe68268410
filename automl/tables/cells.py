"""Reads a column's cells as categories, numbers, dates or durations, whatever their dtype.

A cell's key is its normalised text, under which different spellings of the same value are equal.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice, takewhile

import numpy as np
import pandas as pd

from automl.tables.durations import duration_in
from game.errors import InputError

NO_LABEL = frozenset({"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "?"})
"""Lower-case words that may mean a missing value even in a categorical column."""
_SHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
NO_ANSWER = NO_LABEL | _SHEET_ERRORS
"""Lower-case words that mean a missing value in a target of class labels."""
MISSING = NO_ANSWER | {"", "none", "nil", "missing", "nat", ".", "-", "--", "\u2013", "\u2014"}
"""Lower-case words that mean a missing value in a column of numbers or dates."""
_TRUTHS = {"true": 1.0, "false": 0.0}
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)
_CODE = re.compile(r"0\d+")
_SHORT_CODE = re.compile("[A-Z]{2,5}")
_COMPACT_DATE = re.compile(r"\d{8}")
_WHOLE = re.compile(r"(-?\d+)\.0+")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d(:\d\d){0,2}(\.\d+)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII)
_OFFSET = re.compile(r"(Z|[-+][0-9]{2}(:?[0-9]{2})?)$")
_NANOSECONDS = re.compile(r"(?<=\.\d{6})\d+")
LARGEST = 1e150
"""The largest magnitude that counts as a finite number, since the squares of larger ones may overflow."""


def text_of(value: object) -> str:
    """Return a cell as text. Bytes are decoded, and a tuple, set or array is written as a Python list."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, set | frozenset):
        return str(sorted(map(text_of, value)))
    if isinstance(value, list | tuple | np.ndarray):
        items = np.atleast_1d(value) if isinstance(value, np.ndarray) else value
        return str([item.tolist() if isinstance(item, np.generic | np.ndarray) else item for item in items])
    return str(value)


def key_of(value: object, whole: bool = True) -> str:
    """Return a cell's normalised text, so that 1, 1.0 and " 1" are equal, and so are True and "TRUE".

    With `whole=False`, trailing zeros as in 1.000 are kept, since the point may separate thousands.
    """
    text = value if isinstance(value, str) else text_of(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    text = text.strip()
    if len(text) < 6 and text.lower() in _TRUTHS:
        return text.lower()
    found = _WHOLE.fullmatch(text) if whole and text[-1:] == "0" else None
    return found[1] if found else text


def _number(key: str) -> float | None:
    """Return the text as a float: NaN if it means missing, 1 or 0 for a boolean, and None for no number."""
    folded = key.lower()
    if _NUMBER.fullmatch(folded):
        return float(folded)
    return np.nan if folded in MISSING else _TRUTHS.get(folded)


def is_quantity(key: str) -> bool:
    """Return whether the text is a number, a boolean or a word for missing. A code such as 007 is not."""
    return _number(key) is not None and not _CODE.fullmatch(key)


def is_iso_date(key: str) -> bool:
    """Return whether the text is a valid date, with or without a time, in ISO 8601 format."""
    try:
        return bool(ISO_DATE.fullmatch(key) and datetime.fromisoformat(key))
    except ValueError:
        return False


def offset_in(key: str) -> float:
    """Return the minutes by which an ISO time is ahead of UTC, or NaN if it has no zone."""
    found = _OFFSET.search(key, len("2024-01-31 14"))
    if not found:
        return np.nan
    zone = found[0]
    digits = zone[1:].replace(":", "")
    return (-1 if zone[0] == "-" else 1) * (60 * int(digits[:2] or 0) + int(digits[2:] or 0))


def are_short_codes(keys: Iterable[str]) -> bool:
    """Return whether all values are codes of two to five capitals, such as DE and EU, so that NA may be one."""
    return all(map(_SHORT_CODE.fullmatch, keys))


@dataclass(frozen=True)
class Cells:
    """A factorised column: its distinct values as normalised text, and each row's index into them."""

    keys: list[str]
    places: np.ndarray
    """For each row, the index of its value in `keys`, or -1 if the cell is empty."""

    @staticmethod
    def of(column: pd.Series) -> "Cells":
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            column = column.map(text_of, na_action="ignore")
        places, values = (column.array if column.dtype.kind == "O" else column).factorize()
        written = values.tolist()
        keys = list(map(key_of, written))
        if keys == written and all(keys):
            return Cells(keys, places.astype(int, copy=False))
        numbers: dict[str, int] = {}
        merged = [numbers.setdefault(key, len(numbers)) if key else -1 for key in keys]
        return Cells(list(numbers), np.array([*merged, -1])[places])

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.places + 1, minlength=len(self.keys) + 1)[1:]

    @cached_property
    def present(self) -> list[str]:
        """The column's distinct values, without the words that mean missing."""
        return [key for key in self.keys if key.lower() not in MISSING]

    def are_numbers(self) -> bool:
        present = self.present
        return bool(present) and all(map(is_quantity, present))

    def are_dates(self) -> bool:
        present = self.present
        return bool(present) and all(map(ISO_DATE.fullmatch, present)) and not _dates(present).hasnans

    def oddities(self) -> list[str]:
        """Return the few distinct values that a summary of the column must keep to infer the same type.

        They are the words for missing, one value that is no number, one that is no date, and one date for each
        UTC offset.
        """
        present = self.present
        no_number = (key for key in present if not is_quantity(key))
        no_date = (key for key in present if not ISO_DATE.fullmatch(key))
        return [key for key in self.keys if key.lower() in MISSING] + [
            *islice(no_number, 1),
            *islice(no_date, 1),
            *{str(offset_in(key)): key for key in takewhile(ISO_DATE.fullmatch, present)}.values(),
        ]

    def by_row(self, per_key: list[float] | np.ndarray) -> np.ndarray:
        """Expand one number for each distinct value into one for each row, with NaN for an empty cell."""
        return np.append(np.asarray(per_key, dtype=float), np.nan)[self.places]


def holds_numbers(column: pd.Series) -> bool:
    if column.dtype.kind == "c":
        raise InputError(f"Complex data not supported: split {column.name!r} into real numbers.")
    return column.dtype.kind in "biuf"


def numbers_in(column: pd.Series) -> np.ndarray:
    """Return the column as floats.

    Values beyond 1e150, whose squares may overflow, become signed infinities.
    """
    if holds_numbers(column):
        with np.errstate(over="ignore"):
            numbers = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        cells = Cells.of(column)
        parsed = [_number(key) for key in cells.keys]
        if None in parsed:
            raise misfit(column.name, cells.keys[parsed.index(None)], "numbers")
        numbers = cells.by_row(np.array(parsed, dtype=float))
    return np.where(np.abs(numbers) > LARGEST, np.copysign(np.inf, numbers), numbers)


def seconds_in(column: pd.Series) -> np.ndarray:
    """Return a column of durations or times of day as seconds. Plain numbers are taken to be seconds."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)
    if holds_numbers(column):
        return numbers_in(column)
    cells = Cells.of(column)
    parsed = []
    for key in cells.keys:
        span = duration_in(key)
        parsed.append(span.seconds if span else _number(key))
    if None in parsed:
        raise misfit(column.name, cells.keys[parsed.index(None)], "durations")
    return cells.by_row(np.array(parsed, dtype=float))


def offsets_in(column: pd.Series) -> np.ndarray:
    """Return the distinct UTC offsets in a column of dates, in minutes and in ascending order."""
    if column.dtype.kind == "M":
        _, offsets = dates_and_offsets(column)
    else:
        offsets = np.array([offset_in(text_of(value).strip()) for value in column.dropna().tolist()])
    return np.unique(offsets[~np.isnan(offsets)]).astype(int)


def dates_and_offsets(column: pd.Series) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """Return a column's times in UTC, and each row's UTC offset in minutes.

    A time without a zone is not shifted, and its offset is NaN.
    """
    if column.dtype.kind == "M":
        dates = pd.DatetimeIndex(pd.to_datetime(column, utc=True))
        if not isinstance(column.dtype, pd.DatetimeTZDtype):
            return dates, np.full(len(dates), np.nan)
        ahead = pd.DatetimeIndex(column).tz_localize(None) - dates.tz_localize(None)
        return dates, np.asarray(ahead.total_seconds() / 60, dtype=float)
    cells = Cells.of(column)
    dates = _dates(
        [key if ISO_DATE.fullmatch(key) or _COMPACT_DATE.fullmatch(key) else "" for key in cells.keys] + [""]
    )
    for place in np.flatnonzero(dates[:-1].isna()):
        if cells.keys[place].lower() not in MISSING:
            raise misfit(column.name, cells.keys[place], "dates such as 2024-01-31")
    return dates[cells.places], cells.by_row(list(map(offset_in, cells.keys)))


def dates_in(column: pd.Series) -> pd.DatetimeIndex:
    """Return a column's times in UTC. A time without a zone is taken to be in UTC already."""
    dates, _ = dates_and_offsets(column)
    return dates


def _dates(keys: list[str]) -> pd.DatetimeIndex:
    # pandas 2 gives a time without a zone the offset of an earlier one, so those without are parsed first.
    order = np.argsort([_OFFSET.search(key, len("2024-01-31 14")) is not None for key in keys], kind="stable")
    # Cut to microseconds, whose range includes the year 9999 that tables use for "never".
    texts = [_NANOSECONDS.sub("", keys[place]) for place in order]
    return pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")[np.argsort(order)]


def moments_of(column: pd.Series) -> np.ndarray:
    """Return a time column as floats: days since 1970 for dates, seconds for durations, or else its numbers."""
    if column.dtype.kind == "m":
        return seconds_in(column)
    if column.dtype.kind == "M" or (not holds_numbers(column) and not Cells.of(column).are_numbers()):
        return days_since_1970(dates_in(column))
    return numbers_in(column)


def days_since_1970(dates: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray(
        (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1).as_unit("s"), dtype=float
    )


def misfit(name: object, key: str, expected: str) -> InputError:
    """Return the error for a cell `key` in the column `name` that is not the `expected` kind of value."""
    return InputError(f"The column {name!r} should hold {expected} but has {key[:60]!r}; correct or empty it.")
