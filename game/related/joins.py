"""Matches links to keys, gives rows their times, and indexes a table's rows by the parent they belong to."""

from collections.abc import Callable, Mapping

import numpy as np

from game.errors import InputError
from game.history.events import EventIndex
from game.related.cache import Cache
from game.related.plans import Route
from game.related.schema import Schema
from game.related.tables import Categories, Column, Table
from game.related.timing import END_OF_DAY, dated_links, has_whole_days, is_dated

BYTES_PER_EVENT = 48
"""About what an `EventIndex` takes for each event, with what it computes on first use."""
_BYTES_PER_LEVEL = 100


class Joins:
    """The joins of one set of tables, each worked out once. `game.related.timing` states the rules on time."""

    def __init__(self, schema: Schema, tables: Mapping[str, Table], cache: Cache) -> None:
        self._schema = schema
        self._tables = tables
        self._cache = cache
        self._whole_days: dict[tuple[str, ...], bool] = {}

    def column(self, table: str, name: str) -> Column:
        if table not in self._tables or name not in self._tables[table].columns:
            raise InputError(f"The database lacks the column {name!r} of the table {table!r}; add it.")
        return self._tables[table].columns[name]

    def categories(self, table: str, name: str | None) -> Categories:
        column = self.column(table, str(name))
        assert isinstance(column, Categories), f"{table}.{name} is a key or a link"
        return column

    def recoded(self, values: Categories, levels: np.ndarray) -> np.ndarray:
        """Return each value's position in other `levels`, or -1 if it is missing or is not among them."""
        if values.levels is levels:
            return values.codes

        # An entry keeps its arrays alive, so that their ids cannot be given to others.
        def translation() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            as_text = values.levels.dtype.kind != "i" or levels.dtype.kind != "i"
            find, _ = self._cache.get(
                ("finder", id(levels), as_text),
                lambda: (_finder(levels, as_text), levels),
                _BYTES_PER_LEVEL * len(levels),
            )
            return np.append(find(values.levels), -1), values.levels, levels

        key = ("translation", id(values.levels), id(levels))
        return self._cache.get(key, translation, 8 * len(values.levels))[0][values.codes]

    def ranks(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rank of each level, with -1 appended for a missing value, and the level of each rank."""

        def compute() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            order = np.argsort(levels, kind="stable")
            ranks = np.full(len(levels) + 1, -1)
            ranks[order] = np.arange(len(levels))
            return ranks, np.append(order, -1), levels

        return self._cache.get(("ranks", id(levels)), compute, 16 * len(levels))[:2]

    def rows_with(self, keys: Categories, table: str) -> np.ndarray:
        """Return the row of `table` that has each key, or -1."""
        own = self.categories(table, self._schema[table].key)

        def rows_by_code() -> np.ndarray:
            rows = np.full(len(own.levels) + 1, -1)
            rows[own.codes] = np.arange(len(own))
            rows[-1] = -1
            return rows

        return self._cache.get(("rows", table), rows_by_code, 8 * len(own))[self.recoded(keys, own.levels)]

    def has_whole_days(self, *tables: str) -> bool:
        if tables not in self._whole_days:
            self._whole_days[tables] = has_whole_days(self._schema, tables)
        return self._whole_days[tables]

    def times(self, table: str) -> np.ndarray:
        """Return the time of each row of a dated table, which may come from its parents."""
        if time := self._schema[table].time:
            return np.asarray(self.column(table, time))
        return self._cache.get(("times", table), lambda: self._inherited_times(table), lambda own: own.nbytes)

    def _inherited_times(self, table: str) -> np.ndarray:
        is_whole = self.has_whole_days(table)
        candidates = []
        for link in dated_links(self._schema, table):
            keys, parent = self.categories(table, link), self._schema[table].links[link]
            times = self._times_at(parent, self.rows_with(keys, parent), is_whole)
            candidates.append(np.where(keys.codes < 0, -np.inf, times))
        latest = np.max(candidates, axis=0)
        return np.where(latest == -np.inf, np.nan, latest)

    def _times_at(self, table: str, rows: np.ndarray, among_whole_days: bool) -> np.ndarray:
        times = np.append(self.times(table), np.nan)[rows]
        return times + END_OF_DAY if self.has_whole_days(table) and not among_whole_days else times

    def events(self, route: Route, is_timed: bool, is_ordered: bool) -> EventIndex:
        """Return the index of the route's first table, keyed by the codes of the route's last link."""
        is_ordered = is_ordered and self._schema[route[0][0]].key is not None
        return self._cache.get(
            ("events", route, is_timed, is_ordered),
            lambda: self._events(route, is_timed, is_ordered),
            lambda index: BYTES_PER_EVENT * len(index),
        )

    def _events(self, route: Route, is_timed: bool, is_ordered: bool) -> EventIndex:
        is_whole = self.has_whole_days(*(table for table, _ in route))
        keys = self.categories(*route[0])
        rows = np.arange(len(keys))
        times = np.full(len(keys), -np.inf if is_timed else 0.0)
        for step, (table, link) in enumerate(route):
            if step:
                rows = self.rows_with(keys, table)
                links = self.categories(table, link)
                keys = Categories(np.append(links.codes, -1)[rows], links.levels)
            if is_timed and is_dated(self._schema, table):
                times = np.maximum(times, self._times_at(table, rows, is_whole))
        ties = None
        if is_ordered:
            own_keys = self.categories(route[0][0], self._schema[route[0][0]].key)
            ties = self.ranks(own_keys.levels)[0][own_keys.codes]
        return EventIndex.of(keys.codes.astype(np.intp), times, ties)


def _finder(levels: np.ndarray, as_text: bool) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives the position in `levels` of each of some values, or -1."""
    if as_text or not len(levels):
        places = {str(level): place for place, level in enumerate(levels.tolist())}
        return lambda values: np.array([places.get(str(each), -1) for each in values.tolist()], np.intp)
    order = np.argsort(levels)
    ordered = levels[order]

    def find(values: np.ndarray) -> np.ndarray:
        nearest = np.minimum(ordered.searchsorted(values), len(ordered) - 1)
        return np.where(ordered[nearest] == values, order[nearest], -1)

    return find
