"""How the user's time column is typed and written, so that a forecast can give its times in the same way."""

import re
import warnings
from dataclasses import dataclass
from datetime import date, datetime, timezone

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from automl.tables.cells import holds_numbers, key_of
from automl.tables.spelling.periods import DIGITS, PERIODS_IN_DIGITS, period_in
from automl.tables.zones import zone_name

_CODE = re.compile("%-?[A-Za-z]")
_OFFSET = re.compile(r"(Z|[+-]\d\d:?\d\d)$")
_ISO_DAY, _ISO_SECOND = "%Y-%m-%d", "%Y-%m-%d %H:%M:%S"
_MOST_COMPARED = 60


@dataclass(frozen=True)
class TimeFormat:
    dtype: str = "float64"
    """The column's pandas dtype, or `date` for Python's dates, or `text`."""
    pattern: str = ""
    """A `strftime` pattern, if the times are text or digits.

    It may also have %q for the quarter, %h for the half-year, %E for the last day of a week, %N for the
    next year's last two digits, and a minus, as in %-d, to leave out a leading zero.
    """
    counts_periods: bool = False
    """Whether the times are periods such as 2024-01, and not dates, so that a bare horizon counts them."""
    zone: str = ""
    """The name of the time zone in the column's dtype, if it has one."""

    @staticmethod
    def of_numbers(written: pd.Series) -> "TimeFormat":
        if isinstance(written.dtype, pd.CategoricalDtype):
            written = written.astype(written.dtype.categories.dtype)
        if holds_numbers(written) or written.dtype.kind == "m":
            return TimeFormat(str(written.dtype))
        if all(isinstance(cell, str) and cell.isdecimal() for cell in written):
            return TimeFormat("text")
        return TimeFormat()

    @staticmethod
    def of_dates(written: pd.Series, dates: pd.DatetimeIndex, format_hint: str) -> "TimeFormat":
        """Return the format of some cells of a time column, given the local times that they were read as."""
        first, dtype = written.iloc[0], written.dtype
        if isinstance(first, pd.Period):
            return TimeFormat(str(pd.PeriodDtype(first.freq)), counts_periods=True)
        if format_hint in DIGITS:
            own = str(dtype) if holds_numbers(written) else "text"
            return TimeFormat(own, DIGITS[format_hint], format_hint in PERIODS_IN_DIGITS)
        if isinstance(first, str):
            return _of_texts(list(map(key_of, written)), dates, format_hint)
        if isinstance(first, date) and not isinstance(first, datetime):
            return TimeFormat("date")
        unit = pd.Timestamp(first).unit if dtype.kind == "M" else "us"
        return TimeFormat(f"datetime64[{unit}]", zone=_zone_of(written))

    def numbers(self, times: np.ndarray) -> pd.Series:
        """Return plain numbers, or the seconds of durations, in the column's type."""
        if self.dtype.startswith("timedelta"):
            return pd.Series(pd.to_timedelta(times, unit="s")).astype(self.dtype)
        rounded = pd.Series(times.round(9))
        if self.dtype == "text":
            return rounded.round().astype("int64").astype(str)
        if "int" not in self.dtype.lower():
            return rounded.astype(self.dtype)
        # The future may not fit into a small type of integers.
        typed = rounded.round().astype("int64")
        is_held = typed.max() <= np.iinfo(self.dtype.lower().removesuffix("[pyarrow]")).max
        return typed.astype(self.dtype) if is_held else typed

    def dates(self, dates: pd.DatetimeIndex) -> pd.Series:
        """Return local times as the column has them. One that the clock skips for summer time is missing."""
        if self.pattern:
            texts = pd.Series([written_as(each, self.pattern) for each in dates])
            return texts if self.dtype == "text" else texts.astype("int64").astype(self.dtype)
        if self.dtype == "date":
            return pd.Series(dates.date)
        if self.dtype.startswith("period"):
            return pd.Series(pd.PeriodIndex(dates, dtype=self.dtype))
        typed = dates.astype(self.dtype)
        if self.zone:
            typed = typed.tz_localize(self.zone, ambiguous=np.ones(len(dates), dtype=bool), nonexistent="NaT")
        return pd.Series(typed)


def _zone_of(column: pd.Series) -> str:
    """Return a name by which pandas finds the zone of the column's dtype again, or "" if there is none."""
    zone = getattr(column.dtype, "tz", None)
    fixed_offset = zone.utcoffset(None) if zone else None
    return zone_name(column) or ("" if fixed_offset is None else str(timezone(fixed_offset)))


def written_as(moment: pd.Timestamp, pattern: str) -> str:
    """Return a time as text in a `TimeFormat.pattern`."""

    def part(found: re.Match[str]) -> str:
        code = found[0]
        if code == "%q":
            return str(moment.quarter)
        if code == "%h":
            return str((moment.quarter + 1) // 2)
        if code == "%N":
            return f"{(moment.year + 1) % 100:02}"
        if code == "%E":
            return (moment + pd.Timedelta(days=6)).strftime(_ISO_DAY)
        if "-" in code:
            return str(int(moment.strftime(code.replace("-", ""))))
        return moment.strftime(code)

    return _CODE.sub(part, pattern)


def _of_texts(texts: list[str], dates: pd.DatetimeIndex, order: str) -> TimeFormat:
    """Return the format whose pattern writes most of the dates as these texts, or else ISO 8601."""
    pairs = list(dict(zip(texts, dates, strict=True)).items())
    pairs = pairs[:: len(pairs) // _MOST_COMPARED + 1]
    periods = [period for text, _ in pairs if (period := period_in(text))]
    with warnings.catch_warnings(action="ignore"):  # pandas warns if the day does not come where it was told.
        guesses = [
            guess_datetime_format(text, dayfirst=order == "dmy") for text, _ in pairs[:: len(pairs) // 5 + 1]
        ]
    guesses += [f"{day}/{month}/%y" for day, month in [("%d", "%m") if order == "dmy" else ("%m", "%d")]]
    offsets = {found[0] if (found := _OFFSET.search(text)) else "" for text, _ in pairs}
    if len(offsets) == 1:  # An offset that never changes is plain text. Summer time's cannot be foreseen.
        guesses = [each.replace("%z", *offsets) for each in guesses if each]
    patterns = [period.pattern for period in periods] or [each for each in guesses if each and "%z" not in each]
    unpadded = [re.sub("%([mdVHI])", r"%-\1", each) for each in patterns]

    def matches(pattern: str) -> int:
        return sum(written_as(moment, pattern).lower() == text.lower() for text, moment in pairs)

    best = max(dict.fromkeys(patterns + unpadded), key=matches)
    if not periods and matches(best) < len(pairs) / 2:
        best = _ISO_DAY if (dates == dates.normalize()).all() else _ISO_SECOND
    return TimeFormat("text", best, bool(periods))
