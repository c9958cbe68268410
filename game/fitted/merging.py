"""Merges what a fitted part knows of several sets of series into one part that knows them all.

A part with `with_history` holds one `SeriesIndex`, and beside it tables with a row for each series. A table may
have one more row, for any series that the index lacks.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import astuple, fields, replace
from typing import Any, NamedTuple

import numpy as np

from game.fitted.base import parts_within
from game.fitted.series import HORIZONS_FOLLOWED, ByStep, Eras, SeriesIndex
from game.fitted.windowed import Windowed

_MOST_STEP_ROWS = 200_000
"""A merged table by step reaches beyond two horizons only as far as this many rows allow."""


class _LastRows(NamedTuple):
    values: np.ndarray
    target: np.ndarray
    row_weights: np.ndarray


def merged(parts: Sequence[Any]) -> Any:
    """Return one part from the results of one part's `with_history` on tables that share no series."""
    if len(parts) == 1:
        return parts[0]
    indexes = [next(each for each in parts_within(part) if isinstance(each, SeriesIndex)) for part in parts]
    return _Merger(indexes).merged(parts)


class Holders:
    """The parts of a stored value that hold the history of series."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self._alike: dict[Hashable, list[Any]] = defaultdict(list)
        for part in parts_within(value):
            if hasattr(part, "with_history"):
                # Windowed models that read alike hold the same history, which is costly to make and to store.
                self._alike[astuple(part.reader) if isinstance(part, Windowed) else id(part)].append(part)

    @property
    def parts(self) -> list[Any]:
        """One part for each different history."""
        return [parts[0] for parts in self._alike.values()]

    def replaced_by(self, renewed: Sequence[Any]) -> Any:
        """Return the value with the history that `renewed` has, which is a part for each of `parts`."""
        replacements = {
            id(part): replace(part, latest=new.latest) if isinstance(part, Windowed) else new
            for parts, new in zip(self._alike.values(), renewed, strict=True)
            for part in parts
        }
        return _with_replaced(self._value, replacements)


def _with_replaced(value: Any, replacements: dict[int, Any]) -> Any:
    """Return a stored value in which the parts with these ids are replaced, however deep they lie."""
    if id(value) in replacements:
        return replacements[id(value)]
    if not any(id(part) in replacements for part in parts_within(value)):
        return value
    if isinstance(value, tuple):
        return tuple(_with_replaced(each, replacements) for each in value)
    return replace(
        value, **{each.name: _with_replaced(getattr(value, each.name), replacements) for each in fields(value)}
    )


class _Merger:
    def __init__(self, indexes: list[SeriesIndex]) -> None:
        rows = [_last_rows(index) for index in indexes]
        values = np.vstack(rows)
        self._index, _ = indexes[0].over(_LastRows(values, np.zeros(len(values)), np.ones(len(values))))
        self._counts = [len(each) for each in rows]
        self._places = [self._index.series(each)[:, 0].astype(int) for each in rows]

    def merged(self, copies: Sequence[Any]) -> Any:
        first = copies[0]
        if all(each is first for each in copies):  # It was learned, and `with_history` has left it alone.
            return first
        if isinstance(first, SeriesIndex):
            return self._index
        if isinstance(first, ByStep):
            return self._by_step(copies)
        if isinstance(first, Eras):
            return self._eras(copies)
        if isinstance(first, np.ndarray):
            return self._table(copies)
        if isinstance(first, tuple):
            return tuple(map(self.merged, zip(*copies, strict=True)))
        if hasattr(first, "form_name"):
            names = [each.name for each in fields(first)]
            return replace(
                first, **{name: self.merged([getattr(each, name) for each in copies]) for name in names}
            )
        return first

    def _table(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """Return the tables' rows in the merged index's order, and then the first's for unknown series."""
        total = sum(self._counts)
        others = tables[0][self._counts[0] :]
        assert len(others) in (0, 1), "A table that `with_history` makes must have a row for each series."
        table = np.empty((total + len(others), *others.shape[1:]), others.dtype)
        table[total:] = others
        for own, places in zip(tables, self._places, strict=True):
            table[places] = own[: len(places)]
        return table

    def _in_blocks(self, blocks: list[np.ndarray]) -> np.ndarray:
        """Return one flat table from arrays whose axes are the series, each one's rows, and the columns."""
        return self._table(blocks).reshape(-1, blocks[0].shape[2])

    def _by_step(self, tables: Sequence[ByStep]) -> ByStep:
        """Return the steps that all tables have. A table of fewer series may reach further ahead."""
        shortest = min(tables, key=lambda each: each.steps)
        most = max(HORIZONS_FOLLOWED * self._index.calendar.horizon, _MOST_STEP_ROWS // sum(self._counts))
        if shortest.steps > most and (not shortest.cycle or shortest.cycle > most):
            shortest = replace(shortest, steps=most, cycle=0)
        blocks = [
            each.table.reshape(-1, each.steps, each.table.shape[1])[:, : shortest.steps] for each in tables
        ]
        return replace(shortest, table=self._in_blocks(blocks))

    def _eras(self, tables: Sequence[Eras]) -> Eras:
        """Return the eras of the table with the longest history, each with the others' era at its middle."""
        longest = max(tables, key=lambda each: each.count * each.length)
        middles = (np.arange(longest.count) + 0.5) * longest.length
        blocks = []
        for each in tables:
            own = np.minimum(middles // each.length, each.count - 1).astype(int)
            blocks.append(each.table.reshape(-1, each.count, each.table.shape[1])[:, own])
        return replace(longest, table=self._in_blocks(blocks))


def _last_rows(index: SeriesIndex) -> np.ndarray:
    """Return for each series of the index, in its order, a row with only its keys and its last time."""
    assert index.last_periods is not None
    periods = index.last_periods[:-1, 0]
    values = np.zeros((len(periods), max(index.time_place, *index.series_places) + 1))
    values[:, index.time_place] = index.calendar.time_of(periods)
    series = np.arange(len(periods))
    for number in range(len(index.keys) - 1, 0, -1):
        series, codes = np.divmod(index.crosses[number - 1][series].astype(int), len(index.keys[number]) + 1)
        values[:, index.series_places[number]] = index.keys[number][codes]
    values[:, index.series_places[0]] = index.keys[0][series]
    return values
