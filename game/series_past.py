"""What is known of each series at a forecast origin: its size, its noise, and its simple forecasts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from game.dataset import Dataset
from game.fitted.series import numbered_series
from game.history.calendar import Calendar
from game.losses import AbsoluteError

SIMPLE_RULES = ("last value", "last value in the same season", "recent mean")
_FEWEST_SEASONAL_PAIRS = 3
_FEWEST_RECENT_POINTS = 3
_FLAT = 1e-12
"""A series whose changes are under this share of its size differs only by rounding."""


@dataclass(frozen=True)
class ScaledAbsoluteError(AbsoluteError):
    """Absolute error that asks for `with_series_weights` before training, so that it becomes the MASE."""


def series_of_rows(data: Dataset) -> np.ndarray:
    """Return each row's series, numbered as a `SeriesIndex` of these rows numbers them."""
    return numbered_series(data.values[:, data.series_places]).series


def season_of(calendar: Calendar) -> int:
    """Return the lag of the seasonal naive forecast.

    It is 1 if the shortest season is no whole number of periods, as is usual for weekly series.
    """
    if calendar.is_regular and calendar.seasons and calendar.seasons[0].length.is_integer():
        return calendar.main_season
    return 1


@dataclass(frozen=True, eq=False)
class SeriesPast:
    """The points of some series, sorted by series and period. A point is the mean target of one period.

    Unless it says otherwise, a property has an entry for each series, which is NaN if the series has too few
    points.
    """

    series: np.ndarray
    periods: np.ndarray
    values: np.ndarray
    count: int
    """The number of series, including those that have no point yet."""
    calendar: Calendar
    assumed_relative_scale: float = 1.0
    """Stands in for `relative_scale` while no series has varied, as when each has a single point."""

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.series, minlength=self.count)

    @cached_property
    def last_periods(self) -> np.ndarray:
        return self._last(self.periods)

    @cached_property
    def levels(self) -> np.ndarray:
        """The mean absolute value of the latest points."""
        return self._mean(np.abs(self.values), self._window)

    @cached_property
    def scales(self) -> np.ndarray:
        """The mean absolute error of the seasonal naive forecast, by which the MASE divides.

        It is never zero or NaN. A flat series, or one with a single point, is taken to be as noisy for its size
        as the others usually are.
        """
        stand_ins = self.relative_scale * self._sizes
        stand_ins = np.where(stand_ins > 0, stand_ins, self.usual_scale)
        return np.where(self._varies, self._mean_errors, stand_ins)

    @cached_property
    def usual_scale(self) -> float:
        """The median scale of the series that vary."""
        return float(np.median(self._mean_errors[self._varies])) if self._varies.any() else 1.0

    @cached_property
    def relative_scale(self) -> float:
        """The median, over the series that vary, of the scale divided by the mean absolute value."""
        ratios = self._mean_errors[self._varies] / self._sizes[self._varies]
        return float(np.median(ratios)) if len(ratios) else self.assumed_relative_scale

    @cached_property
    def recent_scales(self) -> np.ndarray:
        """The mean absolute error of the seasonal naive forecast on the latest points."""
        return self._mean(self.naive_errors, 2 * self._window)

    @cached_property
    def recent_changes(self) -> np.ndarray:
        """The mean absolute change from one point to the next, on the latest points."""
        return self._mean(np.abs(self.changes), 2 * self._window)

    @cached_property
    def changes(self) -> np.ndarray:
        """For each point, its change since the point before, or NaN for the first of a series."""
        follows = np.diff(self.series, prepend=-1) == 0
        return np.where(follows, np.diff(self.values, prepend=np.nan), np.nan)

    @cached_property
    def ages(self) -> np.ndarray:
        """For each point, how many later points its series has."""
        return np.cumsum(self.lengths)[self.series] - 1 - np.arange(len(self.series))

    def simple_forecasts(self, series: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Return a column for each of the `SIMPLE_RULES`. A series without a past gets the others' mean."""
        last = self._last(self.values)[series]
        lag = self.calendar.main_season if self.calendar.is_regular else 1
        cycles = np.ceil(np.nan_to_num(periods - self.last_periods[series]) / lag)
        seasonal = self._value_at(series, periods - lag * np.maximum(cycles, 1))
        means = self._mean(self.values, self._window)
        forecasts = np.column_stack([last, np.where(np.isnan(seasonal), last, seasonal), means[series]])
        return np.where(np.isnan(forecasts), np.nanmean(means), forecasts)

    @property
    def _window(self) -> int:
        """How many points count as the latest: whole seasons that cover the horizon."""
        season = season_of(self.calendar)
        return season * -(-max(self.calendar.horizon, _FEWEST_RECENT_POINTS) // season)

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._mean(np.abs(self.values))

    @cached_property
    def _mean_errors(self) -> np.ndarray:
        return self._mean(self.naive_errors)

    @cached_property
    def _varies(self) -> np.ndarray:
        return self._mean_errors > _FLAT * self._sizes

    @cached_property
    def naive_errors(self) -> np.ndarray:
        """For each point, its distance from the point a season earlier; in a short series, from the last."""
        season = season_of(self.calendar)
        if season == 1:
            return np.abs(self.changes)
        seasonal = self.values - self._value_at(self.series, self.periods - season)
        pairs = np.bincount(self.series, ~np.isnan(seasonal), self.count)
        return np.abs(np.where(pairs[self.series] >= _FEWEST_SEASONAL_PAIRS, seasonal, self.changes))

    def _value_at(self, series: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Return the value of each of these series in its period, or NaN if it has no point there."""
        first, width = self.periods.min(), np.ptp(self.periods) + 1
        keys = self.series * width + self.periods - first
        places = np.minimum(keys.searchsorted(series * width + periods - first), len(keys) - 1)
        is_found = (self.series[places] == series) & (self.periods[places] == periods)
        return np.where(is_found, self.values[places], np.nan)

    def _last(self, of_points: np.ndarray) -> np.ndarray:
        return np.where(self.lengths > 0, of_points[np.cumsum(self.lengths) - 1], np.nan)

    def _mean(self, of_points: np.ndarray, latest: float = np.inf) -> np.ndarray:
        """Return each series' mean of the known values among those of its `latest` points."""
        is_counted = ~np.isnan(of_points) & (self.ages < latest)
        series = self.series[is_counted]
        numbers = np.bincount(series, minlength=self.count)
        return np.bincount(series, of_points[is_counted], self.count) / np.where(numbers > 0, numbers, np.nan)


class SeriesRows:
    """The series and the period of each row of a table that has a time column."""

    def __init__(self, data: Dataset) -> None:
        assert data.calendar
        self.calendar = data.calendar
        self.series = series_of_rows(data)
        self.count = int(self.series.max()) + 1
        self.periods: np.ndarray = self.calendar.period_of(data.values[:, data.time_place])
        self._target = data.target
        keys = self.series * (np.ptp(self.periods) + 1) + self.periods - self.periods.min()
        _, self._firsts, self._points = np.unique(keys, return_index=True, return_inverse=True)

    @property
    def has_one_row_a_period(self) -> bool:
        """Whether most points are single rows, and not means of many events."""
        return len(self._points) < 1.5 * len(self._firsts)

    def past(self, rows: np.ndarray) -> SeriesPast:
        """Return what these rows tell of each series."""
        points = self._points[rows]
        counts = np.bincount(points, minlength=len(self._firsts))
        sums = np.bincount(points, self._target[rows], len(self._firsts))
        is_known = counts > 0
        firsts = self._firsts[is_known]
        values = sums[is_known] / counts[is_known]
        return SeriesPast(self.series[firsts], self.periods[firsts], values, self.count, self.calendar)


def averaging_by_series(scales: np.ndarray, series: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rows' scales, changed so that a mean over rows is a mean over series of each one's mean."""
    rows = np.bincount(series)[series]
    return scales * rows * np.average(1 / rows, weights=weights)


def with_series_weights(data: Dataset) -> Dataset:
    """Return training rows weighted by the inverse of their series' scales, if their loss asks for that.

    The scales come from these rows alone, so a fold's weights know nothing of its held-out period.
    """
    if not (isinstance(data.objective, ScaledAbsoluteError) and data.calendar and len(data)):
        return data
    rows = Dataset.joined([data, data.eval_set]) if data.eval_set else data
    panel = SeriesRows(rows)
    factors = 1 / panel.past(np.arange(len(data))).scales[panel.series]
    if data.eval_set:
        data = replace(
            data, eval_set=data.eval_set.reweighted(data.eval_set.row_weights * factors[len(data) :])
        )
    return data.reweighted(data.row_weights * factors[: len(data)]).with_loss(AbsoluteError())
