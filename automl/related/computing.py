"""Computes plans over a store's tables: in memory if they are short, and otherwise in blocks."""

from collections.abc import Sequence
from typing import cast

from automl.related import blocks
from automl.related.respelling import respelled
from automl.related.store import Store
from game.related.evaluation import Evaluator
from game.related.planning import plans_of
from game.related.plans import Plan
from game.related.reading import needed_columns
from game.related.schema import EXAMPLES, Schema
from game.related.tables import Categories, Column, Table

_MOST_KEPT = 4


class Computation:
    """Some plans, made ready to be computed for any examples. Threads may share it."""

    def __init__(self, store: Store, schema: Schema, plans: Sequence[Plan]) -> None:
        self._store = store
        self._schema = schema
        needed = needed_columns(plans, schema)
        self.example_columns = needed.pop(EXAMPLES, set())
        self._evaluator: Evaluator | blocks.BlockEvaluator
        with store.lock:
            store.load(needed)
            self._plans = plans = [respelled(plan, store) for plan in plans]
            if sum(map(store.size, needed)) > 2 * blocks.BLOCK_ROWS:
                self._evaluator = blocks.BlockEvaluator(store, schema, plans)
            else:
                tables = {name: store.take(name, columns) for name, columns in needed.items()}
                self._evaluator = Evaluator(schema, tables)

    def values(self, examples: Table, threads: int = 1) -> list[Column]:
        """Return each plan's values for the examples."""
        require_same_spelling(self._store, self._schema, examples)
        if isinstance(self._evaluator, Evaluator):
            return self._evaluator.evaluate(self._plans, examples)
        return self._evaluator.evaluate(examples, threads)


class Computations:
    """Keeps the latest computations with their indexes, so that a server prepares a model's aggregates once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: list[tuple[Schema, tuple[str, ...], Computation]] = []

    def of(self, schema: Schema, texts: Sequence[str]) -> Computation:
        """Return the computation of the expressions with these texts."""
        texts = tuple(texts)
        with self._store.lock:
            for own_schema, own_texts, computation in self._kept:
                if own_texts == texts and (own_schema is schema or own_schema == schema):
                    return computation
            computation = Computation(self._store, schema, plans_of(texts, schema))
            self._kept = [(schema, texts, computation), *self._kept[: _MOST_KEPT - 1]]
            return computation


def require_same_spelling(store: Store, schema: Schema, examples: Table) -> None:
    """Raise an error if the examples write keys unlike the tables, as with 7 for "007"."""
    for column, table in schema.examples.links.items():
        if column in examples.columns:
            levels = cast(Categories, examples.columns[column]).levels
            with store.lock:
                keys = store.dictionary(table, schema[table].key)
                unknown = levels[keys.find(levels) < 0]
                keys.refuse_other_spelling(unknown, f"The column {column!r}", f"the table {table!r}")
