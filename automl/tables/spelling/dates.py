"""Dates in the usual spellings, with English names of months."""

import re
from datetime import date
from functools import lru_cache

ORDERS = ("dmy", "mdy")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_TIME = re.compile(
    r"(?:t|,? (?:at )?)(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)?"
    r" ?(?:([ap])\.?m\.?)? ?(?:z|utc|gmt)? ?([-+]\d\d(?::?\d\d)?)?$",
    re.ASCII,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_FIRST = re.compile(r"(?P<y>\d{4})([-/.]) ?(?P<m>\d\d?|[a-z]{3,9})\2 ?(?P<d>\d\d?)\.?", re.ASCII)
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_NAMED = (
    re.compile(rf"{_DAY}[-/. ]+(?P<m>[a-z]{{3,9}})[-/., ]+(?P<y>\d{{4}}|\d\d)", re.ASCII),
    re.compile(rf"(?P<m>[a-z]{{3,9}})[-/. ]+{_DAY}[-/, ]+(?P<y>\d{{4}}|\d\d)", re.ASCII),
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)", re.ASCII)
_LONGEST = 60
_FIRST_YEAR_OF_TWO_DIGITS = 1969
"""As in POSIX."""


def moments_in(key: str) -> dict[str, str]:
    """The ISO spelling under each order of day and month that fits."""
    if len(key) > _LONGEST:
        return {}
    text, clock = " ".join(key.lower().split()), ""
    if found := _TIME.search(text):
        hour, minute, seconds, half, zone = found.groups()
        hours = int(hour) % 12 + 12 * (half == "p") if half and int(hour) <= 12 else int(hour)
        text, clock = (
            text[: found.start()],
            f" {hours:02}:{minute}{(seconds or ':00').replace(',', '.')}{zone or ''}",
        )
    return {order: day + clock for order, day in _days_in(text).items()}


@lru_cache(maxsize=50_000)
def _days_in(text: str) -> dict[str, str]:
    text = _WEEKDAY.sub("", text)
    if found := _YEAR_LAST.fullmatch(text):
        first, mark, second, year = found.groups()
        if mark == "." and len(text) < len("01.02.24"):
            return {}  # A version number.
        days = {"dmy": _iso(year, second, first), "mdy": _iso(year, first, second)}
        if mark == "." and days["dmy"]:
            days["mdy"] = days["dmy"]  # Where dots are used, the day comes first.
    else:
        found = next(filter(None, (pattern.fullmatch(text) for pattern in (_YEAR_FIRST, *_NAMED))), None)
        days = dict.fromkeys(ORDERS, _iso(found["y"], found["m"], found["d"]) if found else "")
    return {order: day for order, day in days.items() if day}


def _iso(year: str, month: str, day: str) -> str:
    named = (number for number, name in enumerate(_MONTHS, 1) if name.startswith(month))
    first = _FIRST_YEAR_OF_TWO_DIGITS
    try:
        full_year = int(year) if len(year) == 4 else first + (int(year) - first) % 100
        return date(full_year, int(month) if month.isdigit() else next(named, 0), int(day)).isoformat()
    except ValueError:
        return ""
