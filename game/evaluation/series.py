"""The history of a dataset's own series, and its windows as each training row may see them."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from game.anonymity import shared_levels
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.series import Past, SeriesIndex, Window, indexed_history
from game.history.cycles import main_cycle
from game.history.panel import Grid, Origins, Panel

NO_FLOOR = -1e300


def history_of(data: Dataset, context: FitContext) -> tuple[SeriesIndex, Panel]:
    """Return the index and the history of the series in a table that has a time column.

    Unless the model may keep rows, the series that belong to a single group are pooled into one.
    """
    index, panel = indexed_history(data)
    if context.keep_rows or data.groups is None or not data.series_places:
        return index, panel
    is_shared = shared_levels(panel.series, len(panel.last_periods), data.row_weights > 0, data.groups)
    values = data.values.copy()
    values[np.ix_(~is_shared[panel.series], data.series_places)] = np.nan
    return indexed_history(replace(data, values=values))


def can_forecast(data: Dataset) -> bool:
    """Return whether the rows have a time column, and no monotone effect that series' own pasts could break."""
    if data.time_place is None or np.isnan(data.values[data.row_weights > 0, data.time_place]).all():
        return False
    time = data.columns[data.time_place]
    return not any(
        each.direction and (each is time or each.names_series or (each.source and each.source == time.source))
        for each in data.columns
    )


def floor_of(data: Dataset) -> float:
    """Return the least forecast to give, which is zero for a target that is never negative."""
    return 0.0 if data.shape.lowest_target >= 0 else NO_FLOOR


class OwnHistory:
    """Windows of the series' past, for training rows and for new ones.

    A new row lies up to one horizon after its series' last known period. So each training row gets a random
    cut-off, up to one horizon before its own period, and sees only what was known by then.
    """

    def __init__(self, data: Dataset, context: FitContext) -> None:
        assert data.calendar
        self._calendar = data.calendar
        self._times = data.values[:, data.time_place].astype(float)
        self._seed = context.seed
        self._index, self.panel = history_of(data, context)

    @cached_property
    def cycle(self) -> int:
        """The periods in the shortest season, or 1 if there is none."""
        return main_cycle(self.panel, self._calendar).length

    def of_rows(self, window: Window) -> np.ndarray:
        grid = self._time_grid if window.of_time else self.panel.targets
        steps = self.panel.periods - self.panel.periods_of(self._origins)
        return grid.mean(self._origins, window.count, window.skipped + -steps % window.cycle, window.cycle)

    def step(self, windows: list[Window], places: list[int]) -> Past:
        """Return the step that gives these windows for rows with the time and the series at these `places`."""
        index = replace(self._index, time_place=places[0], series_places=tuple(places[1:]))
        sources = self._index.time_place, *self._index.series_places
        return Past(index, tuple(windows), sources).over(index, self.panel, self._times)

    @cached_property
    def _time_grid(self) -> Grid:
        return self.panel.grid_of(self._times)

    @cached_property
    def _origins(self) -> Origins:
        periods = self.panel.periods
        furthest = np.minimum(self._calendar.horizon, periods - periods.min())
        unseen = np.floor(np.random.default_rng(self._seed).random(len(periods)) * furthest)
        return self.panel.before(self.panel.series, periods - unseen)
