"""Infers, for a table with a time column, which columns identify a series, and the forecast horizon."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from automl.tables.fields import Field
from automl.tables.names import name_or_position
from game.errors import InputError
from game.history.calendar import Calendar
from game.history.frequency import infer_calendar

_USUAL_HORIZON = 0.25
"""The default forecast horizon is the time spanned by this share of the rows, taken from the latest."""
_MOST_KEYS = 3
"""The most columns that are combined when inferring which columns identify a time series."""
_LEAST_POINTS = 3
"""The fewest rows that inferred time series must have on average."""
_LEAST_FILLED = 0.4
"""The least share of all time points at which inferred time series must have a row, on average."""
_LEAST_UNIQUE = 0.98
"""The least ratio of distinct (series, time) pairs to rows for some columns to identify the series."""
_MOST_CANDIDATES = 12
_MOST_ROWS = 100_000
_SPAN = re.compile(r"(\d+\.?\d*) ?([a-z]+?)s?")
_DAYS_IN = {"min": 1 / 1440, "minute": 1 / 1440, "month": 30.44, "quarter": 91.32, "year": 365.25}
_DAYS_IN |= {"h": 1 / 24, "hour": 1 / 24, "d": 1, "day": 1, "w": 7, "week": 7, "y": 365.25}


@dataclass(frozen=True)
class Timeline:
    """A table's time column, the columns that identify each time series, and the forecast horizon."""

    column: str
    series: tuple[str, ...]
    calendar: Calendar

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Timeline":
        if "calendar" in stored:
            calendar = Calendar(**stored["calendar"])
        else:  # Releases up to 0.3 stored no frequency.
            calendar = Calendar("day" if stored["is_date"] else "number", is_regular=False)
            calendar = calendar.with_span(stored["horizon"])
        return Timeline(stored["column"], tuple(stored["series"]), calendar)

    @property
    def description(self) -> str:
        series = f"a series for each {', '.join(map(repr, self.series))}" if self.series else "one series"
        unit = " days" if self.calendar.is_date else ""
        return f"{self.column!r}; {series}; a horizon of {self.calendar.span:.4g}{unit}"


def timeline_of(
    time: Field,
    columns: dict[Field, np.ndarray],
    names: Sequence[str],
    series: Sequence[Any] | None,
    horizon: Any,
) -> Timeline:
    """Return the table's timeline, inferring the series columns and the horizon where they are None.

    `columns` maps each field to its first encoded column, and `names` lists all the input columns.
    """
    times = columns[time]
    others = {field: own for field, own in columns.items() if field != time}
    if series is None:
        keys = _inferred_series(
            times, {field.name: own for field, own in others.items() if _can_name(field, own)}
        )
    else:
        wanted = {name_or_position(str(name), names) for name in series}
        unfit = wanted & {
            field.name for field, own in columns.items() if field not in others or not _can_name(field, own)
        }
        if unfit:
            raise InputError(
                f"The column {min(unfit)!r} cannot name a series; give categories or whole numbers."
            )
        keys = [field.name for field in others if field.name in wanted]
    codes = np.zeros(len(times), dtype=int)
    for field, own in others.items():
        if field.name in keys:
            codes = pd.factorize(codes * len(times) + pd.factorize(own, use_na_sentinel=False)[0])[0]
    calendar = infer_calendar(times, time.kind == "date", codes)
    return Timeline(time.name, tuple(keys), calendar.with_span(_horizon(horizon, times, calendar.is_date)))


def _can_name(field: Field, values: np.ndarray) -> bool:
    """Return whether a column could identify a time series: it has category levels or only whole numbers."""
    return bool(field.levels) or (field.kind == "number" and not (values % 1 > 0).any())


def _inferred_series(times: np.ndarray, columns: dict[str, np.ndarray]) -> list[str]:
    """Return the names of up to three columns that together identify the table's time series.

    Columns are added greedily until nearly every pair of a series and a time has one row, while the series stay
    long enough. The list is empty if the table is one series, or if no such columns are found.
    """
    rows = np.argsort(times, kind="stable")[-_MOST_ROWS:]
    moments = pd.factorize(times[rows])[0]
    keys = np.zeros(len(rows), dtype=int)
    chosen: list[str] = []
    most = len(rows) / max(_LEAST_POINTS, _LEAST_FILLED * (moments.max() + 1))
    coded = {name: pd.factorize(own[rows], use_na_sentinel=False)[0] for name, own in columns.items()}
    candidates = [name for name, own in coded.items() if own.max() < most]
    coded = {name: coded[name] for name in candidates[:_MOST_CANDIDATES]}

    def points(keys: np.ndarray) -> int:
        return len(pd.unique(keys * len(rows) + moments))

    while points(keys) < _LEAST_UNIQUE * len(rows):
        crosses = {
            name: pd.factorize(keys * len(rows) + own)[0] for name, own in coded.items() if name not in chosen
        }
        crosses = {name: own for name, own in crosses.items() if own.max() < most}
        if len(chosen) == _MOST_KEYS or not crosses:
            return []
        chosen.append(max(crosses, key=lambda name: (points(crosses[name]), -crosses[name].max())))
        keys = crosses[chosen[-1]]
    return chosen


def _horizon(given: Any, times: np.ndarray, is_date: bool) -> float:
    """Return the forecast horizon in the time column's units: the user's, once checked, or else the default."""
    if given is None:
        earlier = times[times < times.max()]
        return float(times.max() - min(earlier.max(), np.quantile(times, 1 - _USUAL_HORIZON, method="lower")))
    if not (isinstance(given, Real) or is_date):
        raise InputError(f"The time column has no dates, so the horizon cannot be {given!r}; give a number.")
    horizon = float(given) if isinstance(given, Real) else days_in(given)
    if horizon > np.ptp(times):
        raise InputError(f"The horizon {given} is longer than the table; give {np.ptp(times) / 2:.4g} at most.")
    return horizon


def days_in(span: Any) -> float:
    """Return the number of days in a time span such as `28D` or `6 months`, or NaN if it cannot be parsed."""
    found = _SPAN.fullmatch(str(span).strip().lower())
    return float(found[1]) * _DAYS_IN.get(found[2], np.nan) if found else np.nan
