"""What a fitted model keeps of its series: tables by series and by step ahead, in which a row is looked up.

A class that holds such tables has `with_history`, which makes them anew from other rows and learns nothing.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from game.fitted.base import form
from game.history import smoothing
from game.history.calendar import Calendar
from game.history.cycles import Cycle
from game.history.jumps import levelled
from game.history.panel import Origins, Panel
from game.history.seasonal_smoothing import Seasons, seasonal_smoothing
from game.program.calendar import remainder
from game.program.operations import constant, fill, find, take

HORIZONS_FOLLOWED = 2
"""A trend is extrapolated for this many horizons, and no further."""
_CELLS_FOR_A_WHOLE_CYCLE = 200_000
"""A table covers a cycle that is far longer than the horizon only if that takes at most this many rows."""
_MOST_ERAS = 32
_LEAST_PERIODS_IN_ERA = 3
_SERIES_AT_ONCE = 500
"""Classical forecasts are made for so many series at a time, whose states fit the processor's cache."""


class Rows(Protocol):
    """The part of a `Dataset` from which history is read."""

    @property
    def values(self) -> np.ndarray: ...

    @property
    def target(self) -> np.ndarray: ...

    @property
    def row_weights(self) -> np.ndarray: ...


class RowsInTime(Rows, Protocol):
    """Rows that also say which of their columns hold the time and name the series."""

    @property
    def calendar(self) -> Calendar | None: ...

    @property
    def time_place(self) -> int | None: ...

    @property
    def series_places(self) -> list[int]: ...


class NumberedSeries(NamedTuple):
    """Each row's series and the number of series, with the `keys` and `crosses` of a `SeriesIndex`."""

    series: np.ndarray
    total: int
    keys: tuple[np.ndarray, ...]
    crosses: tuple[np.ndarray, ...]


def numbered_series(names: np.ndarray) -> NumberedSeries:
    """Number the series from zero, in the order of the encoded columns that name them."""
    series, total = np.zeros(len(names), dtype=int), 1
    keys: list[np.ndarray] = []
    crosses = []
    for column in names.T:
        own, codes = np.unique(fill(column.astype(float), np.inf), return_inverse=True)
        total = len(own)
        if keys:
            pairs, codes = np.unique(series * (len(own) + 1) + codes, return_inverse=True)
            crosses.append(pairs.astype(float))
            total = len(pairs)
        keys.append(own)
        series = codes
    return NumberedSeries(series, total, tuple(keys), tuple(crosses))


@form("series_index")
class SeriesIndex:
    """Finds a row's series, and how many periods after that series' last known one it lies.

    Every table has one more series than the training rows had, for any that they did not have.
    """

    calendar: Calendar
    time_place: int
    series_places: tuple[int, ...]
    keys: tuple[np.ndarray, ...] = ()
    """The sorted values of each column that names series. Infinity stands for a missing value."""
    crosses: tuple[np.ndarray, ...] = ()
    """For each such column after the first, the known pairs of a series so far and one of its keys."""
    last_periods: np.ndarray | None = None

    holds_levels = True

    def over(self, rows: Rows) -> tuple["SeriesIndex", Panel]:
        """Return the index of the series in these rows, and their history."""
        values = rows.values
        numbered = numbered_series(values[:, list(self.series_places)][rows.row_weights > 0])
        index, count = replace(self, keys=numbered.keys, crosses=numbered.crosses), numbered.total
        periods = self.calendar.period_of(values[:, self.time_place].astype(float))
        panel = Panel.of(index.series(values)[:, 0].astype(int), periods, rows.target, rows.row_weights, count)
        return replace(index, last_periods=panel.last_periods[:, None].astype(float)), panel

    def series(self, values: Any) -> Any:
        if not self.series_places:
            return constant(values, np.zeros(1))
        codes = find(fill(values[:, list(self.series_places)].astype(float), np.inf), self.keys)
        series = codes[:, [0]]
        for place, pairs in enumerate(self.crosses, start=1):
            series = find(series * (len(self.keys[place]) + 1) + codes[:, [place]], (pairs,))
        return series

    def locate(self, values: Any) -> tuple[Any, Any]:
        """Return each row's series and its steps ahead. A row without a time counts as the next period's."""
        assert self.last_periods is not None
        series = self.series(values)
        periods = self.calendar.period_of(values[:, [self.time_place]].astype(float))
        steps = fill(periods - take(series, self.last_periods), 1.0)
        return series, np.clip(steps, -1e12, 1e12)


def indexed_history(data: RowsInTime) -> tuple[SeriesIndex, Panel]:
    """Return the index and the history of the series in a table that has a time column."""
    assert data.calendar and data.time_place is not None
    return SeriesIndex(data.calendar, data.time_place, tuple(data.series_places)).over(data)


@form("by_step")
class ByStep:
    """A table with `steps` rows for each series, for the periods after its last known one.

    If they cover a `cycle`, any other step gets the nearest row at the same place in the cycle. Otherwise it
    gets a missing value, or zero if the table holds differences.
    """

    table: np.ndarray
    steps: int
    cycle: int
    holds_differences: bool = False

    @staticmethod
    def questions(panel: Panel, cycle: Cycle, horizon: int) -> tuple[Origins, np.ndarray]:
        """Return the origin and the step of each row that a table for this cycle needs."""
        count = HORIZONS_FOLLOWED * horizon
        affordable = _CELLS_FOR_A_WHOLE_CYCLE // len(panel.last_periods)
        if cycle.unit:
            count = max(count, min(cycle.length, affordable))
        elif cycle.length <= max(count, affordable):
            count = cycle.length
        return panel.latest(count), np.tile(np.arange(1, count + 1), len(panel.last_periods))

    @staticmethod
    def of(table: np.ndarray, panel: Panel, cycle: Cycle, holds_differences: bool = False) -> "ByStep":
        steps = len(table) // len(panel.last_periods)
        return ByStep(
            table, steps, 0 if cycle.unit or cycle.length > steps else cycle.length, holds_differences
        )

    def at(self, series: Any, steps: Any) -> Any:
        if not self.cycle:
            inside = np.clip(steps, 1, self.steps)
            found = take(series * self.steps + inside - 1, self.table).astype(float)
            return np.where(inside == steps, found, 0.0 if self.holds_differences else np.nan)
        if self.steps == self.cycle:
            places = remainder(steps - 1, self.cycle)
        else:
            later = self.steps - self.cycle + remainder(steps - 1 - self.steps, self.cycle)
            places = np.where(steps > self.steps, later, steps - 1)
            places = np.where(steps < 1, remainder(steps - 1, self.cycle), places)
        return take(series * self.steps + places, self.table).astype(float)


@form("eras")
class Eras:
    """Answers for rows inside the training period, by moving a forecast to the series' mean in the row's era.

    An era is a whole number of cycles. For each series and era, the latest first, `table` has a factor and a
    term. A series that is never negative is moved by the factor, and any other by the term.
    """

    table: np.ndarray
    count: int
    length: int

    @staticmethod
    def of(panel: Panel, cycle: int) -> "Eras":
        length = cycle * math.ceil(max(_LEAST_PERIODS_IN_ERA, panel.width / _MOST_ERAS) / cycle)
        count = math.ceil(panel.width / length)
        skipped = np.tile(np.arange(count) * length, len(panel.last_periods))
        means = panel.targets.mean(panel.latest(count), length, skipped).reshape(-1, count)
        for era in range(1, count):
            means[:, era] = np.where(np.isnan(means[:, era]), means[:, era - 1], means[:, era])
        latest = means[:, :1]
        is_scaled = ~(means < 0).any(axis=1, keepdims=True) & (latest > 0.1 * means.max(axis=1, keepdims=True))
        factors = np.where(is_scaled, means / np.where(is_scaled, latest, 1), 1)
        terms = np.where(is_scaled, 0, np.nan_to_num(means - latest))
        return Eras(np.column_stack([factors.ravel(), terms.ravel()]), count, length)

    def moved(self, forecasts: Any, series: Any, steps: Any) -> Any:
        eras = np.clip(np.floor(-steps / self.length), 0, self.count - 1)
        found = take(series * self.count + eras, self.table)
        return forecasts * found[:, [0]] + found[:, [1]]


class Window(NamedTuple):
    """The mean of `count` periods of a series' past, which end `skipped` periods before its last known one.

    With a `cycle` above 1, the periods are those at the same place in that cycle as the row's.
    """

    count: int  # type: ignore[assignment]
    skipped: int
    cycle: int
    of_time: bool
    """Whether the periods' times are averaged, and not their targets."""


@form("past")
class Past:
    """A step that gives windows of each row's series, as features such as `lag` read them."""

    index: SeriesIndex
    windows: tuple[tuple[int, int, int, bool], ...]
    sources: tuple[int, ...]
    """The table's columns with the time and the series. The step itself finds them where `index` says."""
    tables: tuple[ByStep, ...] = ()

    def with_history(self, rows: Rows) -> "Past":
        time, *series = self.sources
        found, panel = SeriesIndex(self.index.calendar, time, tuple(series)).over(rows)
        index = replace(found, time_place=self.index.time_place, series_places=self.index.series_places)
        return self.over(index, panel, rows.values[:, time].astype(float))

    def over(self, index: SeriesIndex, panel: Panel, times: np.ndarray) -> "Past":
        grids = {False: panel.targets, True: panel.grid_of(times)}
        tables = []
        for count, skipped, length, of_time in self.windows:
            at, steps = ByStep.questions(panel, Cycle(length), index.calendar.horizon)
            means = grids[of_time].mean(at, count, skipped + -steps % length, length)
            means[at.series == len(panel.last_periods) - 1] = np.nan
            tables.append(ByStep.of(means[:, None], panel, Cycle(length)))
        return replace(self, index=index, tables=tuple(tables))

    def transform(self, values: Any) -> Any:
        series, steps = self.index.locate(values)
        return np.hstack([table.at(series, steps) for table in self.tables])


@form("forecasts")
class Forecasts:
    """The forecasts of a classical `method`, for every series and step. The targets themselves are not kept."""

    method: str
    """`smoothing`, `seasons`, `theta` or `intermittent`."""
    setting: float
    """The method's one setting: whether it has a trend, the periods in its short season, its share of the
    slope, or whether it gives medians."""
    cycle: int
    periods: int
    """How many of each series' latest periods the method reads."""
    lowest: float
    index: SeriesIndex
    table: ByStep | None = None
    eras: Eras | None = None

    def with_history(self, rows: Rows) -> "Forecasts":
        return self.over(*self.index.over(rows))

    def over(self, index: SeriesIndex, panel: Panel) -> "Forecasts":
        steps = max(HORIZONS_FOLLOWED * index.calendar.horizon, index.calendar.horizon + self.cycle)
        steady = panel if self.method == "intermittent" else levelled(panel, self.cycle)
        history = steady.targets.cells[:, -self.periods :]
        blocks = np.array_split(history, math.ceil(len(history) / _SERIES_AT_ONCE))
        with np.errstate(all="ignore"):
            forecasts = np.vstack([self._forecasts(block, steps) for block in blocks])
        forecasts = np.where(np.isfinite(forecasts), forecasts, np.nan_to_num(history[:, -1:]))
        table = ByStep(forecasts.reshape(-1, 1), steps, self.cycle)
        return replace(self, index=index, table=table, eras=Eras.of(panel, self.cycle))

    def _forecasts(self, history: np.ndarray, steps: int) -> np.ndarray:
        if self.method == "smoothing":
            return smoothing.exponential_smoothing(history, self.cycle, steps, trend=bool(self.setting))
        if self.method == "seasons":
            seasons = Seasons(int(self.setting), self.cycle)
            return seasonal_smoothing(history, seasons, self.index.calendar.horizon, steps)
        if self.method == "theta":
            return smoothing.theta(history, self.cycle, steps, drift=self.setting)
        return smoothing.intermittent(history, steps, is_median=bool(self.setting))

    def predict(self, values: Any) -> Any:
        assert self.table and self.eras
        series, steps = self.index.locate(values)
        return np.maximum(self.eras.moved(self.table.at(series, steps), series, steps), self.lowest)
