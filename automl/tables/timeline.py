"""What a table's time column means: which columns name a series, and how far ahead predictions will be."""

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

_USUAL_HORIZON = 0.25
"""Unless the user says, predictions reach as far ahead as the latest quarter of the rows does."""
_MOST_KEYS, _LEAST_POINTS, _LEAST_FILLED, _LEAST_UNIQUE = 3, 3, 0.4, 0.98
_MOST_CANDIDATES, _MOST_ROWS = 12, 100_000
_SPAN = re.compile(r"(\d+\.?\d*) ?([a-z]+?)s?")
_DAYS_IN = {"min": 1 / 1440, "minute": 1 / 1440, "month": 30.44, "quarter": 91.32, "year": 365.25}
_DAYS_IN |= {"h": 1 / 24, "hour": 1 / 24, "d": 1, "day": 1, "w": 7, "week": 7, "y": 365.25}


@dataclass(frozen=True)
class Timeline:
    column: str
    series: tuple[str, ...]
    horizon: float
    """It is in the column's units, which for a date are days."""
    is_date: bool

    @property
    def description(self) -> str:
        series = f"a series for each {', '.join(map(repr, self.series))}" if self.series else "one series"
        return f"{self.column!r}; {series}; a horizon of {self.horizon:.4g}{' days' * self.is_date}"


def timeline_of(
    time: Field,
    columns: dict[Field, np.ndarray],
    names: Sequence[str],
    series: Sequence[Any] | None,
    horizon: Any,
) -> Timeline:
    """Return the timeline, inferring what the user has not said. `columns` has each field's first column."""
    times, others = columns[time], {field: own for field, own in columns.items() if field != time}
    if series is None:
        keys = _inferred_series(
            times, {field.name: own for field, own in others.items() if _can_name(field, own)}
        )
    else:
        wanted = {name_or_position(str(name), names) for name in series}
        if unfit := wanted & {
            field.name for field, own in columns.items() if field not in others or not _can_name(field, own)
        }:
            raise InputError(
                f"The column {min(unfit)!r} cannot name a series; give categories or whole numbers."
            )
        keys = [field.name for field in others if field.name in wanted]
    return Timeline(time.name, tuple(keys), _horizon(horizon, times, time.kind == "date"), time.kind == "date")


def _can_name(field: Field, values: np.ndarray) -> bool:
    return bool(field.levels) or (field.kind == "number" and not (values % 1 > 0).any())


def _inferred_series(times: np.ndarray, columns: dict[str, np.ndarray]) -> list[str]:
    """Return the fewest columns that give each series one row a time, and a row at most times; or else none."""
    rows = np.argsort(times, kind="stable")[-_MOST_ROWS:]
    moments, keys, chosen = pd.factorize(times[rows])[0], np.zeros(len(rows), dtype=int), list[str]()
    most = len(rows) / max(_LEAST_POINTS, _LEAST_FILLED * (moments.max() + 1))
    coded = {name: pd.factorize(own[rows], use_na_sentinel=False)[0] for name, own in columns.items()}
    coded = dict([pair for pair in coded.items() if pair[1].max() < most][:_MOST_CANDIDATES])

    def points(keys: np.ndarray) -> int:
        return len(pd.unique(keys * len(rows) + moments))

    while points(keys) < _LEAST_UNIQUE * len(rows):
        crosses = {
            name: pd.factorize(keys * len(rows) + own)[0] for name, own in coded.items() if name not in chosen
        }
        if len(chosen) == _MOST_KEYS or not (
            crosses := {name: own for name, own in crosses.items() if own.max() < most}
        ):
            return []
        chosen.append(max(crosses, key=lambda name: (points(crosses[name]), -crosses[name].max())))
        keys = crosses[chosen[-1]]
    return chosen


def _horizon(given: Any, times: np.ndarray, is_date: bool) -> float:
    if given is None:
        earlier = times[times < times.max()]
        return float(times.max() - min(earlier.max(), np.quantile(times, 1 - _USUAL_HORIZON, method="lower")))
    if not (isinstance(given, Real) or is_date):
        raise InputError(f"The time column has no dates, so the horizon cannot be {given!r}; give a number.")
    if (horizon := float(given) if isinstance(given, Real) else days_in(given)) > np.ptp(times):
        raise InputError(f"The horizon {given} is longer than the table; give {np.ptp(times) / 2:.4g} at most.")
    return horizon


def days_in(span: Any) -> float:
    """Return the days in a span such as 28D or 6 months, or NaN if it is none."""
    found = _SPAN.fullmatch(str(span).strip().lower())
    return float(found[1]) * _DAYS_IN.get(found[2], np.nan) if found else np.nan
