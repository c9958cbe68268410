"""Forecasts every series of a model over its horizon, from what the model knows and any inputs known ahead."""

from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.model.future_rows import FutureRows, future_rows
from automl.model.model import Model
from automl.model.output_columns import output_columns
from automl.model.rows import source_name
from automl.notes import warn
from automl.printing import counted
from automl.tables.exposure import require_valid
from automl.tables.frames import as_frame
from automl.tables.horizon import horizon_text, plain_horizon, with_horizon
from automl.tables.inputs import is_path
from automl.tables.later import later_batches
from automl.tables.names import found_as
from automl.tables.reading import Reading
from automl.tables.schema import Schema
from automl.tables.series_keys import series_codes
from automl.tables.spelling.evidence import spelling_of
from automl.tables.timeline import KnownSeries, Timeline
from game.errors import InputError
from game.history.calendar import Calendar

_MOST_ROWS = 50_000_000


def forecast(model: Model, table: Any, reading: Reading, horizon: Any, interval: float | None) -> pd.DataFrame:
    """Return the keys, the time and the prediction of every series in each period of the horizon.

    `table` has the inputs that are known ahead, or is None. `horizon` replaces the model's, unless it is None.
    """
    schema = model.schema
    timeline, known = _timeline_of(model)
    if isinstance(table, Real):
        raise InputError(f"X is a table of the inputs that are known ahead; give horizon={table!r} instead.")
    calendar = _calendar(timeline, known, horizon)
    future = future_rows(schema, timeline, known, calendar)
    if not len(future.values):
        raise InputError(
            f"The clock skips the next {horizon_text(calendar)} for summer time, so there is nothing to "
            "forecast; give a longer horizon."
        )
    given = [] if table is None else _fill(future, schema, timeline, _parsed(table, schema, reading), table)
    if missing := [name for name in inputs_to_give(model) if name not in given]:
        raise _lacking(missing, future, schema, timeline, table)
    columns = output_columns(model, future.values, interval)
    if clashes := [name for name in future.labels if name in columns]:
        raise InputError(f"A forecast has its own column {clashes[0]!r}; rename yours, and fit again.")
    if future.ended:
        warn(
            f"{future.ended:,} of {len(known.last_periods):,} series ended long before the table did, so their "
            "forecasts follow their own last rows; use predict for later times."
        )
    return future.labels.assign(**columns)


def inputs_to_give(model: Model) -> list[str]:
    """Return the inputs that a forecast needs from the user: all but the time and what each series keeps."""
    timeline, known = _timeline_of(model)
    return [name for name in model.schema.places if name != timeline.column and name not in known.names]


def _timeline_of(model: Model) -> tuple[Timeline, KnownSeries]:
    timeline = model.schema.timeline
    if model.schema.related:
        raise InputError("A model of related tables needs each row's cut-off and its history; use predict.")
    if timeline is None and (name := model.settings.get("time_column")):
        raise InputError(
            f"The model only ordered its rows by {name!r}, so it cannot forecast; fit with that column as an "
            "input of dates or numbers that vary."
        )
    if timeline is None:
        raise InputError(
            "The model has no time column, so it cannot forecast; fit with time_column (--time-column)."
        )
    if timeline.known:
        return timeline, timeline.known
    if timeline.calendar.is_regular:
        raise InputError("The model has not kept its series; fit with series (--series) to forecast them.")
    raise InputError(
        f"The model knows no regular periods of {timeline.column!r} to forecast; give the times to predict. "
        "If it is from an earlier release, refit it."
    )


def _calendar(timeline: Timeline, known: KnownSeries, horizon: Any) -> Calendar:
    """Return the model's calendar, with the horizon that is asked for now."""
    fitted = timeline.calendar
    if horizon is None:
        return fitted
    horizon = plain_horizon(horizon)
    if isinstance(horizon, bool) or (isinstance(horizon, Real) and not 0 < float(horizon) < np.inf):
        raise InputError(f'The horizon cannot be {horizon!r}; give a positive number, or a span such as "28D".')
    latest = fitted.time_of(known.last_periods.max())
    calendar = with_horizon(fitted, horizon, timeline.format.counts_periods, latest)
    if calendar.horizon * len(known.last_periods) > _MOST_ROWS:
        raise InputError(f"That forecast would have over {_MOST_ROWS:,} rows; give a shorter horizon.")
    if calendar.horizon > fitted.horizon:
        warn(
            f"The model was tested {horizon_text(fitted)} ahead, so its errors further on are unknown; "
            f"fit with horizon={horizon_text(calendar)!r} for those."
        )
    return calendar


def _parsed(table: Any, schema: Schema, reading: Reading) -> pd.DataFrame:
    """Return the columns of the table that the model reads, parsed and under the model's names."""
    if is_path(table):
        frame = pd.concat(
            [plain for _, plain in later_batches(Path(table), schema, reading)], ignore_index=True
        )
    else:
        frame, named = as_frame(schema.with_index_columns(table))
        frame = frame if named else schema.matched(frame, named, "X")
        frame = spelling_of([frame], schema.reading(reading)).plain(frame)
    return pd.DataFrame({name: frame[own] for name, own in found_as(schema.places, frame.columns).items()})


def _fill(future: FutureRows, schema: Schema, timeline: Timeline, frame: pd.DataFrame, table: Any) -> list[str]:
    """Put the frame's inputs into the future rows, and return their names.

    The rows are matched on the keys and the time that the frame has. So holidays need no key.
    """
    source = source_name(table)
    encoded = {field.name: field.encode(frame[field.name]) for field in schema.fields if field.name in frame}
    matched = [name for name in (*timeline.series, timeline.column) if name in encoded]
    given = [name for name in encoded if name not in matched]
    if not given:
        return []
    if not matched and len(frame) != 1:
        raise InputError(
            f"{source} lacks {timeline.column!r}, which says when its inputs hold; add that column."
        )

    def keys(name: str, column: np.ndarray) -> np.ndarray:
        return timeline.calendar.period_of(column) if name == timeline.column else column

    inputs = np.column_stack([part for name in given for part in encoded[name]])
    ours = [keys(name, future.values[:, schema.places[name].start]) for name in matched]
    theirs = [keys(name, encoded[name][0]) for name in matched]
    both = series_codes(map(np.append, ours, theirs), len(future.values) + len(frame))
    wanted, offered = both[: len(future.values)], both[len(future.values) :]
    row_of_key = np.full(both.max() + 1, -1)
    row_of_key[offered] = np.arange(len(frame))
    rows = row_of_key[wanted]
    if (rows < 0).any():
        raise InputError(
            f"{source} has no row for {_row_text(future, matched, int(rows.argmin()))} "
            f"({counted(int((rows < 0).sum()), 'row')} of the forecast in all); give the inputs for the whole "
            "horizon, or a shorter horizon."
        )
    last = inputs[row_of_key[offered]]
    differs = ((inputs != last) & ~(np.isnan(inputs) & np.isnan(last))).any(axis=1)
    is_ambiguous = np.isin(wanted, offered[differs])
    if is_ambiguous.any():
        raise InputError(
            f"{source} has different rows for {_row_text(future, matched, int(is_ambiguous.argmax()))}; "
            f"give one row for each {_listed([*timeline.series, timeline.column])}."
        )
    future.values[:, schema.places_of(given)] = inputs[rows]
    if schema.exposure in given:
        require_valid(schema.exposure, future.values[:, schema.places[schema.exposure].start])
    return given


def _row_text(future: FutureRows, names: list[str], row: int) -> str:
    return ", ".join(f"{name} {_cell_text(future.labels[name].iloc[row])}" for name in names)


def _cell_text(cell: object) -> str:
    return str(cell).removesuffix(" 00:00:00")


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def _lacking(
    missing: list[str], future: FutureRows, schema: Schema, timeline: Timeline, table: Any
) -> InputError:
    """Return the error that says which inputs a forecast needs, and how to give them."""
    times = future.values[:, schema.places[timeline.column].start]
    first, last = (
        _cell_text(future.labels[timeline.column].iloc[row]) for row in (times.argmin(), times.argmax())
    )
    start = "The forecast needs" if table is None else f"{source_name(table)} lacks"
    return InputError(
        f"{start} {_listed(missing)}, which the model cannot know ahead. Give a table as X (--data) with "
        f"{_listed([*timeline.series, timeline.column, *missing])} from {first} to {last}, or fit without "
        "what is not known ahead (--ignore)."
    )
