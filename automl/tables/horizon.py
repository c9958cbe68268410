"""Reads the forecast horizon that the user has given, or chooses one."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.printing import counted
from game.errors import InputError
from game.history.calendar import DAYS_A_YEAR, Calendar

_USUAL_SHARE = 0.25
"""The default horizon is the time spanned by this share of the rows, taken from the latest."""
_LONGEST_USUAL = {"day": 91, "business day": 65, "week": 52, "month": 24, "quarter": 8, "year": 8}
"""The most periods in the default horizon of series that have no other inputs."""
_SPAN = re.compile(r"(\d+\.?\d*) ?([a-z ]+?)s?")
_DAYS_IN = {
    **dict.fromkeys(("sec", "second"), 1 / 86_400),
    **dict.fromkeys(("min", "minute"), 1 / 1440),
    **dict.fromkeys(("h", "hour"), 1 / 24),
    **dict.fromkeys(("d", "day"), 1.0),
    "business day": 7 / 5,
    **dict.fromkeys(("w", "week"), 7.0),
    "half month": DAYS_A_YEAR / 24,
    "month": DAYS_A_YEAR / 12,
    "quarter": DAYS_A_YEAR / 4,
    **dict.fromkeys(("y", "year"), DAYS_A_YEAR),
}
_PERIODS = ("period", "step")
_NEARLY_A_PERIOD = 0.9
"""A number of days that is this share of a period means one period, as 28 days do for monthly rows."""
_YEARS = range(1000, 3000)


def plain_horizon(given: Any) -> Any:
    """Return a forecast horizon in a form that JSON can store: a number, or a span as text such as "28D"."""
    if isinstance(given, timedelta | np.timedelta64):
        return f"{pd.Timedelta(given) / pd.Timedelta(days=1):.10f} days"
    with suppress(ValueError):
        return float(given) if isinstance(given, str | np.number) else given
    return given


def span_in(given: Any) -> tuple[float, str] | None:
    """Return the count and the unit of a span such as `28D` or `6 months`, or None if it is no such span."""
    found = _SPAN.fullmatch(str(given).strip().lower())
    if found and float(found[1]) > 0 and (found[2] in _DAYS_IN or found[2] in _PERIODS):
        return float(found[1]), found[2]
    return None


def days_in(given: Any, period_days: float) -> float:
    """Return the days in a valid horizon. A bare number is days, and a period lasts `period_days`."""
    count, unit = span_in(given) or (float(given), "day")
    return count * _DAYS_IN.get(unit, period_days)


def with_horizon(calendar: Calendar, given: Any, counts_periods: bool, latest: float) -> Calendar:
    """Return the calendar with the user's horizon, which is a span or a bare number.

    A bare number counts periods if `counts_periods`, days for dates, and otherwise the column's own units.
    `latest` is the table's latest time.
    """
    if isinstance(given, Real):
        count = float(given)
        if counts_periods:
            return _with_periods(calendar, count)
        is_under_a_period = count < _NEARLY_A_PERIOD * calendar.period_length
        if calendar.is_date and calendar.is_regular and is_under_a_period and count.is_integer():
            calendar = _with_periods(calendar, count)
            warn(
                f"A horizon of {counted(int(count), 'day')} would end before the next row, so it is read as "
                f"{horizon_text(calendar)}; to say so, give horizon={horizon_text(calendar)!r}."
            )
            return calendar
        return calendar.with_span(count)
    span = span_in(given)
    if span is None:
        raise InputError(f'The horizon cannot be {given!r}; give a number, or a span such as "6 months".')
    count, unit = span
    if unit in _PERIODS:
        return _with_periods(calendar, count)
    if calendar.is_date:
        return calendar.with_span(count * _DAYS_IN[unit])
    if int(latest) in _YEARS:
        has_decimal_years = calendar.period_length < 1
        if unit in ("y", "year") or (has_decimal_years and unit in ("month", "quarter")):
            return calendar.with_span(count * _DAYS_IN[unit] / DAYS_A_YEAR)
    raise InputError(
        f"The time column has no dates, so the horizon cannot be {given!r}; give a number in the column's "
        'units, or a span such as "6 periods".'
    )


def _with_periods(calendar: Calendar, count: float) -> Calendar:
    return calendar.with_span(count * calendar.period_length)


def with_usual_horizon(calendar: Calendar, times: np.ndarray, has_only_series: bool) -> Calendar:
    """Return the calendar with the default horizon, which is as long as the latest quarter of the rows.

    A table with other inputs is often predicted far ahead. Series alone are not, so their horizon is capped.
    """
    latest = times.max()
    start = min(times[times < latest].max(), np.quantile(times, 1 - _USUAL_SHARE, method="lower"))
    calendar = calendar.with_span(float(latest - start))
    if not (has_only_series and calendar.is_regular and calendar.is_date):
        return calendar
    week = round(7 / calendar.period_length)
    longest = week if calendar.period_length < 1 else _LONGEST_USUAL.get(calendar.period_name, 26)
    return replace(calendar, horizon=min(calendar.horizon, longest))


def require_history(calendar: Calendar, given: Any, times: np.ndarray) -> None:
    """Raise an error if the horizon is longer than the table, since no forecast that far can be tested."""
    history = calendar.with_span(float(np.ptp(times)))
    if calendar.span > history.span:
        half = horizon_text(calendar.with_span(history.span / 2))
        said, meant = given if isinstance(given, str) else f"{given:g}", horizon_text(calendar)
        subject = f"The horizon {said}" if said == meant else f"The horizon {said} means {meant}, which"
        raise InputError(f"{subject} is longer than the table; give more history, or {half!r} at most.")


def horizon_text(calendar: Calendar) -> str:
    """Return the horizon in words that can be given as a horizon, such as `6 months`."""
    if not calendar.is_date:
        return f"{calendar.span:.6g}"
    if calendar.period_name != "period":
        return counted(calendar.horizon, calendar.period_name).replace(",", "")
    if calendar.unit == "month":
        return f"{calendar.horizon * calendar.step:.0f} months"
    unit = next((each for each in ("day", "hour", "minute") if calendar.span >= _DAYS_IN[each]), "second")
    count = f"{calendar.span / _DAYS_IN[unit]:.4g}"
    return f"{count} {unit}" if count == "1" else f"{count} {unit}s"
