"""The calendar of a table: how its times map to whole period numbers, and which seasons it can have.

A time is a float64: days since 1970 for dates, and otherwise the user's own number. The methods that take times
or periods use plain arithmetic, so they work on numbers, on arrays and in a traced graph.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from game.program.calendar import first_day_of_month, months_since_1970, remainder

Unit = Literal["number", "day", "business day", "half month", "month"]
DAYS_A_YEAR = 365.2425
FIRST_MONDAY = 4
"""5 January 1970, in days since 1970."""
_MEAN_DAYS = {
    "number": 1.0,
    "day": 1.0,
    "business day": 7 / 5,
    "half month": DAYS_A_YEAR / 24,
    "month": DAYS_A_YEAR / 12,
}
_SEASON_DAYS = {"day": 1.0, "week": 7.0, "month": DAYS_A_YEAR / 12, "year": DAYS_A_YEAR}
_NAMES = {
    ("day", 1): "day",
    ("day", 7): "week",
    ("day", 1 / 24): "hour",
    ("day", 1 / 1440): "minute",
    ("business day", 1): "business day",
    ("half month", 1): "half month",
    ("month", 1): "month",
    ("month", 3): "quarter",
    ("month", 12): "year",
}
_SHORTEST_MONTH = 28
_SLACK = 1e-6
"""A time that is this share of a period before a boundary is on it. Rounding errors are far smaller."""


def day_of_month(months: Any, day: Any) -> Any:
    """Return the date of a day in each month since 1970, or of the month's last day if it has too few."""
    return np.minimum(first_day_of_month(months) + day, first_day_of_month(months + 1)) - 1


@dataclass(frozen=True)
class Season:
    """A cycle that a series may follow."""

    name: str
    """`day`, `week`, `month` or `year`."""
    length: float
    """The periods in one cycle. It need not be whole: a year has 52.18 weeks."""

    def lag(self, cycles: int = 1) -> int:
        """Return the whole number of periods that is nearest to so many cycles."""
        return round(cycles * self.length)


@dataclass(frozen=True)
class Calendar:
    """The periods of a table's time column, and how many of them lie ahead in a forecast.

    >>> months = Calendar("month", at_end=True, horizon=6)
    >>> int(months.period_of(31.0)), int(months.period_of(58.0)), int(months.time_of(1))
    (1, 1, 58)
    >>> months.seasons
    (Season(name='year', length=12.0),)
    """

    form_name: ClassVar[str] = "calendar"

    unit: Unit = "number"
    step: float = 1.0
    """The length of a period in units: an hour is 1/24 of a day, a week 7 days and a quarter 3 months."""
    origin: float = 0.0
    """Where period 0 starts, in units."""
    offset: float = 0.0
    """How long after its period's start a row is usually dated, in the units of a time."""
    at_end: bool = False
    """Whether rows are dated on the last day of their month. `offset` then counts from that day."""
    is_regular: bool = True
    """Whether rows come once a period. If not, `step` is only the usual distance between two times."""
    horizon: int = 1
    """How many periods ahead predictions will be made."""
    exact_span: float = 0.0
    """The horizon in the units of a time, if that is not simply `horizon` periods; otherwise 0."""
    first_day: int = 0
    second_day: int = 0
    """For half months, the days of the month on which rows are dated. The 31st stands for any last day."""
    days_late: int = 0
    """For half months, how many days later than usual the periods begin, if some rows are early or late."""

    @property
    def is_date(self) -> bool:
        return self.unit != "number"

    @property
    def period_length(self) -> float:
        """The mean length of a period, in the units of a time."""
        return self.step * _MEAN_DAYS[self.unit]

    @property
    def span(self) -> float:
        """The horizon in the units of a time."""
        return self.exact_span or self.horizon * self.period_length

    @property
    def period_name(self) -> str:
        """A word such as `week` for one period, or `period` if there is none."""
        return _NAMES.get((self.unit, self.step), "period") if self.is_regular else "period"

    def with_span(self, span: float) -> "Calendar":
        """Return this calendar with a horizon that is given in the units of a time."""
        periods = span / self.period_length
        if not self.is_regular:
            return replace(self, horizon=max(1, math.ceil(periods - _SLACK)), exact_span=span)
        return replace(self, horizon=max(1, round(periods)), exact_span=0.0)

    def period_of(self, times: Any) -> Any:
        """Return the number of the period that each time lies in, as a whole float. NaN stays NaN."""
        units = times
        if self.unit == "month":
            units = months_since_1970(times)
        elif self.unit == "half month":
            units = self._half_months(times)
        elif self.unit == "business day":  # A weekend belongs to its Friday.
            days = np.floor(times) - FIRST_MONDAY
            units = 5 * np.floor(days / 7) + np.minimum(remainder(days, 7), 4)
        return np.floor((units - self.origin) / self.step + _SLACK)

    def _half_months(self, times: Any) -> Any:
        """Return the half months since 1970. Rows are dated at their start, or else one ends the month."""
        days_in_first_half = self.first_day if self.second_day >= _SHORTEST_MONTH else self.second_day - 1
        days = np.floor(times) - self.days_late
        months = months_since_1970(days)
        return 2 * months + np.minimum(np.floor((days - first_day_of_month(months)) / days_in_first_half), 1)

    def time_of(self, periods: Any) -> Any:
        """Return the time at which a row of each period is dated, as the training rows were."""
        units = self.origin + periods * self.step
        if self.unit == "business day":
            return FIRST_MONDAY + 7 * np.floor(units / 5) + remainder(units, 5) + self.offset
        if self.unit == "half month":
            day = self.first_day + (self.second_day - self.first_day) * remainder(units, 2)
            return day_of_month(np.floor(units / 2), day) + self.offset
        if self.unit != "month":
            return units + self.offset
        if self.at_end:
            return first_day_of_month(units + self.step) - 1 + self.offset
        return first_day_of_month(units) + self.offset

    @property
    def seasons(self) -> tuple[Season, ...]:
        """The cycles that have two periods or more, shortest first. Several may hold at once.

        Plain numbers have none, so their cycle has to be found in the target.
        """
        if not self.is_date:
            return ()
        lengths = {name: round(days / self.period_length, 6) for name, days in _SEASON_DAYS.items()}
        if self.period_length >= 2:  # A few weekly rows say too little about the days of a month.
            del lengths["month"]
        return tuple(Season(name, length) for name, length in lengths.items() if length >= 2)

    @property
    def has_whole_season(self) -> bool:
        """Whether the shortest season is a whole number of regular periods, which a year of weeks is not."""
        return self.is_regular and bool(self.seasons) and self.seasons[0].length.is_integer()
