"""The report's charts of rows in time order: the backtest, and single series with their forecasts."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from automl.model.backtest import Backtest, RecentTargets, as_dates
from automl.model.forecast_errors import ForecastErrors
from automl.model.forecasting import inputs_to_give
from automl.model.future_rows import FutureRows, future_rows
from automl.model.model import Model
from automl.report.charts import Chart, Series
from automl.tables.timeline import KnownSeries, Timeline
from game.errors import InputError

_LEVEL = 0.9
_LONGEST_TITLE = 80


def backtest_charts(model: Model) -> list[Chart]:
    """Return the charts of the held-out loss by period and by step ahead, and of the predictions."""
    backtest, timeline = model.backtest, model.schema.timeline
    course = model.outlook.course if isinstance(model.outlook, ForecastErrors) else None
    charts = []
    if backtest:
        course = backtest.course
        if len(backtest.by_period) > 1:
            note = (
                "Each point is a held-out period, at its middle. The model had learned only from earlier rows."
            )
            x_label = model.settings.get("time_column") or "Row"
            chart = _losses(model, backtest, backtest.by_period, "Loss by period", x_label, note, is_time=True)
            charts.append(chart)
        if timeline and backtest.by_step is not None and len(backtest.by_step) > 1:
            x_label = f"{timeline.calendar.period_name.capitalize()}s ahead"
            note = "The held-out loss, by how long after a series' last known value a row lies."
            charts.append(_losses(model, backtest, backtest.by_step, "Loss by step ahead", x_label, note))
    if timeline and course is not None and course.shape[1] > 1:
        times, actual, predicted = course
        lines = [Series(times, actual, "actual"), Series(times, predicted, "predicted")]
        note = "Means over held-out rows. Each fold's model has learned only from the rows before it."
        x_text = _time_text(model, times)
        charts.append(
            Chart(
                "Predictions over time", timeline.column, model.target.name, lines, note, x_text, legend="mean"
            )
        )
    return charts


def _losses(
    model: Model,
    backtest: Backtest,
    table: np.ndarray,
    title: str,
    x_label: str,
    note: str,
    is_time: bool = False,
) -> Chart:
    first, last, _, ours, theirs = table.T
    middles = (first + last) / 2
    lines = [
        Series(middles, ours, "this model", "marked"),
        Series(middles, theirs, backtest.baseline, "marked"),
    ]
    zero = Series(middles[[0, -1]], np.zeros(2), kind="reference")
    x_text = _time_text(model, middles) if is_time else None
    return Chart(title, x_label, model.loss_name, [*lines, zero], note, x_text, legend="")


def _time_text(model: Model, times: np.ndarray) -> Callable[[float], str] | None:
    """Return the function that labels a time on an axis, or None if the times are plain numbers."""
    timeline = model.schema.timeline
    if not (model.backtest.is_date if model.backtest else timeline and timeline.calendar.is_date):
        return None
    days_shown = np.ptp(times)
    unit: Literal["M", "D", "m"] = "m"
    if days_shown > 4:
        unit = "M" if days_shown > 400 else "D"
    return lambda days: np.datetime_as_string(as_dates(np.array(days)), unit).item().replace("T", " ")


def forecast_charts(model: Model) -> list[Chart]:
    """Return a chart for each of a few series, with its latest targets, its forecast and its interval."""
    timeline = model.schema.timeline
    if not (model.backtest and timeline and timeline.known):
        return []
    charts = (_forecast_chart(model, timeline, timeline.known, each) for each in model.backtest.examples)
    return [chart for chart in charts if chart]


def _forecast_chart(
    model: Model, timeline: Timeline, known: KnownSeries, example: RecentTargets
) -> Chart | None:
    future = _future_of(model, timeline, known, example)
    if not len(future.values):
        return None
    assert model.profile
    medians = model.profile.quantiles[len(model.profile.quantiles) // 2]
    values = future.values
    unknown = model.schema.places_of(inputs_to_give(model))
    values[:, unknown] = medians[unknown]
    times = values[:, model.schema.places[timeline.column].start]
    forecasts = model.predicted(values)
    lines = [
        Series(example.times, example.targets, "actual"),
        Series(times, forecasts[:, 0], "forecast", "line" if len(times) > 1 else "marked"),
    ]
    with suppress(InputError):  # Too few rows were held out for an interval.
        low, high = model.conformal(values, forecasts, _LEVEL).T
        lines.append(Series(np.append(times, times[::-1]), np.append(low, high[::-1]), kind="band"))
    keys = future.labels.drop(columns=timeline.column).iloc[0].items()
    title = ", ".join(f"{name} {key}" for name, key in keys)[:_LONGEST_TITLE] or model.target.name
    x_text = _time_text(model, np.append(example.times, times))
    return Chart(title, timeline.column, model.target.name, lines, "", x_text, legend="")


def _future_of(model: Model, timeline: Timeline, known: KnownSeries, example: RecentTargets) -> FutureRows:
    """Return the rows of one series' forecast."""
    schema = model.schema
    places = [place for place, column in enumerate(schema.columns) if column.names_series]
    encoded = np.full((len(known.values), len(schema.columns)), np.nan)
    encoded[:, schema.places_of(known.names)] = known.values
    names = encoded[:, places]
    own = [int(((names == example.names) | (np.isnan(names) & np.isnan(example.names))).all(axis=1).argmax())]
    one_series = replace(
        known,
        keys=tuple((keys[own[0]],) for keys in known.keys),
        values=known.values[own],
        last_periods=known.last_periods[own],
        longest_pauses=known.longest_pauses[own],
    )
    return future_rows(schema, timeline, one_series, timeline.calendar)
