"""Makes the rows of a forecast: every series of the training table, in each period of the horizon."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from automl.tables.fields import Field
from automl.tables.schema import Schema
from automl.tables.timeline import KnownSeries, Timeline
from game.history.calendar import Calendar
from game.history.frequency import SECONDS_A_DAY

_PAUSES = 2
"""A series has ended if it has been silent for the horizon, and for so many times its longest pause."""
_USUAL_SHARE_OF_SERIES = 0.9
"""A series with few rows has shown no pause yet, so it may pause as long as this share of the series has."""


@dataclass(frozen=True, eq=False)
class FutureRows:
    labels: pd.DataFrame
    """Each row's keys and time, in the user's own types."""
    values: np.ndarray
    """The encoded rows. The inputs that the model does not know yet are NaN."""
    ended: int
    """How many series ended long before the table did. They continue from their own last row."""


def future_rows(schema: Schema, timeline: Timeline, known: KnownSeries, calendar: Calendar) -> FutureRows:
    """Return a row for each series and each period in the horizon of `calendar`, ordered by series and time."""
    end = known.last_periods.max()
    pauses = np.maximum(known.longest_pauses, np.quantile(known.longest_pauses, _USUAL_SHARE_OF_SERIES))
    has_ended = end - known.last_periods > np.maximum(timeline.calendar.horizon, _PAUSES * pauses)
    origins = np.where(has_ended, known.last_periods, end)
    # A horizon that would lie wholly in closed periods, such as a weekend, begins after them.
    openings = np.flatnonzero(np.tile(known.is_open, 2))
    phases = (origins.astype(int) + 1) % len(known.is_open)
    closed = openings[openings.searchsorted(phases)] - phases
    origins = origins + np.where(closed >= calendar.horizon, closed, 0)
    periods = origins[:, None] + np.arange(1, calendar.horizon + 1)
    series, steps = np.nonzero(known.is_open[periods.astype(int) % len(known.is_open)])
    distinct, moments = np.unique(periods[series, steps], return_inverse=True)

    field = next(each for each in schema.fields if each.name == timeline.column)
    written, encoded = _times(field, timeline, calendar.time_of(distinct))
    exists = written.notna().to_numpy()[moments]
    series, moments = series[exists], moments[exists]

    values = np.full((len(series), len(schema.columns)), np.nan)
    values[:, schema.places[field.name]] = encoded[moments]
    values[:, schema.places_of(known.names)] = known.values[series]
    labels = {
        name: pd.Series(keys, dtype=object).astype(dtype).array[series]
        for name, keys, dtype in zip(known.key_names, known.keys, known.key_dtypes, strict=True)
    }
    labels[field.name] = written.array[moments]
    return FutureRows(pd.DataFrame(labels), values, int(has_ended.sum()))


def _times(field: Field, timeline: Timeline, times: np.ndarray) -> tuple[pd.Series, np.ndarray]:
    """Return times as the user writes them, and as the model reads them."""
    if field.kind != "date":
        return timeline.format.numbers(times), times[:, None]
    microseconds = np.round(times * SECONDS_A_DAY * 1000).astype("int64") * 1000
    dates = pd.DatetimeIndex(microseconds.astype("datetime64[us]"))
    return timeline.format.dates(dates), np.column_stack(field.encode(pd.Series(dates)))
