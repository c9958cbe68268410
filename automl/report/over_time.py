"""The report's charts of rows in time order: the backtest, and single series with their forecasts."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from automl.model.backtest import RecentTargets, as_dates
from automl.model.forecast_errors import ForecastErrors
from automl.model.forecasting import inputs_to_give
from automl.model.future_rows import FutureRows, future_rows
from automl.model.model import Model
from automl.report.charts import Chart, Series
from automl.tables.timeline import KnownSeries, Timeline
from game.errors import InputError
from game.history.calendar import DAYS_A_YEAR

_LEVEL = 0.9
_LONGEST_TITLE = 80
_DAYS_FOR_YEARS = 5.5 * DAYS_A_YEAR
_DAYS_FOR_HOURS = 3


def backtest_charts(model: Model) -> list[Chart]:
    """Return the charts of the held-out loss by period and by step ahead, and of the predictions."""
    backtest, timeline = model.backtest, model.schema.timeline
    course = model.outlook.course if isinstance(model.outlook, ForecastErrors) else None
    charts = []
    if backtest:
        course = backtest.course
        if len(backtest.by_period) > 1:
            note = "Each point is the middle of a held-out period, predicted from earlier rows."
            lines = _losses(backtest.by_period, backtest.baseline)
            charts.append(_along_time(model, "Loss by period", model.loss_name, lines, note))
        if timeline and backtest.by_step is not None and len(backtest.by_step) > 1:
            x_label = f"{timeline.calendar.period_name.capitalize()}s ahead"
            note = "The held-out loss, by how long after a series' last known value a row lies."
            lines = _losses(backtest.by_step, backtest.baseline)
            charts.append(Chart("Loss by step ahead", x_label, model.loss_name, lines, note, legend=""))
    if course is not None and course.shape[1] > 1:
        times, actual, predicted = course
        lines = [Series(times, actual, "mean actual"), Series(times, predicted, "mean predicted")]
        note = "Means over held-out rows. Each fold's model has learned only from the rows before it."
        charts.append(_along_time(model, "Predictions over time", model.target.name, lines, note))
    return charts


def _losses(table: np.ndarray, baseline: str) -> list[Series]:
    first, last, _, ours, theirs = table.T
    middles = (first + last) / 2
    return [
        Series(middles, ours, "this model", "marked"),
        Series(middles, theirs, baseline, "marked"),
        Series(middles[[0, -1]], np.zeros(2), kind="reference"),
    ]


def _along_time(model: Model, title: str, y_label: str, lines: list[Series], note: str = "") -> Chart:
    """Return a chart whose x values are times. Dates are labelled as finely as their range needs."""
    timeline = model.schema.timeline
    x_label = timeline.column if timeline else model.settings.get("time_column") or "Time"
    is_date = model.backtest.is_date if model.backtest else bool(timeline and timeline.calendar.is_date)
    days = np.ptp(np.concatenate([line.x for line in lines]))
    x_text = None
    if is_date and days > _DAYS_FOR_YEARS:
        lines = [replace(line, x=1970 + line.x / DAYS_A_YEAR) for line in lines]
    elif is_date:
        x_text = partial(_date_text, has_hours=days < _DAYS_FOR_HOURS)
    return Chart(title, x_label, y_label, lines, note, x_text, legend="")


def _date_text(days: float, has_hours: bool) -> str:
    day, _, time_of_day = str(as_dates(np.array(days))).partition("T")
    return f"{day} {time_of_day[:5]}" if has_hours else day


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
    return _along_time(model, title, model.target.name, lines)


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
