"""Gregorian calendar dates by plain arithmetic, which works on numbers, on arrays and in a traced graph."""

from typing import Any

import numpy as np

DATE_PARTS = ("time", "month", "day", "weekday", "hour")
_DAYS_FROM_MARCH_0000 = 719_468
_DAYS_IN_400_YEARS = 146_097


def year_month_day(days: Any) -> tuple[Any, Any, Any]:
    """Return the year, month and day for days since 1 January 1970, by Howard Hinnant's `civil_from_days`.

    Years are counted from March, so that a leap day comes last, and in eras of 400 years, which are all alike.

    >>> [int(part) for part in year_month_day(11_016)]
    [2000, 2, 29]
    """
    since_march_0000 = np.floor(days) + _DAYS_FROM_MARCH_0000
    era = np.floor(since_march_0000 / _DAYS_IN_400_YEARS)
    day_of_era = since_march_0000 - era * _DAYS_IN_400_YEARS
    leap_days = np.floor(day_of_era / 1460) - np.floor(day_of_era / 36_524) + np.floor(day_of_era / 146_096)
    year_of_era = np.floor((day_of_era - leap_days) / 365)
    day_of_year = day_of_era - (365 * year_of_era + np.floor(year_of_era / 4) - np.floor(year_of_era / 100))
    months_since_march = np.floor((5 * day_of_year + 2) / 153)
    day = day_of_year - np.floor((153 * months_since_march + 2) / 5) + 1
    is_next_year = np.floor(months_since_march / 10)
    return 400 * era + year_of_era + is_next_year, months_since_march + 3 - 12 * is_next_year, day


def months_since_1970(days: Any) -> Any:
    """Return the number of the month that a time lies in, where January 1970 is 0."""
    year, month, _ = year_month_day(days)
    return 12 * (year - 1970) + month - 1


def first_day_of_month(months: Any) -> Any:
    """Return the days since 1970 at which a month starts, by Howard Hinnant's `days_from_civil`.

    >>> int(first_day_of_month(2))
    59
    """
    since_march_0000 = months + (12 * 1970 - 2)
    year = np.floor(since_march_0000 / 12)
    day_of_year = np.floor((153 * (since_march_0000 - 12 * year) + 2) / 5)
    leap_days = np.floor(year / 4) - np.floor(year / 100) + np.floor(year / 400)
    return 365 * year + leap_days + day_of_year - _DAYS_FROM_MARCH_0000


def days_to_month_end(days: Any) -> Any:
    """Return how many days of its month follow a date, which is 0 on the last day."""
    return first_day_of_month(months_since_1970(days) + 1) - 1 - np.floor(days)


def date_parts(seconds: Any) -> dict[str, Any]:
    """Return the `DATE_PARTS` of a time in seconds since 1970. `time` is in days, and Monday is weekday 0."""
    time = seconds / 86_400
    days = np.floor(time)
    _, month, day = year_month_day(days)
    minutes = np.floor((seconds - days * 86_400) / 60)
    hour = np.floor(minutes / 60) + remainder(minutes, 60) / 60
    return dict(zip(DATE_PARTS, (time, month, day, remainder(days + 3, 7), hour), strict=True))


def remainder(values: Any, divisor: float) -> Any:
    return values - divisor * np.floor(values / divisor)
