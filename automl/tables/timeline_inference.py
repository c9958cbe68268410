"""Infers the timeline of a table with a time column: its series, its calendar and its horizon."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.printing import counted, listed
from automl.tables.cells import key_of
from automl.tables.examples import Examples
from automl.tables.fields import Field
from automl.tables.horizon import require_history, with_horizon, with_usual_horizon
from automl.tables.inputs import FitInputs
from automl.tables.names import found_as, name_or_position
from automl.tables.reading import Expected
from automl.tables.series_keys import (
    MOST_REPEATS,
    can_name_series,
    codes_of,
    crossed,
    infer_series,
    repeated_share,
)
from automl.tables.stray_times import stray_times
from automl.tables.target import is_missing
from automl.tables.time_format import TimeFormat
from automl.tables.timeline import Timeline
from automl.tables.zones import local_times
from game.errors import InputError
from game.history.frequency import infer_calendar

_MOST_NAMED = 5


@dataclass(frozen=True, eq=False)
class TimedRows:
    """The rows of a table that have a target and a weight, with their times."""

    field: Field
    rows: np.ndarray
    times: np.ndarray

    @staticmethod
    def of(examples: Examples) -> "TimedRows | None":
        """Return None if the time column is no input, has been given another kind, or is constant."""
        if examples.times is None or examples.times.name not in examples.frame.columns:
            return None
        assert examples.moments is not None  # Reading them raises an error if a time is missing.
        said = examples.expected.get(str(examples.times.name), Expected(None))
        field = examples.rules.field_of(examples.times, None, said)
        if field.kind in ("category", "text"):
            return None
        rows = np.flatnonzero(examples.weighed & ~is_missing(examples.answers))
        times = replace(field, parts=field.parts[:1]).encode(examples.times)[0][rows]
        return TimedRows(field, rows, times) if len(rows) and np.ptp(times) else None

    @property
    def is_date(self) -> bool:
        return self.field.kind == "date"


def with_timeline(examples: Examples, given: FitInputs) -> Examples:
    """Return the examples with their timeline, and without any rows whose times are strays."""
    examples, timed = without_stray_times(examples)
    return replace(examples, timeline=timeline_of(examples, timed, given), is_forecast=given.is_forecast)


def without_stray_times(examples: Examples, warns: bool = True) -> tuple[Examples, TimedRows | None]:
    """Return the examples and their times without the rows that lie far from all others, with a warning."""
    timed = TimedRows.of(examples)
    if timed is None:
        return examples, None
    is_early, is_stray = stray_times(timed.times, timed.is_date)
    # A log of events often begins with a trickle.
    if is_early.any() and infer_calendar(timed.times[~is_early & ~is_stray], timed.is_date).is_regular:
        is_stray |= is_early
    rows = timed.rows[is_stray]
    if not len(rows):
        return examples, timed
    if warns:
        _warn_of_strays(examples, rows)
    passed_over = np.zeros(len(examples.frame), dtype=bool)
    passed_over[rows] = True
    if examples.passed_over is not None:
        passed_over |= examples.passed_over
    timed = TimedRows(timed.field, timed.rows[~is_stray], timed.times[~is_stray])
    return replace(examples, passed_over=passed_over), timed if np.ptp(timed.times) else None


def _warn_of_strays(examples: Examples, rows: np.ndarray) -> None:
    assert examples.times is not None
    named = [int(row) + 1 for row in examples.frame.index[rows[:_MOST_NAMED]]]
    numbers = listed(named, _MOST_NAMED, count=len(rows))
    place = f"rows {numbers}" if len(rows) > 1 else f"row {numbers}"
    first = key_of(examples.times.iloc[rows[0]]).removesuffix(" 00:00:00")
    advice = f"far from all the others, so {counted(len(rows), 'row')} will be left out; correct the time."
    warn(
        f"The time column {examples.times.name!r} has {first} in {place}, {advice}",
        f"The time column {examples.times.name!r} has a time in {place}, {advice}",
    )


def timeline_of(examples: Examples, timed: TimedRows | None, given: FitInputs) -> Timeline | None:
    """Return the table's timeline, inferring what the user has not given, or None if it can have none."""
    if timed is None:
        if given.is_forecast and given.version.reads_series:
            raise InputError(
                f"Series and a horizon need {given.time_column!r} as an input of dates or numbers that vary; "
                "give rows of several times, and neither --ignore it nor give it another --type."
            )
        return None
    times, name = timed.times, timed.field.name
    series = series_of(examples, timed, given)
    keys = crossed((codes_of(examples.frame[each].iloc[timed.rows]) for each in series), len(times))
    calendar = infer_calendar(times, timed.is_date, keys if series else None)
    is_series = calendar.is_regular and repeated_share(keys, calendar.period_of(times)) <= MOST_REPEATS
    written = _format_of(examples, timed)
    if given.horizon is None:
        has_only_series = is_series and examples.frame.shape[1] == 1 + len(series)
        calendar = with_usual_horizon(calendar, times, has_only_series)
    elif given.version.reads_series or isinstance(given.horizon, str):
        calendar = with_horizon(calendar, given.horizon, written.counts_periods, times.max())
        require_history(calendar, given.horizon, times)
    else:
        calendar = calendar.with_span(given.horizon)
    return Timeline(name, series, calendar, written, is_series)


def series_of(examples: Examples, timed: TimedRows, given: FitInputs) -> tuple[str, ...]:
    """Return the columns that identify a series: the user's, those of a refitted model, or inferred ones."""
    frame = examples.frame
    if examples.key_counts is not None:
        return tuple(examples.key_counts)
    if given.series is not None:
        names = {_named_key(each, examples, given) for each in given.series}
        return tuple(name for name in frame.columns if name in names)
    earlier = given.like.timeline if given.like else None
    if earlier and earlier.series:
        return earlier.series
    exposures = [name for name, said in examples.expected.items() if said.is_exposure]
    others = frame.drop(columns=[timed.field.name, *exposures])
    others = others if len(timed.rows) == len(frame) else others.iloc[timed.rows]
    return infer_series(others, timed.times, timed.is_date)


def _named_key(named: str, examples: Examples, given: FitInputs) -> str:
    """Return the name of a column that the user says identifies series, or raise an error if it cannot."""
    roles: dict[str, list[Any]] = {
        "the groups, which validation keeps apart, while it must see each series' past": [given.groups],
        "the weights": [given.weights],
        "the target": [given.target, given.answers],
        "ignored": list(given.ignore),
    }
    for role, columns in roles.items():
        if found_as([named], [each for each in columns if isinstance(each, str)]):
            raise InputError(f"The column {named!r} cannot both name a series and be {role}; keep one role.")
    assert examples.times is not None
    name = name_or_position(named, list(examples.frame.columns))
    if name == examples.times.name or not can_name_series(examples.frame[name]):
        raise InputError(f"The column {name!r} cannot name a series; give categories or whole numbers.")
    return name


def _format_of(examples: Examples, timed: TimedRows) -> TimeFormat:
    assert examples.times is not None
    written, parsed = examples.time_cells or (examples.times, examples.times)
    if not timed.is_date:
        return TimeFormat.of_numbers(written)
    dates = local_times(parsed, timed.field.zone, has_hours=False)
    style = examples.spelling.styles.get(timed.field.name)
    return TimeFormat.of_dates(
        written, pd.DatetimeIndex(dates).tz_localize(None), style.choice if style else ""
    )
