"""Parses periods such as 2024-01, 2024Q1 and 2024-W05, and dates in digits such as 20240131.

A period is read as its first day.
"""

import re
from collections.abc import Collection
from datetime import date, datetime, timedelta
from typing import NamedTuple

from automl.tables.spelling.dates import month_named, year_of

_YEAR = r"(?P<year>\d{4})"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_MONTH = r"(?P<month>\d\d?)"
_NAME = r"(?P<name>[a-z]{3,9})\.?"
_NUMBERED = (r"q(?P<quarter>[1-4])", r"[hs](?P<half>[12])", r"(?:w|wk|week) ?(?P<week>\d\d?)")
_PERIODS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}(?:[-/_ ]|[-_ ]?m){_MONTH}",
        rf"{_MONTH}[-/ ]{_YEAR}",
        rf"{_YEAR}[-/_ ]?{_NAME}",
        rf"{_NAME}[-/_, ]*{_ANY_YEAR}",
        *(rf"{_YEAR}[-/_: ]?{part}" for part in _NUMBERED),
        *(rf"{part}[-/_, ]+{_ANY_YEAR}" for part in _NUMBERED),
        rf"(?P<quarter>[1-4])q ?{_ANY_YEAR}",
    )
]
_FIRST_TO_LAST_DAY = re.compile(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d", re.ASCII)
"""Matches a week as pandas writes it."""
DIGITS = {
    "yyyyq": "%Y%q",
    "yyyymm": "%Y%m",
    "yyyyww": "%G%V",
    "yyyy-yy": "%Y-%N",
    "yyyy/yy": "%Y/%N",
    "yyyy-ww": "%G-%V",
    "yyyy/ww": "%G/%V",
    "yyyymmdd": "%Y%m%d",
    "yyyymmddhh": "%Y%m%d%H",
    "yyyymmddhhmm": "%Y%m%d%H%M",
    "yyyymmddhhmmss": "%Y%m%d%H%M%S",
}
"""The format hints of times whose digits only the whole column explains, each with its `TimeFormat.pattern`."""
_PART_AFTER_YEAR = {
    "yyyyq": "quarter",
    "yyyymm": "month",
    **dict.fromkeys(("yyyyww", "yyyy-ww", "yyyy/ww"), "week"),
    **dict.fromkeys(("yyyy-yy", "yyyy/yy"), "next year"),
}
PERIODS_IN_DIGITS = tuple(_PART_AFTER_YEAR)
_USUAL_YEARS = range(1800, 2200)
_LEAST_PARSED = 0.95
"""The share of a time column's distinct values that must parse for it to be read as periods or digits."""


class Period(NamedTuple):
    start: date
    pattern: str
    """The `TimeFormat.pattern` that writes a period in the same way."""


def period_in(key: str) -> Period | None:
    """Return the month, quarter, half-year or ISO week that a text names, or None if it names none.

    >>> period_in("Q3 2024")
    Period(start=datetime.date(2024, 7, 1), pattern='Q%q %Y')
    """
    try:
        if found := _FIRST_TO_LAST_DAY.fullmatch(key):
            return Period(date.fromisoformat(found[1]), "%Y-%m-%d/%E")
        found = next(filter(None, (pattern.fullmatch(key) for pattern in _PERIODS)), None)
        return Period(_start_of(found.groupdict()), _pattern_of(found)) if found else None
    except (ValueError, OverflowError):
        return None


def _start_of(parts: dict[str, str]) -> date:
    """Return the first day of a period, given its year and one more part. An invalid part is a ValueError."""
    year = year_of(parts["year"])
    if "week" in parts:
        # Tables also have a week 0, and a week 53 in years for which ISO 8601 has none.
        if int(parts["week"]) > 53:
            raise ValueError(parts["week"])
        return date.fromisocalendar(year, 1, 1) + timedelta(weeks=int(parts["week"]) - 1)
    if "next year" in parts:  # A fiscal year or a season, such as 2023-24, counts as its first calendar year.
        if int(parts["next year"]) != (year + 1) % 100:
            raise ValueError(parts["next year"])
        return date(year, 1, 1)
    if "quarter" in parts:
        return date(year, 3 * int(parts["quarter"]) - 2, 1)
    if "half" in parts:
        return date(year, 6 * int(parts["half"]) - 5, 1)
    return date(year, month_named(parts["name"]) if "name" in parts else int(parts["month"]), 1)


def _pattern_of(found: re.Match[str]) -> str:
    parts = found.groupdict()
    long_year, short_year = ("%G", "%g") if "week" in parts else ("%Y", "%y")
    codes = {
        "year": long_year if len(parts["year"]) == 4 else short_year,
        "month": "%m",
        "name": "%b" if len(parts.get("name", "")) == 3 else "%B",
        "quarter": "%q",
        "half": "%h",
        "week": "%V",
    }
    pattern = found.string
    for name in sorted(parts, key=found.start, reverse=True):
        pattern = pattern[: found.start(name)] + codes[name] + pattern[found.end(name) :]
    return pattern


def has_layout(key: str, layout: str) -> bool:
    """Return whether a text has digits wherever the layout has letters, and its other characters."""
    return re.fullmatch(re.sub("[a-z]", "[0-9]", layout), key) is not None


def from_digits(key: str, layout: str) -> str | None:
    """Return digits in one of the layouts of `DIGITS` as an ISO 8601 time, or None if they are no such time."""
    if not has_layout(key, layout):
        return None
    try:
        if layout in PERIODS_IN_DIGITS:
            return _start_of({"year": key[:4], _PART_AFTER_YEAR[layout]: key[4:].lstrip("-/")}).isoformat()
        month, day, *clock = (int(key[start : start + 2]) for start in range(4, len(key), 2))
        hour, minute, second = [*clock, 0, 0, 0][:3]
        return datetime(int(key[:4]), month, day, hour, minute, second).isoformat()
    except (ValueError, OverflowError):
        return None


def are_periods(keys: Collection[str]) -> bool:
    """Return whether nearly all of a column's distinct values each name a period by themselves."""
    return bool(keys) and sum(period_in(key) is not None for key in keys) >= _LEAST_PARSED * len(keys)


def layout_of_digits(name: str, keys: Collection[str]) -> str:
    """Return the layout of `DIGITS` in which a time column's distinct values are times, or "" if none fits."""
    years = {key[:4] for key in keys}
    names_weeks = "week" in name.lower()
    for layout in sorted(DIGITS, key=lambda each: not (names_weeks and each == "yyyyww")):
        # Within one year, nothing but their name tells weeks and quarters from a running number.
        if len(years) == 1 and (layout == "yyyyq" or (layout == "yyyyww" and not names_weeks)):
            continue
        if len(years) == 1 and layout in ("yyyy-yy", "yyyy/yy"):  # By itself, 2011-12 is a month.
            continue
        if layout in ("yyyy-ww", "yyyy/ww") and not names_weeks and are_periods(keys):  # They are months.
            continue
        parsed = [key for key in keys if from_digits(key, layout) and int(key[:4]) in _USUAL_YEARS]
        if keys and len(parsed) >= _LEAST_PARSED * len(keys):
            return layout
    return ""
