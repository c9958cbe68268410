"""The search for aggregates: prepares its examples and its grammar, and runs it."""

import math
import random
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
from threadpoolctl import threadpool_limits

from evolution.aggregates import leaks
from evolution.aggregates.candidates import Binned, Candidates
from evolution.aggregates.confirming import Judge
from evolution.aggregates.grammar import Grammar
from evolution.aggregates.lists import past_versions
from evolution.aggregates.rounds import Clock, Search
from evolution.aggregates.rows import SearchRows
from game.context import FitContext
from game.dataset import Dataset
from game.expressions.expression import Expression
from game.losses import Loss
from game.related.cache import Cache
from game.related.evaluation import Evaluator
from game.related.joins import Joins
from game.related.schema import Schema
from game.related.tables import Categories, Table
from game.related.timing import is_dated

_DEFAULT_ROUNDS = 4
_FEWEST_ROWS = 12
_ROWS_A_SECOND = 400
"""The examples that the search uses for each second of one thread."""
_PAIRS_FOR_EACH_ROW = 40


@dataclass(frozen=True)
class FoundAggregates:
    expressions: list[Expression]
    """The aggregates that pay, the most useful first."""
    seen: np.ndarray
    """The mask of the examples whose targets took part in the choice."""
    notes: list[str] = field(default_factory=list)


def search_aggregates(
    schema: Schema,
    tables: Mapping[str, Table],
    examples: Table,
    y: np.ndarray,
    loss: Loss,
    *,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    question: Expression | None = None,
    horizon: float = 0.0,
    seconds: float | None = None,
    rounds: int | None = None,
    threads: int = 1,
    seed: int = 0,
    evolve: bool = True,
    reads_others: bool = True,
    should_stop: Callable[[], bool] | None = None,
) -> FoundAggregates:
    """Return the aggregates that help to predict `y`. Without `seconds`, the result depends only on the seed.

    `horizon` is the label window in seconds, and `question` the expression that gave `y`, if there is one.
    Without `evolve`, only the plain list is chosen from. Without `reads_others`, an aggregate reads only the
    rows that belong to the example's own keys, as it must if the tables are a sample of entities.
    """
    clock = Clock(math.inf if seconds is None else seconds, should_stop)
    rng = np.random.default_rng(seed)
    data = _labelled(schema, examples, y, loss, weights, groups, horizon)
    most_rows = 12_000 if seconds is None else int(np.clip(_ROWS_A_SECOND * seconds * threads, 3000, 60_000))
    rows = SearchRows.of(data, most_rows, rng)
    seen = np.isin(np.arange(len(data)), rows.positions)
    if len(rows.data) < _FEWEST_ROWS or not rows.folds or not rows.data.target_varies:
        return FoundAggregates([], seen, ["There are too few examples to choose aggregates on."])
    examples = examples.take(rows.positions)
    tables = _known_by_then(schema, tables, examples)
    evaluator = Evaluator(schema, tables, most_pairs=max(300_000, _PAIRS_FOR_EACH_ROW * examples.size))

    def grammar_without(hidden: set[tuple[str, str]]) -> Grammar:
        return Grammar(schema.without(hidden), evaluator, examples, horizon, reads_others, random.Random(seed))

    grammar = grammar_without(set())
    if hidden := leaks.copies_of_target(grammar, evaluator, examples, rows.data):
        grammar = grammar_without(hidden)
    notes = [
        f"The column {name!r} of the table {table!r} gives the target away, so no aggregate reads it. "
        "If it is known at the time of prediction, add it to the examples."
        for table, name in sorted(hidden)
    ]
    if rounds is None:
        rounds = _DEFAULT_ROUNDS if seconds is None else 1000
    with ThreadPoolExecutor(threads) as pool, threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        candidates = Candidates(grammar.schema, evaluator, examples, rows, pool)
        judge = Judge(rows, _own_columns(schema, examples), candidates, pool, FitContext(seed=seed))
        search = Search(grammar, judge, pool, clock, rng)
        found = search.run(rounds if evolve else 0, past_versions(question) if question and evolve else [])
    return FoundAggregates(found, seen, notes)


def _labelled(
    schema: Schema,
    examples: Table,
    y: np.ndarray,
    loss: Loss,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    horizon: float,
) -> Dataset:
    """Return the examples' targets, times and entities. Of two keys, the one with more values is the entity."""
    keys = [
        each.codes for name in schema.examples.links if isinstance(each := examples.columns[name], Categories)
    ]
    entities = max(keys, key=lambda codes: len(np.unique(codes))) if groups is None else groups
    times = np.asarray(examples.columns[schema.examples.time]) if schema.examples.time else None
    if times is not None:
        times = np.where(np.isnan(times), np.nanmin(times), times)
    return Dataset(
        np.empty((examples.size, 0)),
        (),
        y,
        loss.classes,
        weights,
        times=times,
        objective=loss,
        label_window=horizon,
        entities=entities,
    )


def _own_columns(schema: Schema, examples: Table) -> list[Binned]:
    own = schema.examples
    names = [
        name for name, kind in own.columns.items() if kind != "text" and name not in (*own.links, own.time)
    ]
    binned = [Binned.of(examples.columns[name]) for name in names if name in examples.columns]
    return [each for each in binned if each]


def _known_by_then(schema: Schema, tables: Mapping[str, Table], examples: Table) -> Mapping[str, Table]:
    """Return the tables without the rows that no example can see, which would only cost time."""
    if not schema.examples.time:
        return tables
    latest = np.nanmax(np.asarray(examples.columns[schema.examples.time]))
    joins = Joins(schema, tables, Cache(0))
    return {
        name: table.take(np.flatnonzero(joins.times(name) <= latest)) if is_dated(schema, name) else table
        for name, table in tables.items()
    }
