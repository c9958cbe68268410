"""A table's series, laid out by calendar period, and means over windows of their past.

What a series knew at a cut-off is asked of an `EventIndex` of the table itself. The answer is a forecast
origin: the series' last known period. Windows are counted back from there in calendar periods, so a period
without a row is missing and is not skipped.

>>> panel = Panel.of(np.zeros(4, int), np.array([0, 1, 3, 4]), np.array([1.0, 2, 4, 8]), np.ones(4), count=1)
>>> origin = panel.before(np.array([0]), np.array([4]))
>>> panel.periods_of(origin).tolist(), panel.targets.mean(origin, 3).tolist()
([3], [3.0])
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from game.history.events import EventIndex

_CELLS_IN_ANY_PANEL = 3_000_000
_CELLS_A_ROW = 3
"""A sparse panel keeps only as many of each series' latest periods as give this many cells for a row."""
_MOST_ROWS_A_POINT = 1.5
"""If a series has more rows in a period than this on average, they are single events."""
Count = int | np.ndarray


class Origins(NamedTuple):
    """Forecast origins: for each, a series and the grid's column of its last known period, or -1 for none."""

    series: np.ndarray
    columns: np.ndarray


class Grid:
    """One quantity with a row for each series and a column for each period. NaN marks a missing period."""

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells
        self._running: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def is_known(self) -> np.ndarray:
        return ~np.isnan(self.cells)

    @cached_property
    def starts(self) -> np.ndarray:
        """The column of each series' first known period."""
        return self.is_known.argmax(axis=1)

    @property
    def everywhere(self) -> Origins:
        """An origin at every cell, as a column of series and a row of columns, which broadcast."""
        return Origins(np.arange(len(self.cells))[:, None], np.arange(self.cells.shape[1]))

    def lagged(self, periods: int) -> np.ndarray:
        """Return the cells moved so many periods on, so that each column holds an earlier one's values."""
        moved = np.full_like(self.cells, np.nan)
        if periods < moved.shape[1]:
            moved[:, periods:] = self.cells[:, : moved.shape[1] - periods]
        return moved

    def cropped(self, at: Origins, periods: int) -> tuple["Grid", Origins]:
        """Return the grid from `periods` before the earliest origin on, and the origins within it."""
        first = max(0, int(at.columns.min()) - periods)
        return Grid(np.ascontiguousarray(self.cells[:, first:])), Origins(at.series, at.columns - first)

    def value(self, at: Origins, skipped: Count = 0) -> np.ndarray:
        """Return the value `skipped` periods before each origin."""
        columns = at.columns - skipped
        found = self.cells.take(at.series * self.cells.shape[1] + columns, mode="clip")
        return np.where(columns >= 0, found, np.nan)

    def mean(self, at: Origins, count: Count, skipped: Count = 0, stride: int = 1) -> np.ndarray:
        """Return the mean of `count` periods that lie `stride` apart and end `skipped` before each origin.

        Missing periods are left out of the mean, which is NaN if all are missing.
        """
        if isinstance(count, int) and count == 1:
            return self.value(at, skipped)
        if stride not in self._running:
            self._running[stride] = (
                _running_sums(np.where(self.is_known, self.cells - self._first_values[:, None], 0), stride),
                _running_sums(self.is_known.astype(np.float32), stride),
            )
        sums, counts = self._running[stride]
        column_zero = (at.series + 1) * sums.shape[1] - self.cells.shape[1]
        ends = at.columns - skipped
        last, previous = (column_zero + np.maximum(each, -1) for each in (ends, ends - count * stride))
        with np.errstate(all="ignore"):
            means = (sums.take(last) - sums.take(previous)) / (counts.take(last) - counts.take(previous))
        return means + self._first_values.take(at.series)

    @cached_property
    def _first_values(self) -> np.ndarray:
        """Sums are taken around these, so that a high level with small changes loses no digits."""
        return np.nan_to_num(self.cells[np.arange(len(self.cells)), self.starts])


def _running_sums(cells: np.ndarray, stride: int) -> np.ndarray:
    """Return each cell's sum with those a multiple of `stride` before it, after one column of zeros or more."""
    rows, width = cells.shape
    padded = np.zeros((rows, (width // stride + 1) * stride), cells.dtype)
    padded[:, -width:] = cells
    return padded.reshape(rows, -1, stride).cumsum(axis=1).reshape(rows, -1)


@dataclass(frozen=True, eq=False)
class Points:
    """The mean target of each period in which a series has rows, in the order of the series and the periods."""

    index: EventIndex
    values: np.ndarray

    @property
    def series(self) -> np.ndarray:
        return self.index.keys

    @property
    def periods(self) -> np.ndarray:
        return self.index.times

    def value_at(self, series: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Return the value of each of these series in its period, or NaN if it has no point there."""
        # One number for a series and a period is found several times as fast as by `EventIndex.position`.
        width = np.ptp(self.periods) + 1
        places = (self.series * width + self.periods).searchsorted(series * width + periods)
        places = np.minimum(places, len(self.index) - 1)
        is_found = (self.series[places] == series) & (self.periods[places] == periods)
        return np.where(is_found, self.values[places], np.nan)


def _means_by_cell(cells: np.ndarray, values: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Return the weighted mean of the values in each of `size` cells, or NaN for one that has none."""
    masses = np.bincount(cells, weights, size)
    # A lone row's share is exactly one, so its cell has exactly its value.
    means = np.bincount(cells, weights / masses[cells] * values, size)
    return np.where(masses > 0, means, np.nan)


@dataclass(frozen=True, eq=False)
class Panel:
    """The series of a table. Each one's last period is the last column of every grid.

    The rows of one series in one period make a point, whose value is their weighted mean. After the table's own
    series comes one more, their mean in each period, which stands in for a series that the table lacks.
    """

    series: np.ndarray
    """The series of each of the table's rows."""
    periods: np.ndarray
    weights: np.ndarray
    target: np.ndarray
    events: EventIndex
    """The rows that count, by series and period."""
    last_periods: np.ndarray
    width: int

    @staticmethod
    def of(
        series: np.ndarray, periods: np.ndarray, target: np.ndarray, weights: np.ndarray, count: int
    ) -> "Panel":
        """Lay out rows that belong to `count` series. A row without weight or period is no part of history."""
        is_counted = (weights > 0) & ~np.isnan(periods) & (series < count)
        events = EventIndex.of(np.where(is_counted, series, -1), periods)
        return Panel._of_events(series, periods, target, weights * is_counted, events, count)

    @staticmethod
    def _of_events(
        series: np.ndarray,
        periods: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray,
        events: EventIndex,
        count: int,
    ) -> "Panel":
        latest = events.times.max() if len(events) else 0
        spans = events.before(np.arange(count), np.inf)
        has_rows = np.flatnonzero(spans.sizes)
        last_periods = np.full(count + 1, latest, dtype=int)
        last_periods[has_rows] = events.times[spans.stops[has_rows] - 1]
        longest = (last_periods[has_rows] - events.times[spans.starts[has_rows]]).max(initial=0) + 1
        most = max(_CELLS_IN_ANY_PANEL, _CELLS_A_ROW * len(series)) // (count + 1)
        whole = np.nan_to_num(periods, nan=latest).astype(int)
        return Panel(series, whole, weights, target, events, last_periods, int(min(longest, most)))

    def known_from(self, rows: np.ndarray) -> "Panel":
        """Return the history that only these rows give, as in a fold. Rows and series keep their numbers."""
        is_known = np.zeros(len(self.series), dtype=bool)
        is_known[rows] = True
        if is_known.all():
            return self
        events = self.events.where(is_known[self.events.rows])
        weights = self.weights * is_known
        return Panel._of_events(self.series, self.periods, self.target, weights, events, self.count)

    def with_target(self, target: np.ndarray) -> "Panel":
        return replace(self, target=target)

    @property
    def count(self) -> int:
        """The number of the table's own series."""
        return len(self.last_periods) - 1

    @cached_property
    def points(self) -> Points:
        """The whole history. A grid has the same values, but for those that are too old for it."""
        events = self.events
        starts_point = events.is_first | (np.diff(events.times, prepend=np.nan) != 0)
        values = self.target[events.rows]
        if starts_point.all():
            return Points(events, values)
        index = events.where(starts_point)
        cells = np.cumsum(starts_point) - 1
        return Points(index, _means_by_cell(cells, values, self.weights[events.rows], len(index)))

    @property
    def has_one_row_a_period(self) -> bool:
        """Whether most points are single rows, and not means of many events."""
        return len(self.events) < _MOST_ROWS_A_POINT * len(self.points.index)

    @cached_property
    def targets(self) -> Grid:
        return self.grid_of(self.target)

    @cached_property
    def row_columns(self) -> np.ndarray:
        """The column of each of the table's rows. It is negative for a row that is too old for the grid."""
        return self.periods - self.last_periods[self.series] + self.width - 1

    def grid_of(self, values: np.ndarray) -> Grid:
        """Return the grid of a quantity that has a value, or NaN, for each of the table's rows."""
        counts = (self.weights > 0) & ~np.isnan(values)
        own = self._cells(self.series, self.row_columns, values, counts, self.count)
        common_columns = self.periods - self.last_periods[-1] + self.width - 1
        average = self._cells(np.zeros_like(self.series), common_columns, values, counts, 1)
        return Grid(np.vstack([own, average]))

    def _cells(
        self, series: np.ndarray, columns: np.ndarray, values: np.ndarray, counts: np.ndarray, height: int
    ) -> np.ndarray:
        rows = np.flatnonzero(counts & (columns >= 0))
        cells = series[rows] * self.width + columns[rows]
        means = _means_by_cell(cells, values[rows], self.weights[rows], height * self.width)
        return means.reshape(height, self.width)

    def before(self, series: np.ndarray, cutoffs: np.ndarray) -> Origins:
        """Return each series' last known period that is earlier than the period in `cutoffs`."""
        spans = self.events.before(series, cutoffs)
        known = np.append(self.events.times, 0).astype(int)[spans.stops - 1]
        columns = known - self.last_periods[series] + self.width - 1
        return Origins(series, np.where(spans.sizes > 0, np.maximum(columns, -1), -1))

    def latest(self, repeats: int = 1) -> Origins:
        """Return the origin from which each series is forecast, `repeats` times over."""
        series = np.arange(len(self.last_periods)).repeat(repeats)
        return Origins(series, np.full(len(series), self.width - 1))

    def periods_of(self, origins: Origins) -> np.ndarray:
        return self.last_periods[origins.series] + origins.columns - (self.width - 1)

    def ages(self, origins: Origins) -> np.ndarray:
        """Return the periods from each series' first to the origin, both included."""
        return origins.columns - self.targets.starts[origins.series] + 1
