"""Infers a table's calendar from its times."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from game.history.calendar import DAYS_A_YEAR, FIRST_MONDAY, Calendar, day_of_month
from game.program.calendar import days_to_month_end, first_day_of_month, months_since_1970

SECONDS_A_DAY = 86_400
_MINUTES = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720)
_USUAL_STEPS = (*(minutes / 1440 for minutes in _MINUTES), 1.0, 7.0, 14.0)
"""The lengths of period, in days, to which stamps that are a little early or late are rounded."""
_NEAR = 0.15
"""A distance between times matches a length of period if they differ by at most this share."""
_MOST_EXCEPTIONS = 0.02
"""The share of the times that may be off the grid, or share a period with another time of their series."""
_LEAST_FILLED = 0.2
"""The least share of a grid's periods that must have a row."""
_MOST_ROWS = 200_000
"""About the most rows whose distances within a series are measured."""
_MOST_DAYS_APART = 5
_LAST_DAYS = 3
"""A row is dated at a month's end if at most so many days follow, as after the last business day."""


def infer_calendar(times: np.ndarray, is_date: bool, series: np.ndarray | None = None) -> Calendar:
    """Return the calendar of these times, with a horizon of one period.

    `series` has a code for each row's series. With it, rows that are stamped a little early or late are seen to
    come once a period.

    >>> infer_calendar(np.array([30.0, 58, 89, 119]), is_date=True).period_name
    'month'
    """
    moments = np.unique(times)
    if len(moments) < 2:
        return Calendar("day" if is_date else "number", is_regular=False)
    neighbours = [(moments[:-1], moments[1:])]
    if series is not None:
        neighbours.insert(0, _neighbours_in_series(times, series))
    for earlier, later in neighbours:
        if len(earlier):
            for calendar in _candidates(moments, float(np.median(later - earlier)), is_date):
                distances = calendar.period_of(later) - calendar.period_of(earlier)
                if np.mean(distances == 0) <= _MOST_EXCEPTIONS and _comes_each_period(calendar, moments):
                    return calendar
    return _sparse_grid(moments, is_date)


def _neighbours_in_series(times: np.ndarray, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the earlier and the later of each two successive distinct times of a series."""
    is_drawn = series % (len(times) // _MOST_ROWS + 1) == 0
    times, series = times[is_drawn], series[is_drawn]
    order = np.lexsort((times, series))
    times, series = times[order], series[order]
    follows = (series[1:] == series[:-1]) & (times[1:] > times[:-1])
    return times[:-1][follows], times[1:][follows]


def _comes_each_period(calendar: Calendar, moments: np.ndarray) -> bool:
    """Return whether most periods that have a row are directly followed by another that has."""
    distances = np.diff(np.unique(calendar.period_of(moments)))
    return len(distances) > 0 and np.mean(distances == 1) >= 0.5


def _candidates(moments: np.ndarray, distance: float, is_date: bool) -> Iterator[Calendar]:
    """Yield the calendars whose periods are about `distance` long, the most natural first."""
    if not is_date:
        yield _numbered(moments, distance)
        return
    months = distance / (DAYS_A_YEAR / 12)
    if abs(months - round(months)) <= _NEAR and round(months) and not _drifts_through_months(moments, distance):
        yield months_of(moments, round(months))
    if abs(2 * months - 1) <= _NEAR and (np.diff(np.floor(moments)) % 14).any():
        yield from _half_months(moments)
    if abs(distance - 1) <= _NEAR and _skips_weekends(moments):
        yield Calendar("business day", offset=_median(moments % 1))
    exact = round(distance * SECONDS_A_DAY, 3) / SECONDS_A_DAY
    if exact and _is_on_grid(moments, exact):
        yield grid_of(moments, exact)
    for step in _USUAL_STEPS:
        if abs(distance / step - 1) <= _NEAR:
            yield grid_of(moments, step)
    if 1 + _NEAR < distance <= _MOST_DAYS_APART:  # Stamps at any hour, with some days missing.
        yield grid_of(moments, 1.0)


def _numbered(moments: np.ndarray, distance: float) -> Calendar:
    """Return the calendar of plain numbers, in which a time belongs to the nearest point of a grid."""
    distances = np.diff(moments)
    near = distances[np.abs(distances / distance - 1) <= _NEAR]
    # The mean is closer than the median to a step such as 1/12, when times are written with few decimals.
    step = float(f"{near.mean() if len(near) and distance % 1 else distance:.12g}")
    return Calendar("number", step, _median(moments) % step - step / 2, step / 2)


def _half_months(moments: np.ndarray) -> Iterator[Calendar]:
    """Yield the calendars of times that keep to two days of the month, which fortnights drift away from.

    A payday moves off a weekend, perhaps into another month. So the periods' boundaries are also tried a few
    days earlier and later.
    """
    dates = np.unique(np.floor(moments))
    days = np.arange(1, 32)
    counts = (day_of_month(months_since_1970(dates), days[:, None]) == dates).sum(axis=1)
    one = int(days[counts.argmax()])
    other = int(days[np.where(np.abs(np.abs(days - one) - 15) <= 2, counts, -1).argmax()])
    first_day, second_day = sorted((one, other))
    for days_late in (0, -_LAST_DAYS, _LAST_DAYS):
        calendar = Calendar("half month", first_day=first_day, second_day=second_day, days_late=days_late)
        misses = np.abs(calendar.time_of(calendar.period_of(dates)) - dates)
        if np.mean(misses == 0) >= 0.5 and np.mean(misses > _LAST_DAYS) <= _MOST_EXCEPTIONS:
            yield replace(calendar, offset=_median(moments % 1))


def _drifts_through_months(moments: np.ndarray, distance: float) -> bool:
    """Return whether times come at a fixed distance, such as four weeks, and not on one day of the month."""
    if len(moments) < 4 or (np.diff(moments) % distance).any():
        return False
    days = moments - first_day_of_month(months_since_1970(moments))
    return bool(np.ptp(days) and np.ptp(days_to_month_end(moments)))


def _skips_weekends(moments: np.ndarray) -> bool:
    return np.ptp(moments) >= 11 and bool(((np.floor(moments) - FIRST_MONDAY) % 7 < 5).all())


def _median(values: np.ndarray) -> float:
    """Return a median that is one of the values."""
    return float(np.quantile(values, 0.5, method="lower"))


def _is_on_grid(moments: np.ndarray, step: float) -> bool:
    steps = (moments - _median(moments)) / step
    return bool(np.mean(np.abs(steps - np.round(steps)) > 0.01) <= _MOST_EXCEPTIONS)


def months_of(moments: np.ndarray, step: int) -> Calendar:
    """Return the calendar with periods of `step` months, dated as these times are."""
    months = months_since_1970(moments)
    month = int(np.bincount((months % step).astype(int)).argmax())
    if _median(days_to_month_end(moments)) <= _LAST_DAYS:
        return Calendar("month", step, (month + 1) % step, _median(moments % 1), at_end=True)
    starts_period = _median(moments - first_day_of_month(months)) <= _LAST_DAYS + 1
    calendar = Calendar("month", step, month if starts_period else 0)
    return replace(calendar, offset=_median(moments - calendar.time_of(calendar.period_of(moments))))


def grid_of(moments: np.ndarray, step: float) -> Calendar:
    """Return the calendar with periods of a fixed length, whose boundaries keep away from these times.

    Days start at midnight and weeks on Monday, unless stamps lie closely on both sides of that boundary.
    """
    origin = float(FIRST_MONDAY) if step % 7 == 0 else 0.0
    calendar = Calendar("day", step, origin)
    places = np.sort(moments - calendar.time_of(calendar.period_of(moments)))
    spaces = np.diff(places, append=places[0] + step)
    widest = int(spaces.argmax())
    if widest < len(places) - 1 and spaces[widest] > step / 4:
        calendar = replace(calendar, origin=origin + float(places[widest] + spaces[widest] / 2))
        places = moments - calendar.time_of(calendar.period_of(moments))
    return replace(calendar, offset=_median(places))


def _sparse_grid(moments: np.ndarray, is_date: bool) -> Calendar:
    """Return the calendar of times that leave many periods of a grid empty, or else an irregular one."""
    distances = np.diff(moments)
    shortest = float(np.quantile(distances, 0.1, method="lower"))
    for calendar in _candidates(moments, shortest, is_date):
        periods = calendar.period_of(moments)
        is_exact = np.abs(moments - calendar.time_of(periods)) <= 0.01 * calendar.period_length
        if 1 - is_exact.mean() <= _MOST_EXCEPTIONS and len(moments) >= _LEAST_FILLED * np.ptp(periods):
            return calendar
    return Calendar("day" if is_date else "number", _median(distances), float(moments[0]), is_regular=False)
