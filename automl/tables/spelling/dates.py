"""Parses dates and times in their common formats, with English month names, into ISO 8601."""

import re
from datetime import date, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

ORDERS = ("dmy", "mdy")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_TIME = re.compile(
    r"(?:^|(?<=\d)T|(?<=\d{4}):|,? (?:at )?)(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)?(?: ?([ap])\.?m\b\.?)?"
    r"(?: ?(?P<name>z|utc|(?!sat|oct|sept)[a-z]{1,3}t|msk)\b)?(?: ?(?P<offset>[-+]\d\d?(?::?\d\d)?)\b)?"
    r"(?: ?\[?(?P<place>[a-z]+(?:/[a-z_-]+){1,2})\]?)?(?: \(?[a-z]{2,4}[tc]\)?$)?(?:,? (?:on )?|$)",
    re.ASCII | re.IGNORECASE,
)
_ZONES = {
    "+00:00": "z utc ut gmt wet",
    "+01:00": "cet bst west wat",
    "+02:00": "cest eet sast cat",
    "+03:00": "eest msk eat",
    "+08:00": "sgt hkt awst",
    "+09:00": "jst kst",
    "+10:00": "aest",
    "+11:00": "aedt",
    "+12:00": "nzst",
    "+13:00": "nzdt",
    "-04:00": "edt",
    "-05:00": "est cdt",
    "-06:00": "cst mdt",
    "-07:00": "mst pdt",
    "-08:00": "pst akdt",
    "-09:00": "akst",
    "-10:00": "hst",
}
_OFFSETS = {name: offset for offset, names in _ZONES.items() for name in names.split()}
"""The UTC offset of each known time zone abbreviation.

A time with any other abbreviation, such as the ambiguous IST, is read as having no zone.
"""
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_FIRST = re.compile(r"(?P<y>\d{4})([-/.]) ?(?P<m>\d\d?|[a-z]{3,9})\2 ?(?P<d>\d\d?)\.?", re.ASCII)
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_NAMED = (
    re.compile(rf"{_DAY}[-/. ]+(?P<m>[a-z]{{3,9}})[-/., ]+(?P<y>\d{{4}}|\d\d)", re.ASCII),
    re.compile(rf"(?P<m>[a-z]{{3,9}})[-/. ]+{_DAY}[-/, ]+(?P<y>\d{{4}}|\d\d)", re.ASCII),
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)", re.ASCII)
_LONGEST = 80
FIRST_YEAR_OF_TWO_DIGITS = 1969
"""Two-digit years are read as 1969 to 2068, as POSIX specifies."""


def moments_in(key: str) -> dict[str, str]:
    """Parse a date, with or without a time, and return its ISO 8601 form under each order that is valid.

    The result's keys are `dmy` (day first) and `mdy` (month first). It is empty if the text is not a date.
    """
    if len(key) > _LONGEST:
        return {}
    text = " ".join(key.split())
    found = _TIME.search(text)
    if not found:
        return dict(_days_in(text.lower()))
    hour, minute, seconds, half = found.groups("")[:4]
    hours = int(hour)
    if half and hours <= 12:
        hours %= 12
        if half.lower() == "p":
            hours += 12
    clock = f" {hours:02}:{minute}{(seconds or ':00').replace(',', '.')}"
    days = _days_in(f"{text[: found.start()]} {text[found.end() :]}".strip().lower())
    try:
        return {order: day + clock + _offset(found, day + clock) for order, day in days.items()}
    except (ValueError, OSError, ZoneInfoNotFoundError):
        return {}


def _offset(found: re.Match[str], moment: str) -> str:
    """Return the UTC offset of a matched time as ISO 8601 writes it, or an empty string if it has no zone.

    Raises ValueError if the local time `moment` is not a valid one.
    """
    local = datetime.fromisoformat(moment)
    if offset := found["offset"]:
        return f"{offset[0]}0{offset[1:]}" if len(offset.partition(":")[0]) % 2 == 0 else offset
    if found["place"]:
        return f"{local.replace(tzinfo=ZoneInfo(found['place'])):%z}"[:5]
    return _OFFSETS.get((found["name"] or "").lower(), "")


@lru_cache(maxsize=50_000)
def _days_in(text: str) -> dict[str, str]:
    """Parse a lower-case date without a time, and return its ISO form under each valid day and month order."""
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
    try:
        return date(year_of(year), int(month) if month.isdigit() else month_named(month), int(day)).isoformat()
    except ValueError:
        return ""


def year_of(digits: str) -> int:
    """Return the year that two or four digits stand for."""
    first = FIRST_YEAR_OF_TWO_DIGITS
    return int(digits) if len(digits) == 4 else first + (int(digits) - first) % 100


def month_named(start: str) -> int:
    """Return the number of the month whose English name starts so, or 0 if there is none."""
    return next((number for number, name in enumerate(_MONTHS, 1) if name.startswith(start.lower())), 0)
