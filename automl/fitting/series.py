"""The last steps in reading a table in time order, which record its series and test its time column."""

from dataclasses import replace

import numpy as np

from automl.tables.examples import Examples
from automl.tables.inputs import FitInputs
from automl.tables.known_series import known_series
from automl.tables.schema import Schema
from automl.tables.series_keys import series_codes
from automl.tables.text.parts import VALUE
from automl.tables.timeline_inference import TimedRows, timeline_of
from automl.validation.date_check import with_idle_dates
from automl.validation.folds import SplitTable
from game.history.frequency import infer_calendar


def with_series(table: SplitTable, examples: Examples, given: FitInputs) -> SplitTable:
    """Return the table with its timeline in its schema, and the series that a forecast will be made for."""
    timeline = examples.timeline
    if not given.version.reads_series:
        timeline = timeline_of(examples, TimedRows.of(examples), given)
    prepared = table.prepared
    schema, data = prepared.schema, prepared.data
    if timeline is None or timeline.column not in schema.places:
        return table
    # A key is no input if it is constant, or if only one group has each of its values.
    inputs = {field.name for field in schema.fields if field.kind != "text"}
    keys = examples.frame[list(timeline.series)][prepared.kept]
    timeline = replace(timeline, series=tuple(name for name in timeline.series if name in inputs))
    has_groups = examples.groups is not None and data.groups is not None
    names_groups = has_groups and keys.shape[1] > 0 and not given.series
    if timeline.calendar.is_regular and examples.keeps_series(prepared.target) and not names_groups:
        values = data.values[: len(data) - table.validation_rows]
        keeps_static = not prepared.target.classes and not has_groups
        remembered = inputs - {timeline.column} if keeps_static else set()
        timeline = replace(timeline, known=known_series(schema, timeline, keys, values, remembered))
    if timeline.calendar.is_regular and given.version.reads_series:
        # The folds go by the encoded time, which is the same for all rows of a period.
        times = data.values[:, schema.places[timeline.column].start].copy()
        table = replace(table, prepared=replace(prepared, data=replace(data, times=times)))
    return _with_schema(table, replace(schema, timeline=timeline))


def with_frequency(table: SplitTable) -> SplitTable:
    """Return a run's copy of its table with a whole calendar. Releases up to 0.3 stored only a horizon."""
    schema, data = table.prepared.schema, table.prepared.data
    timeline = schema.timeline
    if timeline is None or timeline.calendar.is_regular:
        return table
    values = data.values[: len(data) - table.validation_rows]
    series = series_codes(values[:, data.series_places].T, len(values)) if timeline.series else None
    calendar = infer_calendar(values[:, data.time_place], timeline.calendar.is_date, series)
    timeline = replace(timeline, calendar=calendar.with_span(timeline.calendar.span))
    return _with_schema(table, replace(schema, timeline=timeline))


def with_tested_time(table: SplitTable, seconds: float) -> SplitTable:
    """Return the table with its time column hidden from learners, unless that helps on later periods.

    Series of numbers are not tested, since their forecasters are made to read the time.
    """
    schema, data = table.prepared.schema, table.prepared.data
    timeline = schema.timeline
    name = timeline.column if timeline else schema.related and schema.related.cutoff
    if not name or data.times is None or (timeline and timeline.is_series and not data.classes):
        return table
    if table.validation_rows:
        data = data.take(np.arange(len(data) - table.validation_rows))
    return _with_schema(table, with_idle_dates(schema, data, name, seconds))


def with_hidden_keys(table: SplitTable) -> SplitTable:
    """Return a sample of series with their keys hidden from learners, which must serve the other series too."""
    schema = table.prepared.schema
    keys = schema.timeline.series if schema.timeline else ()
    fields = tuple(replace(each, idle_parts=(VALUE,)) if each.name in keys else each for each in schema.fields)
    return _with_schema(table, replace(schema, fields=fields))


def _with_schema(table: SplitTable, schema: Schema) -> SplitTable:
    data = replace(table.prepared.data, columns=schema.columns)
    return replace(table, prepared=replace(table.prepared, schema=schema, data=data))
