"""Infers which columns identify the series of a table in time order.

Two rows collide if they have the same key and the same time. The right key has few collisions: either almost
none in a well-filled panel, or far fewer than it would have by chance, which also finds sparse series.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations, islice
from math import prod

import numpy as np
import pandas as pd
from scipy.special import pdtr

from automl.tables.cells import Cells, holds_numbers, numbers_in
from game.history.calendar import Calendar
from game.history.frequency import grid_of, infer_calendar, months_of

_MOST_KEYS = 3
_MOST_CANDIDATES = 12
_MOST_CELLS, _MOST_CELLS_IF_ROUNDED = 200_000_000, 3_000_000
"""These bound the search on the exact times, and on each rounding of them, which any log of events pays for."""
_SAMPLE_ROWS = 20_000
_SAMPLE_PERIODS = 6
"""The sample is the latest periods that have `_SAMPLE_ROWS` rows, but at least this many."""
_LEAST_POINTS = 3
"""The fewest rows that the series of a well-filled panel have on average."""
_LEAST_FILLED = 0.4
"""The least share of the periods in which the series of a well-filled panel have a row, on average."""
_LEAST_FILLED_WITHIN_DAYS = 0.2
"""That share for sparse series with several periods a day. A timetable avoids collisions too: one plane, or
one airline's route, seldom departs twice in an hour, and yet its flights are single events."""
_ALMOST_NO_REPEATS = 0.02
MOST_REPEATS = 0.15
"""The largest share of a panel's rows that may have the key and the time of another row."""
_SHARE_OF_CHANCE = 0.25
_SIGNIFICANCE = 1e-5
"""A key may have `_SHARE_OF_CHANCE` of the collisions of chance, if so few are at most this likely."""
_ROUNDED_TO = (1 / 96, 1 / 48, 1 / 24, 1.0, 7.0)
"""The lengths of period, in days, to which irregular stamps are rounded in the search for series."""


def can_name_series(column: pd.Series) -> bool:
    """Return whether a column holds labels or whole numbers."""
    if holds_numbers(column):
        return not (numbers_in(column) % 1 > 0).any()
    if column.dtype.kind in "mM":
        return False
    cells = Cells.of(column)
    return not (cells.are_dates() or (cells.are_numbers() and (numbers_in(column) % 1 > 0).any()))


def codes_of(column: pd.Series) -> np.ndarray:
    """Return a code from 0 up for each row's value. Missing values share one."""
    places = column.factorize()[0] if holds_numbers(column) else Cells.of(column).places
    return places + 1 if (places < 0).any() else places


def crossed(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """Return a code from 0 up for each row's combination of codes."""
    keys = np.zeros(rows, dtype=int)
    for codes in columns:
        keys = pd.factorize(keys * (codes.max() + 1) + codes)[0] if keys.any() else codes
    return keys


def series_codes(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """Return a code from 0 up for each row's combination of encoded values. NaN is a value like any other."""
    return crossed((pd.factorize(each, use_na_sentinel=False)[0] for each in columns), rows)


def repeated_share(keys: np.ndarray, periods: np.ndarray) -> float:
    """Return the share of the rows that have the key and the period of an earlier row."""
    return 1 - int(series_codes([keys, periods], len(keys)).max() + 1) / len(keys)


def infer_series(frame: pd.DataFrame, times: np.ndarray, is_date: bool) -> tuple[str, ...]:
    """Return up to three columns of the frame that together identify its series, or none for one series."""
    if not frame.shape[1]:
        return ()
    moments = np.unique(times)
    is_regular = infer_calendar(moments, is_date).is_regular
    if is_regular and len(moments) >= (1 - _ALMOST_NO_REPEATS) * len(times):
        return ()
    rounded = [] if is_regular else [_Sample(times, each) for each in _roundings(moments, is_date)]
    exact = _Sample(times)
    columns = _KeyColumns(frame, max((each.rows for each in (*rounded, exact)), key=len))
    for sample in rounded:
        if names := sample.best_key(columns, _LEAST_FILLED, _MOST_CELLS_IF_ROUNDED):
            return names
    is_within_days = is_date and np.median(np.diff(moments)) <= 0.5
    return exact.best_key(columns, _LEAST_FILLED_WITHIN_DAYS if is_within_days else 0.0, _MOST_CELLS)


def _roundings(moments: np.ndarray, is_date: bool) -> Iterator[Calendar]:
    """Yield the calendars under which stamps that are a little early or late might fall together."""
    if is_date:
        latest = moments[-_SAMPLE_ROWS:]
        yield from (grid_of(latest, step) for step in _ROUNDED_TO if len(latest) > np.ptp(latest) / step / 10)
        yield months_of(latest, 1)


class _KeyColumns:
    """The columns that could be part of a key. Each is coded once for all samples, when it is first needed."""

    def __init__(self, frame: pd.DataFrame, rows: np.ndarray) -> None:
        """`rows` are sorted, and include those of every sample."""
        self.names = list(frame.columns)
        self._frame, self._rows = frame, rows
        self._codes: dict[str, np.ndarray | None] = {}

    def of(self, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each column's name with its codes for these rows, labels before numbers."""
        places, dtypes = self._rows.searchsorted(rows), self._frame.dtypes
        for name in sorted(self.names, key=lambda name: dtypes[name].kind != "O"):
            if name not in self._codes:
                column = self._frame[name].iloc[self._rows]
                self._codes[name] = codes_of(column) if can_name_series(column.iloc[-_SAMPLE_ROWS:]) else None
            if (codes := self._codes[name]) is not None:
                yield name, pd.factorize(codes[places])[0]


class _Sample:
    """The latest rows of a table, with their periods under a calendar, or else with their exact times."""

    def __init__(self, times: np.ndarray, calendar: Calendar | None = None) -> None:
        periods = calendar.period_of(times) if calendar else times
        distinct, counts = np.unique(periods, return_counts=True)
        latest = max(_SAMPLE_PERIODS, int(counts[::-1].cumsum().searchsorted(_SAMPLE_ROWS)) + 1)
        self.rows = np.flatnonzero(periods >= distinct[-latest:][0])
        self._periods = distinct[-latest:].searchsorted(periods[self.rows])
        self._period_count = len(distinct[-latest:])
        self._pairs_in_a_period = _pairs(counts[-latest:])

    def best_key(self, offered: _KeyColumns, least_filled: float, most_cells: int) -> tuple[str, ...]:
        """Return the key that makes the fewest series with few repeated rows, or none if no key does.

        On average, its series must have a row in the share `least_filled` of the periods. Keys of fewer columns
        are tried first, until they have read `most_cells` cells.
        """
        rows = len(self.rows)
        may_be_sparse = least_filled < _LEAST_FILLED
        if self._period_count >= (1 - _ALMOST_NO_REPEATS) * rows:
            return ()
        fewest_series = (1 - MOST_REPEATS) * rows / self._period_count
        most_series = rows / max(1.5 if may_be_sparse else _LEAST_POINTS, least_filled * self._period_count)
        columns = dict(islice(self._candidates(offered, most_series), _MOST_CANDIDATES))
        sizes = {name: int(codes.max()) + 1 for name, codes in columns.items()}
        best: tuple[str, ...] = ()
        best_cost = np.inf
        too_fine: set[tuple[str, ...]] = set()
        cells = 0
        for width in range(1, _MOST_KEYS + 1):
            for names in combinations(columns, width):
                if too_fine.intersection(combinations(names, width - 1)):  # A further column only adds series.
                    continue
                own = [sizes[name] for name in names]
                if prod(own) < fewest_series or max(own) >= best_cost or cells > most_cells:
                    continue
                cells += width * rows
                keys = crossed(map(columns.__getitem__, names), rows)
                series = keys.max() + 1
                if series > most_series or series >= best_cost:
                    too_fine.add(names)
                    continue
                repeats = self._repeats_if_key(keys, may_be_sparse)
                # One more column is worth it if it splits just the series that repeat, and not all of them.
                if repeats is not None and (cost := series * (1 + 3 * repeats)) < best_cost:
                    best, best_cost = names, cost
        return tuple(name for name in offered.names if name in best)

    def _candidates(self, offered: _KeyColumns, most_series: float) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the columns that have few enough values, and that vary within a period."""
        for name, codes in offered.of(self.rows):
            if codes.max() >= most_series:
                continue
            if crossed([self._periods, codes], len(codes)).max() >= self._period_count:
                yield name, codes

    def _repeats_if_key(self, keys: np.ndarray, may_be_sparse: bool) -> float | None:
        """Return the share of repeated rows under these keys, or None if they do not identify series."""
        rows = len(keys)
        points = np.bincount(crossed([keys, self._periods], rows))
        repeats = 1 - len(points) / rows
        is_filled = rows / (keys.max() + 1) >= max(_LEAST_POINTS, _LEAST_FILLED * self._period_count)
        if repeats > MOST_REPEATS or not (is_filled or may_be_sparse):
            return None
        collisions = _pairs(points)
        by_chance = _pairs(np.bincount(keys)) * self._pairs_in_a_period / _pairs(np.array([rows]))
        is_rare = collisions <= _SHARE_OF_CHANCE * by_chance and pdtr(collisions, by_chance) < _SIGNIFICANCE
        return repeats if is_rare or (is_filled and repeats <= _ALMOST_NO_REPEATS) else None


def _pairs(counts: np.ndarray) -> float:
    """Return the number of pairs of rows that share a cell, given each cell's number of rows."""
    return float((counts * (counts - 1.0)).sum() / 2)
