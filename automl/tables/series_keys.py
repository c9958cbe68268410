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


def infer_series(
    frame: pd.DataFrame, times: np.ndarray, is_date: bool, may_round: bool = True
) -> tuple[str, ...]:
    """Return up to three columns of the frame that together identify its series, or none for one series.

    With `may_round`, irregular stamps are also tried in whole periods, which takes several times as long.
    """
    if not frame.shape[1]:
        return ()
    moments = np.unique(times)
    is_regular = infer_calendar(moments, is_date).is_regular
    if is_regular and len(moments) >= (1 - _ALMOST_NO_REPEATS) * len(times):
        return ()
    if may_round and not is_regular:
        for calendar in _roundings(moments, is_date):
            if names := _Sample(frame, calendar.period_of(times)).best_key(_LEAST_FILLED):
                return names
    is_within_days = is_date and np.median(np.diff(moments)) <= 0.5
    return _Sample(frame, times).best_key(_LEAST_FILLED_WITHIN_DAYS if is_within_days else 0.0)


def _roundings(moments: np.ndarray, is_date: bool) -> Iterator[Calendar]:
    """Yield the calendars under which stamps that are a little early or late might fall together."""
    if is_date:
        latest = moments[-_SAMPLE_ROWS:]
        yield from (grid_of(latest, step) for step in _ROUNDED_TO if len(latest) > np.ptp(latest) / step / 10)
        yield months_of(latest, 1)


class _Sample:
    """The latest rows of a table, with the codes of the columns that could be keys."""

    def __init__(self, frame: pd.DataFrame, periods: np.ndarray) -> None:
        distinct, counts = np.unique(periods, return_counts=True)
        latest = max(_SAMPLE_PERIODS, int(counts[::-1].cumsum().searchsorted(_SAMPLE_ROWS)) + 1)
        rows = np.flatnonzero(periods >= distinct[-latest:][0])
        self._frame, self._rows = frame, rows
        self._periods = distinct[-latest:].searchsorted(periods[rows])
        self._period_count = len(distinct[-latest:])
        self._pairs_in_a_period = _pairs(counts[-latest:])

    def best_key(self, least_filled: float) -> tuple[str, ...]:
        """Return the key that makes the fewest series with few repeated rows, or none if no key does.

        On average, its series must have a row in the share `least_filled` of the periods.
        """
        rows = len(self._rows)
        may_be_sparse = least_filled < _LEAST_FILLED
        if self._period_count >= (1 - _ALMOST_NO_REPEATS) * rows:
            return ()
        fewest_series = (1 - MOST_REPEATS) * rows / self._period_count
        most_series = rows / max(1.5 if may_be_sparse else _LEAST_POINTS, least_filled * self._period_count)
        columns = dict(islice(self._candidates(most_series), _MOST_CANDIDATES))
        sizes = {name: int(codes.max()) + 1 for name, codes in columns.items()}
        best: tuple[str, ...] = ()
        best_cost = np.inf
        too_fine: set[tuple[str, ...]] = set()
        for width in range(1, _MOST_KEYS + 1):
            for names in combinations(columns, width):
                if too_fine.intersection(combinations(names, width - 1)):  # A further column only adds series.
                    continue
                own = [sizes[name] for name in names]
                if prod(own) < fewest_series or max(own) >= best_cost:
                    continue
                keys = crossed(map(columns.__getitem__, names), rows)
                series = keys.max() + 1
                if series > most_series or series >= best_cost:
                    too_fine.add(names)
                    continue
                repeats = self._repeats_if_key(keys, may_be_sparse)
                # One more column is worth it if it splits just the series that repeat, and not all of them.
                if repeats is not None and (cost := series * (1 + 3 * repeats)) < best_cost:
                    best, best_cost = names, cost
        return tuple(name for name in self._frame.columns if name in best)

    def _candidates(self, most_series: float) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the columns that could be part of a key, labels before numbers, with their codes."""
        dtypes = self._frame.dtypes
        for name in sorted(self._frame.columns, key=lambda name: dtypes[name].kind != "O"):
            column = self._frame[name].iloc[self._rows]
            if can_name_series(column):
                codes = codes_of(column)
                varies_in_a_period = crossed([self._periods, codes], len(codes)).max() >= self._period_count
                if codes.max() < most_series and varies_in_a_period:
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
