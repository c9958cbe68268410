"""Statistics of each series at its last known period: its size, its noise and its simple forecasts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from game.history.calendar import Calendar
from game.history.cycles import main_cycle
from game.history.panel import Panel, Points

SIMPLE_RULES = ("last value", "last value in the same season", "recent mean")
_FEWEST_SEASONAL_PAIRS = 3
_FEWEST_RECENT_POINTS = 3
_PRIOR_ROWS = 3
_LEAST_SHARE_OF_PRESENT = 0.05
"""The few points that a fold knows may be nearly equal by chance, and would then decide its MASE."""
_FLAT = 1e-12
"""A series whose changes are under this share of its size differs only by rounding."""


@dataclass(frozen=True, eq=False)
class SeriesStatistics:
    """What the MASE, the intervals and the backtest need to know of a panel's series.

    Unless it says otherwise, a property has an entry for each series, which is NaN if the series has too few
    points.
    """

    panel: Panel
    calendar: Calendar
    present: "SeriesStatistics | None" = None
    """If the panel is an earlier part of a table, as in a fold, the statistics of the whole table."""

    @property
    def has_events(self) -> bool:
        """Whether the table's rows are single events, several to a period."""
        return not (self.present or self).panel.has_one_row_a_period

    @property
    def points(self) -> Points:
        return self.panel.points

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.points.series, minlength=self.panel.count)

    @cached_property
    def last_periods(self) -> np.ndarray:
        return np.where(self.lengths > 0, self.panel.last_periods[:-1], np.nan)

    @cached_property
    def levels(self) -> np.ndarray:
        """The mean absolute value of the latest points."""
        return self._mean(np.abs(self.points.values), self._window)

    @cached_property
    def scales(self) -> np.ndarray:
        """The mean absolute error of the seasonal naive forecast, by which the MASE divides.

        It is never zero or NaN. A flat series, or one with a single point, is taken to be as noisy for its size
        as the others usually are.
        """
        stand_ins = self.relative_scale * self._sizes
        stand_ins = np.where(stand_ins > 0, stand_ins, self.usual_scale)
        scales = np.where(self._varies, self._mean_errors, stand_ins)
        return np.maximum(scales, _LEAST_SHARE_OF_PRESENT * self.present.scales) if self.present else scales

    @cached_property
    def usual_scale(self) -> float:
        """The median scale of the series that vary."""
        return float(np.median(self._mean_errors[self._varies])) if self._varies.any() else 1.0

    @cached_property
    def relative_scale(self) -> float:
        """The median, over the series that vary, of the scale divided by the mean absolute value."""
        ratios = self._mean_errors[self._varies] / self._sizes[self._varies]
        if len(ratios):
            return float(np.median(ratios))
        # In any other unit, a fold's scaled errors would say nothing of the final model's.
        return self.present.relative_scale if self.present else 1.0

    @cached_property
    def recent_scales(self) -> np.ndarray:
        """The mean absolute error of the seasonal naive forecast on the latest points."""
        return self._mean(self.naive_errors, 2 * self._window)

    @cached_property
    def recent_changes(self) -> np.ndarray:
        """The mean absolute change from one point to the next, on the latest points."""
        return self._mean(np.abs(self._changes), 2 * self._window)

    @cached_property
    def spreads(self) -> np.ndarray:
        """The noise of single events: the mean absolute distance of the latest points' rows from their mean.

        A series with few such rows is taken to be more like the others.
        """
        panel, count = self.panel, self.panel.count
        is_latest = self.ages < self._window
        first_periods = np.full(count, np.inf)
        np.minimum.at(first_periods, self.points.series[is_latest], self.points.periods[is_latest])
        rows = panel.events.rows[panel.events.times >= first_periods[panel.events.keys]]
        series, target = panel.series[rows], panel.target[rows]
        numbers = np.bincount(series, minlength=count)
        distances = np.abs(target - np.bincount(series, target)[series] / numbers[series])
        degrees = np.maximum(numbers - 1, 0)
        usual = distances.sum() / degrees.sum() if distances.any() else self.usual_scale
        return (np.bincount(series, distances, count) + _PRIOR_ROWS * usual) / (degrees + _PRIOR_ROWS)

    @cached_property
    def naive_errors(self) -> np.ndarray:
        """For each point, its distance from the point a season earlier; in a short series, from the last."""
        if self._naive_lag == 1:
            return np.abs(self._changes)
        series, periods = self.points.series, self.points.periods
        seasonal = self.points.values - self.points.value_at(series, periods - self._naive_lag)
        pairs = np.bincount(series, ~np.isnan(seasonal), self.panel.count)
        return np.abs(np.where(pairs[series] >= _FEWEST_SEASONAL_PAIRS, seasonal, self._changes))

    @cached_property
    def wandering(self) -> float:
        """The power of the distance by which the series' changes grow, or NaN if a season hides it.

        It is one number: 0 for noise around a level, 0.5 for random walks, and 1 for straight lines.
        """
        if self._season > 1:
            return np.nan
        changes = self._changes / self.scales[self.points.series]
        near, far = changes[1:], changes[1:] + changes[:-1]
        is_known = ~np.isnan(far)
        if not near[is_known].any():
            return np.nan
        return float(np.log2(np.clip(np.abs(far[is_known]).sum() / np.abs(near[is_known]).sum(), 1, 2)))

    @cached_property
    def ages(self) -> np.ndarray:
        """For each point, how many later points its series has."""
        return np.cumsum(self.lengths)[self.points.series] - 1 - np.arange(len(self.points.series))

    def simple_forecasts(self, series: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Return a column for each of the `SIMPLE_RULES`. A series without a past gets the others' mean."""
        last = self.points.value_at(series, self.last_periods[series])
        cycles = np.ceil(np.nan_to_num(periods - self.last_periods[series]) / self._season)
        seasonal = self.points.value_at(series, periods - self._season * np.maximum(cycles, 1))
        means = self._mean(self.points.values, self._window)
        forecasts = np.column_stack([last, np.where(np.isnan(seasonal), last, seasonal), means[series]])
        return np.where(np.isnan(forecasts), np.nanmean(means), forecasts)

    @cached_property
    def _season(self) -> int:
        return main_cycle(self.panel, self.calendar).length

    @property
    def _naive_lag(self) -> int:
        """The MASE counts a season only if the calendar has it exactly, so that anyone can compute it alike."""
        return self._season if self.calendar.has_whole_season else 1

    @property
    def _window(self) -> int:
        """How many points count as the latest: whole seasons that cover the horizon."""
        return self._naive_lag * -(-max(self.calendar.horizon, _FEWEST_RECENT_POINTS) // self._naive_lag)

    @cached_property
    def _changes(self) -> np.ndarray:
        """For each point, its change since the point before, or NaN for the first of a series."""
        return np.where(self.points.index.is_first, np.nan, np.diff(self.points.values, prepend=np.nan))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return self._mean(np.abs(self.points.values))

    @cached_property
    def _mean_errors(self) -> np.ndarray:
        return self._mean(self.naive_errors)

    @cached_property
    def _varies(self) -> np.ndarray:
        return self._mean_errors > _FLAT * self._sizes

    def _mean(self, of_points: np.ndarray, latest: float = np.inf) -> np.ndarray:
        """Return each series' mean of the known values among those of its `latest` points."""
        is_counted = ~np.isnan(of_points) & (self.ages < latest)
        series = self.points.series[is_counted]
        numbers = np.bincount(series, minlength=self.panel.count)
        sums = np.bincount(series, of_points[is_counted], self.panel.count)
        return sums / np.where(numbers > 0, numbers, np.nan)
