"""Parses durations and times of day into seconds."""

import re
from typing import NamedTuple

CLOCK = "clock"
"""The name of the unit of a time that is written like a clock's, as in 14:30:00 or 2:30 PM."""
SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_NAMES = {
    "w": "wk wks week weeks",
    "d": "day days",
    "h": "hr hrs hour hours",
    "min": "mins minute minutes",
    "s": "sec secs second seconds",
    "ms": "msec millisecond milliseconds",
    "us": "\N{GREEK SMALL LETTER MU}s microsecond microseconds",
    "ns": "nanosecond nanoseconds",
}
_UNITS = {name: unit for unit in SECONDS for name in (unit, *_NAMES.get(unit, "").split())}
_PART = re.compile(rf"([0-9]+(?:\.[0-9]+)?) ?({'|'.join(_UNITS)})(?![a-z]),? ?")
_DURATION = re.compile(
    rf"(?P<minus>-)?(?P<parts>(?:{_PART.pattern})*)"
    r"(?:\+?(?P<h>[0-9]{1,4}):(?P<m>[0-5][0-9])(?::(?P<s>[0-5][0-9]))?(?P<fraction>\.[0-9]+)?)?"
)
_ISO = re.compile(r"(-?)p((?:[0-9.]+[wd])*)(?:t((?:[0-9.]+[hms])+))?")
_TWELVE_HOURS = re.compile(r"(0?[1-9]|1[0-2])(?::([0-5][0-9]))?(?::([0-5][0-9]))? ?([ap])\.?m\.?")
_ZONE = re.compile(r"(?<=:[0-5][0-9]) ?(z|utc|[a-z]{1,2}[sde]t|gmt)$")
"""Matches a time zone after a time of day. The zone is dropped, so the time stays the local one."""
_WITH_H = re.compile(r"^([012]?[0-9])h([0-5][0-9])$")
_LONGEST = 60


class Duration(NamedTuple):
    seconds: float
    unit: str
    """The unit that it was written in, such as `min` or `clock`; empty for several, or for ISO 8601."""
    is_pair: bool = False
    """Whether it was written like 12:30, which is read as hours and minutes but may be minutes and seconds."""


def duration_in(key: str) -> Duration | None:
    """Parse a duration or a time of day, or return None if the text is neither.

    It reads forms such as `14:30`, `2:30 PM`, `1h 30m` and `PT90M`, and timedeltas as pandas and Python print
    them.
    """
    text = key.lower()
    if len(text) > _LONGEST:
        return None
    text = _WITH_H.sub(r"\1:\2", _ZONE.sub("", text))
    if found := _TWELVE_HOURS.fullmatch(text):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        hour = hour % 12 + (12 if found[4] == "p" else 0)
        return Duration(3600 * hour + 60 * minute + second, CLOCK)
    if iso := _ISO.fullmatch(text):
        text = "".join(iso.groups("")).replace("m", "min")
    found = _DURATION.fullmatch(text)
    if not found or not (found["parts"] or found["h"]):
        return None
    parts = [(float(count), _UNITS[name]) for count, name in _PART.findall(found["parts"])]
    spelt = sum(count * SECONDS[unit] for count, unit in parts)
    sign = -1 if found["minus"] else 1
    if not found["h"]:
        return Duration(sign * spelt, parts[0][1] if len(parts) == 1 and not iso else "")
    clock = 60 * int(found["h"]) + int(found["m"])
    if found["s"] or not found["fraction"]:  # In 1:23.45 the fraction is of a second.
        clock = 60 * clock + int(found["s"] or 0)
    seconds = clock + float(found["fraction"] or 0)
    if parts:  # pandas prints minus one hour as "-1 days +23:00:00".
        return Duration(sign * spelt + seconds, "")
    return Duration(sign * seconds, CLOCK, not (found["s"] or found["fraction"]))
