"""What the cells of one column say, whichever dtype they came in."""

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
"""Words that may mean missing even among categories."""
_SHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
NO_ANSWER = NO_LABEL | _SHEET_ERRORS
"""These mean missing among the classes of a target."""
MISSING = NO_ANSWER | {"", "none", "nil", "missing", "nat", ".", "-", "--", "\u2013", "\u2014"}
"""These mean missing among numbers and dates."""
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
"""Beyond this, squares overflow."""


def text_of(value: object) -> str:
    """Return a cell as text. Bytes are decoded, and a sequence of any library is written as a list."""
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
    """Return one spelling per category, so that 1, 1.0 and " 1" match, and True matches "TRUE"."""
    text = value if isinstance(value, str) else text_of(value)
    text = (
        text if text.isascii() else unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    ).strip()
    if len(text) < 6 and text.lower() in _TRUTHS:
        return text.lower()
    return found[1] if whole and text[-1:] == "0" and (found := _WHOLE.fullmatch(text)) else text


def _number(key: str) -> float | None:
    folded = key.lower()
    if _NUMBER.fullmatch(folded):
        return float(folded)
    return np.nan if folded in MISSING else _TRUTHS.get(folded)


def is_quantity(key: str) -> bool:
    """Return whether the key is a number, or missing. A leading zero marks a code."""
    return _number(key) is not None and not _CODE.fullmatch(key)


def is_iso_date(key: str) -> bool:
    """Return whether the key is written as in ISO 8601, and is a time that exists."""
    try:
        return bool(ISO_DATE.fullmatch(key) and datetime.fromisoformat(key))
    except ValueError:
        return False


def offset_in(key: str) -> float:
    """Return the minutes by which an ISO time is ahead of UTC, or NaN if it has no zone."""
    if not (found := _OFFSET.search(key, len("2024-01-31 14"))):
        return np.nan
    zone = found[0]
    digits = zone[1:].replace(":", "")
    return (-1 if zone[0] == "-" else 1) * (60 * int(digits[:2] or 0) + int(digits[2:] or 0))


def are_short_codes(keys: Iterable[str]) -> bool:
    """Return whether the keys are like DE and EU, among which NA is a label."""
    return all(map(_SHORT_CODE.fullmatch, keys))


@dataclass(frozen=True)
class Cells:
    """A column as its distinct keys, and each row's place among them: -1 where it is missing."""

    keys: list[str]
    places: np.ndarray

    @staticmethod
    def of(column: pd.Series) -> "Cells":
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            column = column.map(text_of, na_action="ignore")
        places, values = (column.array if column.dtype.kind == "O" else column).factorize()
        keys, numbers = list(map(key_of, written := values.tolist())), dict[str, int]()
        if keys == written and all(keys):
            return Cells(keys, places.astype(int, copy=False))
        merged = [numbers.setdefault(key, len(numbers)) if key else -1 for key in keys]
        return Cells(list(numbers), np.array([*merged, -1])[places])

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.places + 1, minlength=len(self.keys) + 1)[1:]

    @cached_property
    def present(self) -> list[str]:
        return [key for key in self.keys if key.lower() not in MISSING]

    def are_numbers(self) -> bool:
        present = self.present
        return bool(present) and all(map(is_quantity, present))

    def are_dates(self) -> bool:
        present = self.present
        return bool(present) and all(map(ISO_DATE.fullmatch, present)) and not _dates(present).hasnans

    def oddities(self) -> list[str]:
        """Return the words for missing, a key that is no number, one that is no date, and one of each zone."""
        present = self.present
        no_number = (key for key in present if not is_quantity(key))
        no_date = (key for key in present if not ISO_DATE.fullmatch(key))
        return [key for key in self.keys if key.lower() in MISSING] + [
            *islice(no_number, 1),
            *islice(no_date, 1),
            *{str(offset_in(key)): key for key in takewhile(ISO_DATE.fullmatch, present)}.values(),
        ]

    def by_row(self, per_key: list[float] | np.ndarray) -> np.ndarray:
        return np.append(np.asarray(per_key, dtype=float), np.nan)[self.places]


def holds_numbers(column: pd.Series) -> bool:
    if column.dtype.kind == "c":
        raise InputError(f"Complex data not supported: split {column.name!r} into real numbers.")
    return column.dtype.kind in "biuf"


def numbers_in(column: pd.Series) -> np.ndarray:
    """Return the column as floats. Those too large to square become infinite, and keep their sign."""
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
    """Return durations, or times of day, as seconds. A plain number is seconds already."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(dtype=float, na_value=np.nan)
    if holds_numbers(column):
        return numbers_in(column)
    cells = Cells.of(column)
    parsed = [span.seconds if (span := duration_in(key)) else _number(key) for key in cells.keys]
    if None in parsed:
        raise misfit(column.name, cells.keys[parsed.index(None)], "durations")
    return cells.by_row(np.array(parsed, dtype=float))


def offsets_in(column: pd.Series) -> np.ndarray:
    """Return the distinct offsets from UTC in a column of dates, in minutes and in order."""
    if column.dtype.kind == "M":
        offsets = dates_and_offsets(column)[1]
    else:
        offsets = np.array([offset_in(text_of(value).strip()) for value in column.dropna().tolist()])
    return np.unique(offsets[~np.isnan(offsets)]).astype(int)


def dates_and_offsets(column: pd.Series) -> tuple[pd.DatetimeIndex, np.ndarray]:
    """Return the times in UTC, and their zones' offsets in minutes. One without a zone stands, with NaN."""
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
    """Return the times in UTC; a time without a zone is taken as it stands."""
    return dates_and_offsets(column)[0]


def _dates(keys: list[str]) -> pd.DatetimeIndex:
    # pandas 2 gives a time without a zone the offset of an earlier one, so those without are parsed first.
    order = np.argsort([_OFFSET.search(key, len("2024-01-31 14")) is not None for key in keys], kind="stable")
    # In microseconds, which reach the year 9999 of a date that stands for never.
    texts = [_NANOSECONDS.sub("", keys[place]) for place in order]
    return pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")[np.argsort(order)]


def moments_of(column: pd.Series) -> np.ndarray:
    """Return a column of dates, durations or numbers as numbers in the same order."""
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
    return InputError(f"The column {name!r} should hold {expected} but has {key[:60]!r}; correct or empty it.")
