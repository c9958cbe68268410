"""Rolling origins: folds that forecast one horizon from each of several moments, and what was known at each.

See Hyndman and Athanasopoulos, "Forecasting: Principles and Practice", on time series cross-validation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from automl.validation.folds import without_overlaps
from game.dataset import Dataset
from game.fitted.series import SeriesIndex, indexed_history, numbered_series
from game.history.calendar import Calendar
from game.history.panel import Panel
from game.history.statistics import SIMPLE_RULES, SeriesStatistics
from game.mase import averaging_by_series
from game.splitting import Split, forward_folds

_WANTED_ROWS = 100
"""If the folds would score fewer rows than this, there are more folds."""
_MOST_EXTRA_FOLDS = 2
"""The factor by which the number of folds may grow for that."""
_FEWEST_ROWS = 20
"""If the folds would still score fewer rows than this, each looks further ahead than the horizon."""
_LEAST_LEARNED = 1 / 3
"""Any fold but the latest must train on this share of the rows, or its models are unlike the final one."""
_HALF_LIFE = 1 / 3
"""A fold's weight halves with each such share of the table's rows that is later than it."""
_STRAGGLERS = 0.02
"""The largest share of the rows that may lie after the latest fold."""
_SPARSE = 0.25
"""The latest periods are passed over if they have under this share of the rows of those before them."""


def rolling_origins(data: Dataset, count: int, may_add_folds: bool) -> list[Split]:
    """Return up to `count` folds that each score one horizon of whole periods, the latest first.

    With `may_add_folds`, a table with few rows in a horizon gets more. There is no fold if all rows lie in one
    period.
    """
    assert data.calendar
    periods = data.calendar.period_of(data.values[:, data.time_place])
    horizon = data.calendar.horizon
    rows = np.flatnonzero(periods <= _last_scored_period(periods, horizon))
    periods = periods[rows]
    if may_add_folds:
        rows_a_fold = np.count_nonzero(periods > periods.max() - horizon)
        count = int(np.clip(math.ceil(_WANTED_ROWS / rows_a_fold), count, _MOST_EXTRA_FOLDS * count))
    latest = np.sort(periods)[-max(1, min(_FEWEST_ROWS, len(rows) // 2)) :]
    length = max(horizon, math.ceil((np.ptp(latest) + 1) / count))
    groups = None if data.groups is None else data.groups[rows]
    folds = [(rows[train], rows[scored]) for train, scored in forward_folds(periods, groups, count, length)]
    folds = folds[:1] + [fold for fold in folds[1:] if len(fold[0]) >= _LEAST_LEARNED * len(rows)]
    folds = without_overlaps(folds, data) if folds else []
    return _of_known_series(folds, data) if data.shape.has_series else folds


def _last_scored_period(periods: np.ndarray, horizon: int) -> float:
    """Return the last period, unless only a few series run on to it: they would make a poor latest fold."""
    last = periods.max()
    usual = np.quantile(periods, 1 - _STRAGGLERS, method="higher")
    if usual == last:
        return last
    tail = np.count_nonzero(periods > usual) / (last - usual)
    before = np.count_nonzero((periods <= usual) & (periods > usual - horizon)) / horizon
    if tail >= _SPARSE * before:
        return last
    # Some of the periods after the quantile may still be full.
    later, counts = np.unique(periods[periods >= usual], return_counts=True)
    return later[counts >= _SPARSE * before].max(initial=usual)


def _of_known_series(folds: list[Split], data: Dataset) -> list[Split]:
    """Return the folds without the scored rows of series that were far younger than any that will be forecast.

    At an early origin, a short series has only just begun. Its errors there would swamp the others, and they
    say nothing of its forecast from the end of the table.
    """
    series = numbered_series(data.values[:, data.series_places]).series
    lengths = np.bincount(series)
    least = max(1, np.quantile(lengths, 0.05) // 2)
    kept = []
    for train, scored in folds:
        learned = np.bincount(series[train], minlength=len(lengths))[series[scored]]
        is_known = learned >= np.clip(np.median(learned), 1, least)
        if is_known.any():
            kept.append((train, scored[is_known]))
    return kept or folds


@dataclass(frozen=True, eq=False)
class RollingOrigins:
    """What was known of each series when each fold began, and when the table ends.

    An array with an entry for each row of the table means nothing at a row that no fold scores. A row that
    several folds score is described as in the first of them.
    """

    data: Dataset
    folds: Sequence[Split]
    learned: int
    """The number of training rows. Any further rows of `data` are validation rows."""

    @property
    def calendar(self) -> Calendar:
        assert self.data.calendar
        return self.data.calendar

    @cached_property
    def _history(self) -> tuple[SeriesIndex, Panel]:
        return indexed_history(self.data)

    @property
    def panel(self) -> Panel:
        return self._history[1]

    @cached_property
    def pasts(self) -> list[SeriesStatistics]:
        """The series as each fold's models know them."""
        panels = (self.panel.known_from(train) for train, _ in self.folds)
        return [SeriesStatistics(panel, self.calendar, self.present) for panel in panels]

    @cached_property
    def present(self) -> SeriesStatistics:
        """The series as the final model knows them."""
        return SeriesStatistics(self.panel.known_from(np.arange(self.learned)), self.calendar)

    @cached_property
    def index(self) -> SeriesIndex:
        """The lookup of the training rows' series, for a model to store."""
        if self.learned == len(self.data):
            return self._history[0]
        return indexed_history(self.data.take(np.arange(self.learned)))[0]

    @cached_property
    def fold_of_row(self) -> np.ndarray:
        return fold_numbers(self.folds, len(self.data))

    @cached_property
    def weights(self) -> np.ndarray:
        """The rows' weights, lowered for older folds. Within a fold, no step ahead counts more than another."""
        periods = self.panel.periods
        ages = np.array([np.mean(periods > periods[scored].max()) for _, scored in self.folds])
        return self.data.row_weights * 0.5 ** (ages[self.fold_of_row] / _HALF_LIFE)

    def by_row(self, of_series: Sequence[np.ndarray]) -> np.ndarray:
        """Return each row's value, given an array for each fold that has an entry for each series."""
        return np.array(of_series)[self.fold_of_row, self.panel.series]

    @cached_property
    def steps_ahead(self) -> np.ndarray:
        """For each row, the periods since the last known point of its series, or of any if it is new."""
        lasts = [past.panel.last_periods.astype(float) for past in self.pasts]
        return np.maximum(self.panel.periods - self.by_row(lasts), 1)

    @cached_property
    def scales(self) -> np.ndarray:
        """For each row, the error of its series' seasonal naive forecast before its fold."""
        return self.by_row([past.scales for past in self.pasts])

    @cached_property
    def mase_scales(self) -> np.ndarray:
        """For each row, what its absolute error is divided by, so that the mean in a fold is the MASE."""
        scales = self.scales.copy()
        for _, scored in reversed(self.folds):
            series, weights = self.panel.series[scored], self.data.row_weights[scored]
            scales[scored] = averaging_by_series(self.scales[scored], series, weights)
        return scales

    def simple_forecasts(self, rows: np.ndarray) -> np.ndarray:
        """Return the simple rules' forecasts for these scored rows, a column for each."""
        panel = self.panel
        forecasts = np.empty((len(rows), len(SIMPLE_RULES)))
        for fold, past in enumerate(self.pasts):
            own = self.fold_of_row[rows] == fold
            forecasts[own] = past.simple_forecasts(panel.series[rows[own]], panel.periods[rows[own]])
        return forecasts


def fold_numbers(folds: Sequence[Split], rows: int) -> np.ndarray:
    """Return for each row the first fold that scores it, or -1 if none does."""
    numbers = np.full(rows, -1)
    for number, (_, scored) in reversed(list(enumerate(folds))):
        numbers[scored] = number
    return numbers
