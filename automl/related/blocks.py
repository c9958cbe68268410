"""Computes plans over tables that are too long to index in memory, for one block of entities at a time.

A block gets all the rows that its examples can reach, so its results are exactly those on the whole tables.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import cast

import numpy as np

from automl.related.keys import Dictionary
from automl.related.reach import paths_of, rows_reached
from automl.related.store import Store, compact
from game.related.evaluation import evaluate
from game.related.plans import Aggregate, Cell, Lookup, OfExample, Operation, Plan
from game.related.reading import needed_columns
from game.related.schema import EXAMPLES, Schema
from game.related.tables import Categories, Column, Table

BLOCK_ROWS = 1_000_000
"""About how many rows of related tables a block has."""
_MOST_THREADS = 4
"""Each thread holds a block and its indexes, so this limits the memory."""
_SHARED = 0.75
"""Splitting a block is futile if each half of its entities still reaches this share of its rows."""


class BlockEvaluator:
    """Computes plans by reading, for each block of examples, only the rows that it needs.

    Blocks have to keep together the examples that read the same rows. So the plans are taken apart into lookups
    and aggregates, and those are grouped by the key that they start from. A key that is itself computed, such
    as a customer's latest shop, is computed first, and its aggregates then go shop by shop.
    """

    def __init__(self, store: Store, schema: Schema, plans: Sequence[Plan]) -> None:
        self._schema = schema
        self._names: dict[Plan, str] = {}
        self._depths: dict[str, int] = defaultdict(int)
        by_key: dict[str, dict[str, Plan]] = defaultdict(dict)
        self._plans = [self._taken_apart(plan, by_key) for plan in plans]
        keys = sorted(by_key, key=self._depths.__getitem__)
        self._groups = [_Group(store, schema, key, by_key[key]) for key in keys]

    def _taken_apart(self, plan: Plan, by_key: dict[str, dict[str, Plan]]) -> Plan:
        """Return a plan with its lookups and aggregates replaced by new columns, which go into `by_key`."""
        if isinstance(plan, OfExample):
            return self._taken_apart(plan.value, by_key)
        if isinstance(plan, Operation):
            return replace(plan, operands=tuple(self._taken_apart(each, by_key) for each in plan.operands))
        if not isinstance(plan, Aggregate | Lookup):
            return plan
        key = cast(Cell, self._taken_apart(plan.key, by_key))
        name = self._names.setdefault(plan, f"\0{len(self._names)}")  # No column of the user's has such a name.
        self._depths[name] = self._depths[key.column] + 1
        by_key[key.column][name] = replace(plan, key=key)
        return Cell(name)

    def evaluate(self, examples: Table, threads: int) -> list[Column]:
        for group in self._groups:
            examples = Table(examples.size, examples.columns | group.evaluate(examples, threads))
        return evaluate(self._plans, self._schema, {}, examples)


class _Group:
    """Named plans that all start from one key column of the examples."""

    def __init__(self, store: Store, schema: Schema, key: str, plans: dict[str, Plan]) -> None:
        self._store = store
        self._schema = schema
        self._key = key
        self._plans = plans
        self._paths = paths_of(plans.values(), schema)
        self._needed = needed_columns(plans.values(), schema)
        self._own_columns = self._needed.pop(EXAMPLES)

    def evaluate(self, examples: Table, threads: int) -> dict[str, Column]:
        examples = Table(examples.size, {name: examples.columns[name] for name in self._own_columns})
        results = {name: _Results(examples.size) for name in self._plans}
        for places, columns in self._computed(examples, min(threads, _MOST_THREADS)):
            for name, column in zip(self._plans, columns, strict=True):
                results[name].put(places, column)
        return {name: own.column() for name, own in results.items()}

    def _computed(self, examples: Table, threads: int) -> Iterator[tuple[np.ndarray, list[Column]]]:
        """Yield the positions of each block's examples, and their values. Few blocks are in memory at once."""
        plans = list(self._plans.values())
        if threads == 1 or examples.size == 1:
            for places, tables in self._blocks(examples):
                yield places, evaluate(plans, self._schema, tables, _part_of(examples, places))
            return
        running: deque[tuple[np.ndarray, Future[list[Column]]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for places, tables in self._blocks(examples):
                if len(running) == threads:
                    done, future = running.popleft()
                    yield done, future.result()
                running.append(
                    (places, pool.submit(evaluate, plans, self._schema, tables, _part_of(examples, places)))
                )
            for done, future in running:
                yield done, future.result()

    def _blocks(self, examples: Table) -> Iterator[tuple[np.ndarray, dict[str, Table]]]:
        """Yield the positions of some examples, and the rows of the tables that they need."""
        store = self._store
        codes = cast(Categories, examples.columns[self._key]).codes
        order = np.argsort(codes, kind="stable")
        # The examples of entity i are order[starts[i]:starts[i + 1]].
        starts = np.concatenate([[0], np.flatnonzero(np.diff(codes[order])) + 1, [len(order)]])
        entities = len(starts) - 1

        def reached(first: int, stop: int) -> dict[str, np.ndarray]:
            with store.lock:
                return rows_reached(store, self._paths, examples.take(order[starts[first] : starts[stop]]))

        first = 0
        count = max(1, entities * BLOCK_ROWS // max(1, sum(map(store.size, self._needed))))
        while first < entities:
            stop = min(entities, first + count)
            rows = reached(first, stop)
            if _size(rows) > 2 * BLOCK_ROWS and stop - first > 1:
                middle = (first + stop) // 2
                if min(_size(reached(first, middle)), _size(reached(middle, stop))) < _SHARED * _size(rows):
                    count = middle - first
                    continue
                # Every block would read these rows again, as with the other orders of a customer's products.
                stop = entities
                rows = reached(first, stop)
            with store.lock:
                tables = {name: store.take(name, columns, rows[name]) for name, columns in self._needed.items()}
            yield order[starts[first] : starts[stop]], tables
            count = max(1, min(8 * count, (stop - first) * BLOCK_ROWS // max(1, _size(rows))))
            first = stop


def _size(rows: dict[str, np.ndarray]) -> int:
    return sum(map(len, rows.values()))


def _part_of(examples: Table, places: np.ndarray) -> Table:
    """Return some examples, with only their own levels, since matching a million others would be slow."""
    columns = examples.take(places).columns
    for name, column in columns.items():
        if isinstance(column, Categories):
            columns[name] = compact(column.codes, column.levels)
    return Table(len(places), columns)


class _Results:
    """Collects one plan's values block by block. Each block numbers its categories in its own way."""

    def __init__(self, size: int) -> None:
        self._values = np.empty(size)
        self._levels: Dictionary | None = None

    def put(self, places: np.ndarray, column: Column) -> None:
        if isinstance(column, Categories):
            if self._levels is None:
                self._levels = Dictionary()
            column = self._levels.encode(column)
        self._values[places] = column

    def column(self) -> Column:
        if self._levels is None:
            return self._values
        return Categories(self._values.astype(np.intp), self._levels.levels)
