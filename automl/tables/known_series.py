"""Records the series of a training table, so that a model can make the rows of their forecast by itself."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from automl.tables.cells import text_of
from automl.tables.schema import Schema
from automl.tables.series_keys import series_codes
from automl.tables.timeline import KnownSeries, Timeline
from game.history.calendar import Calendar

_LEAST_CYCLES = 3
_LEAST_FILLED = 0.8
"""A period is closed if it has no row in so many cycles, while the others have one this often."""


def known_series(
    schema: Schema, timeline: Timeline, keys: pd.DataFrame, values: np.ndarray, remembered: Collection[str]
) -> KnownSeries:
    """Return the series of these rows, given their key columns as the user has them and their encoded values.

    Those of the inputs in `remembered` that never change within a series are recorded too.
    """
    periods = timeline.calendar.period_of(values[:, schema.places[timeline.column].start])
    series = series_codes(values[:, schema.places_of(timeline.series)].T, len(values))
    order = np.argsort(series * (np.ptp(periods) + 1) + periods, kind="stable")
    is_last = np.append(np.diff(series[order]) != 0, True)
    lasts = order[is_last]
    pauses = np.where(is_last, 1, np.diff(periods[order], append=0))
    longest_pauses = np.maximum.reduceat(pauses, np.append(0, np.flatnonzero(is_last)[:-1] + 1))

    def is_static(name: str) -> bool:
        own = values[:, schema.places[name].start]
        return np.array_equal(own, own[lasts][series], equal_nan=True)

    names = [
        field.name
        for field in schema.fields
        if field.name in timeline.series or (field.name in remembered and is_static(field.name))
    ]
    return KnownSeries(
        tuple(keys.columns),
        tuple(map(str, keys.dtypes)),
        tuple(tuple(map(_plain, column.iloc[lasts].tolist())) for _, column in keys.items()),
        tuple(names),
        values[lasts][:, schema.places_of(names)],
        periods[lasts],
        longest_pauses,
        _open_periods(timeline.calendar, np.unique(periods).astype(int)),
    )


def joined_series(parts: Sequence[KnownSeries], schema: Schema) -> KnownSeries:
    """Return the series of several chunks of one table. An input is remembered only if all chunks have it."""
    names = tuple(name for name in parts[0].names if all(name in part.names for part in parts))
    places = schema.places_of(names)
    # One chunk may have the hours of a week, and one with less history only those of a day.
    cycle = max(len(part.is_open) for part in parts)
    return replace(
        parts[0],
        keys=tuple(tuple(chain(*keys)) for keys in zip(*(part.keys for part in parts), strict=True)),
        names=names,
        values=np.vstack([part.values[:, np.isin(schema.places_of(part.names), places)] for part in parts]),
        last_periods=np.concatenate([part.last_periods for part in parts]),
        longest_pauses=np.concatenate([part.longest_pauses for part in parts]),
        is_open=reduce(np.logical_or, [np.resize(part.is_open, cycle) for part in parts]),
    )


def _plain(key: Any) -> Any:
    """Return a key as a value that JSON can hold."""
    if pd.api.types.is_scalar(key) and pd.isna(key):
        return None
    key = key.item() if isinstance(key, np.generic) else key
    return key if isinstance(key, str | int | float) else text_of(key)


def _open_periods(calendar: Calendar, periods: np.ndarray) -> np.ndarray:
    """Return for each period of a year, a week or a day whether it has rows, as a shop's Sundays may not."""
    for season in reversed(calendar.seasons):
        if season.name != "month" and season.length.is_integer():
            cycles = (np.ptp(periods) + 1) / season.length
            counts = np.bincount(periods % season.lag(), minlength=season.lag())
            if cycles >= _LEAST_CYCLES and counts[counts > 0].mean() >= _LEAST_FILLED * int(cycles):
                return counts > 0
    return np.ones(1, dtype=bool)
