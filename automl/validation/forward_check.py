"""The forward check: a quick test of whether future rows will be harder to predict than held-out rows.

A small model is fitted on the rows before each of a few moments, and once on rows of all times. Both are scored
on the same other rows, so their difference is what it costs not to have seen a row's period.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from automl.cores import one_thread
from automl.tables.schema import Schema
from automl.validation.drift import (
    CLEAR_RISE,
    MOST_SCORED,
    DateColumn,
    Predict,
    TargetDrift,
    Window,
    fixed_sample,
    is_learned,
    trend_of,
)
from automl.validation.panel import NearestInTime
from game.context import FitContext
from game.dataset import Dataset
from game.ranks import mean_ranks
from game.template import Template
from game.templates.concrete import concrete, is_simple, modelled_cost
from game.templates.notation import parse

_ORIGINS = (0.3, 0.45, 0.6, 0.75)
"""The quantiles of time at which the forward models' training rows end."""
_RECENT = 0.6
"""The quantile of time at which the training rows end in the first, quick test of each date column."""
_HORIZON = 0.25
"""The share of the rows, in time order, that each forward model is scored on."""
_LEAST_ROWS = 100
_MOST_LEARNED = 1500
_MOST_COLUMNS = 16
_MOST_DATES = 3
_MOST_PANEL_ROWS = 15_000
_MOST_SERIES_COLUMNS = 4
_MOST_SECONDS = 0.03
_CLEAR_ERRORS = 3.5


def drift_in(
    data: Dataset, schema: Schema, recipe: Mapping[Template, float] | None, seed: int
) -> TargetDrift | None:
    """Return the strongest drift of the target along the time column or a date, or None without clear drift."""
    if len(data) < _LEAST_ROWS:
        return None
    dates = _date_columns(data, schema)
    if not dates:
        return None
    check = _Check(data, schema, dates, recipe, seed)
    if min(len(check.learned), len(check.scored)) < _LEAST_ROWS / 4:
        return None
    with one_thread():
        rises = [check.recent_rise(date) for date in dates]
        if max(rises) < CLEAR_RISE:
            return None
        drift = check.drift(dates[int(np.argmax(rises))], _ORIGINS)
        rise, errors = drift.rise()
    return drift if rise >= CLEAR_RISE and errors >= _CLEAR_ERRORS else None


@dataclass
class _Check:
    """Fits and caches the small models of the forward check, on one half of the rows."""

    data: Dataset
    schema: Schema
    dates: list[DateColumn]
    recipe: Mapping[Template, float] | None
    seed: int

    def __post_init__(self) -> None:
        self._learns = learns = is_learned(self.data)
        self.learned = self.data.take(fixed_sample(np.flatnonzero(learns), _MOST_LEARNED))
        self.scored = self.data.take(fixed_sample(np.flatnonzero(~learns), MOST_SCORED))
        self._windows: dict[tuple[int, float], list[Window]] = {}

    def drift(self, date: DateColumn, origins: tuple[float, ...]) -> TargetDrift:
        windows = [window for origin in origins for window in self._window(date, origin)]
        latest = float(np.nanmax(self.data.values[:, date.place]))
        return TargetDrift(date, latest, self._columns, self._informed(date), windows, self.scored)

    def recent_rise(self, date: DateColumn) -> float:
        """Return the forward loss ratio on the latest rows, from one fit.

        A drift that ended early shows none.
        """
        drift = self.drift(date, (_RECENT,))
        return replace(drift, windows=[replace(window, end=np.inf) for window in drift.windows]).rise()[0]

    def _window(self, date: DateColumn, origin: float) -> list[Window]:
        """Fit on the rows up to the date quantile `origin`, to predict the quarter of the rows after it.

        The result is a list of that one test period, or an empty list if there are too few rows.
        """
        key = (date.place, origin)
        if key not in self._windows:
            times = self.learned.values[:, date.place]
            start, end = np.nanquantile(times, [origin, origin + _HORIZON], method="lower")
            if start == end:  # The period is the last of a few, or has many rows.
                start = times[times < end].max(initial=-np.inf)
            earlier = np.flatnonzero(times <= start)
            end = end if origin + _HORIZON < 1 else np.inf
            self._windows[key] = []
            if len(earlier) >= 10:
                slope = 0 if self._prescribed else trend_of(self.learned.take(earlier), date.place)
                predict = self._along_series(date, start) or self._fitted(earlier)
                self._windows[key] = [Window(start, end, predict, slope)]
        return self._windows[key]

    def _informed(self, date: DateColumn) -> Predict:
        return self._along_series(date, np.inf) or self._of_all_times

    def _along_series(self, date: DateColumn, until: float) -> Predict | None:
        """Return a nearest-in-time model of the rows up to `until`, or None if the table has no series."""
        if date is not self.dates[0] or self._series is None:
            return None
        earlier = np.flatnonzero(self._panel.values[:, self._time] <= until)
        return NearestInTime.fitted(self._panel.take(earlier), self._series, self._time).predict

    @cached_property
    def _series(self) -> int | None:
        """The categorical column that identifies time series in the table, or None if there is none.

        A column qualifies if the nearest rows in time of the same category predict far better than the booster.
        """
        levels = self._narrow.levels
        if self.data.classes or self._prescribed or not levels.any():
            return None
        values = self.scored.values[:, self._columns]

        def loss(predict: Predict) -> float:
            return float(np.median(np.abs(predict(values)[:, 0] - self.scored.target)))

        columns = np.argsort(-levels)[: min(_MOST_SERIES_COLUMNS, np.count_nonzero(levels))].tolist()
        losses = [loss(NearestInTime.fitted(self._panel, each, self._time).predict) for each in columns]
        return columns[np.argmin(losses)] if min(losses) < loss(self._of_all_times) / 2 else None

    @cached_property
    def _panel(self) -> Dataset:
        return self._narrowed(self.data.take(fixed_sample(np.flatnonzero(self._learns), _MOST_PANEL_ROWS)))

    @property
    def _time(self) -> int:
        return int(np.searchsorted(self._columns, self.dates[0].place))

    @cached_property
    def _of_all_times(self) -> Predict:
        """The model that is trained on rows of all times.

        It gets as many rows as the forward models have on average, so that having more data cannot look like
        drift.
        """
        rows = np.arange(len(self.learned))
        return self._fitted(fixed_sample(rows, round(np.mean(_ORIGINS) * len(rows))))

    @cached_property
    def _narrow(self) -> Dataset:
        return self._narrowed(self.learned)

    def _narrowed(self, data: Dataset) -> Dataset:
        columns = tuple(data.columns[place] for place in self._columns)
        return replace(data, values=data.values[:, self._columns], columns=columns, times=None)

    def _fitted(self, rows: np.ndarray) -> Predict:
        data = self._narrow.take(rows)
        template = concrete(self._prescribed or self._booster, data.shape, np.random.default_rng(self.seed))
        return FitContext(self.seed).fit_child(template, data).predict

    @cached_property
    def _prescribed(self) -> Template | None:
        """The user's template, if it is simple and cheap enough for the check to use in place of a booster.

        Such a model may extrapolate a trend that trees cannot.
        """
        if not self.recipe or len(self.recipe) > 1:
            return None
        [template] = self.recipe
        shape = self.learned.shape
        return template if is_simple(template) and modelled_cost(template, shape) <= _MOST_SECONDS else None

    @cached_property
    def _booster(self) -> Template:
        rounds = int(np.clip(36 // self._narrow.shape.scores, 4, 14))
        return parse(f"GBM(leaves=10, rate=0.4, rounds={rounds}, bins=63, min_leaf=10, columns=1, rows=1)")

    @cached_property
    def _columns(self) -> np.ndarray:
        """The indices of the small models' columns: the dates, and those most correlated with the target."""
        if self._prescribed or len(self.data.columns) <= _MOST_COLUMNS:
            return np.arange(len(self.data.columns))
        sample = self.learned.take(np.arange(0, len(self.learned), len(self.learned) // 500 + 1))
        values = np.nan_to_num(sample.values)
        values = values - values.mean(axis=0)
        strength = np.abs(values.T @ sample.target_matrix).sum(axis=1) / (values.std(axis=0) + 1e-300)
        for date in self.dates:
            strength[self.schema.places[date.name]] = np.inf
        return np.sort(np.argsort(-strength, kind="stable")[:_MOST_COLUMNS])


def _date_columns(data: Dataset, schema: Schema) -> list[DateColumn]:
    """Return the columns to test for drift: the time column, or else the dates that are nearest to sorted."""
    dates = [
        DateColumn(
            field.name, schema.places[field.name].start + (field.parts.index("time") if field.parts else 0)
        )
        for field in schema.fields
        if (field.kind == "date" and "time" in field.parts)
        or (field.kind in ("number", "duration") and data.times is not None)
    ]
    sample = data.take(np.arange(0, len(data), len(data) // 200 + 1))
    if sample.times is not None:
        ranks = mean_ranks(sample.times)
        dates = [date for date in dates if np.array_equal(mean_ranks(sample.values[:, date.place]), ranks)]
        return sorted(dates, key=lambda date: np.abs(sample.values[:, date.place] - sample.times).max())[:1]
    dates = [date for date in dates if np.isnan(sample.values[:, date.place]).mean() < 0.5]
    dates.sort(key=lambda date: -abs(np.nanmean(np.sign(np.diff(sample.values[:, date.place])))))
    return dates[:_MOST_DATES]
