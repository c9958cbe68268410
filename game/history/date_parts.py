"""The parts of a date that are inputs, such as its month, and when a history is long enough to learn one."""

from typing import Any

import numpy as np

from game.history.calendar import DAYS_A_YEAR, Calendar
from game.history.frequency import SECONDS_A_DAY
from game.program.calendar import DATE_PARTS, date_parts, first_day_of_month, months_since_1970

TIME = "time"
_MONTHS_TO_END = {"days to month end": 1, "days to quarter end": 3}
CYCLES = {
    "hour": 1.0,
    "weekday": 7.0,
    "day": DAYS_A_YEAR / 12,
    "days to month end": DAYS_A_YEAR / 12,
    "days to quarter end": DAYS_A_YEAR / 4,
    "month": DAYS_A_YEAR,
}
"""The days after which each part of a date repeats."""
_LEAST_CYCLES = 1.1
"""Until a part has begun to repeat, it only rises with the time, and a learner cannot tell it from a trend."""


def is_covered(part: str, days: float) -> bool:
    """Return whether a history of so many days has covered the cycle of a date's part."""
    return days >= _LEAST_CYCLES * CYCLES.get(part, 0.0)


def usable_parts(calendar: Calendar, days: float) -> tuple[str, ...]:
    """Return the parts of the time column that can be learned from a history of so many days.

    A part must be covered before the latest horizon, or no validation would test it. It must also have several
    periods in its cycle: the weekday of a monthly row means nothing.
    """
    parts = list(DATE_PARTS)
    if calendar.is_regular:
        if calendar.period_length < 2:
            parts += _MONTHS_TO_END
        parts = [part for part in parts if part == TIME or CYCLES[part] >= 2 * calendar.period_length]
    return tuple(part for part in parts if part == TIME or is_covered(part, days - calendar.span))


def parts_of(seconds: Any, names: tuple[str, ...], periods: Calendar | None = None) -> list[Any]:
    """Return the named parts of times in seconds since 1970, which may be traced.

    With `periods`, a time first moves to where the training rows of its period were dated, so that a month is
    the same by its first day and by its last.
    """
    if periods is not None:
        period = periods.period_of(seconds / SECONDS_A_DAY)
        seconds = np.floor(periods.time_of(period) * SECONDS_A_DAY + 0.5)
    parts = date_parts(seconds)
    for name in _MONTHS_TO_END.keys() & set(names):
        months = _MONTHS_TO_END[name]
        last_day = first_day_of_month(months * (np.floor(months_since_1970(parts[TIME]) / months) + 1)) - 1
        if periods is not None and periods.unit == "business day":
            parts[name] = periods.period_of(last_day) - period
        else:
            parts[name] = last_day - np.floor(parts[TIME])
    return [parts[name] for name in names]
