"""Finds the columns of related tables that hold the target itself, where no rule on time can hide them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from evolution.aggregates.candidates import Binned
from evolution.aggregates.grammar import Grammar
from evolution.aggregates.lists import own_values
from evolution.aggregates.sources import Recipe, Source
from game.dataset import Dataset
from game.expressions import paths
from game.expressions.algebra import applied, sum_of
from game.expressions.expression import Expression, column
from game.related.evaluation import Evaluator, TooExpensive
from game.related.planning import plan_of
from game.related.plans import Plan
from game.related.reading import TableColumn, cells_read
from game.related.tables import Categories, Column, Table

_FEWEST_CHANGES = 12
"""With fewer changes of the target expected by chance, a column may well fit by chance."""
_MOST_UNEXPLAINED = 0.01
"""A column that leaves less than this share of the target's spread, or of its changes, is taken for a copy."""
_TESTED_PAIRS = 300
"""The row that has both of an example's keys is expensive to find, so only this many examples are tested."""


def copies_of_target(
    grammar: Grammar, evaluator: Evaluator, examples: Table, data: Dataset
) -> set[TableColumn]:
    """Return the columns that determine the target, in a row that belongs to one example alone.

    That is the example's own row, its only undated child, or the undated row that has both of its keys.
    """
    schema = grammar.schema
    # One row is taken for each key, in random order, since examples often come sorted by key or by target.
    shuffled = np.random.default_rng(0).permutation(len(data))
    keys = [
        each.codes for name in schema.examples.links if isinstance(each := examples.columns[name], Categories)
    ]
    rows = shuffled[np.sort(np.unique(np.array(keys)[:, shuffled], axis=1, return_index=True)[1])]
    found: set[TableColumn] = set()

    def test(plan: Plan, values: Column, tested: np.ndarray) -> None:
        binned = Binned.of(values)
        if binned and _determines(binned, data.target[tested], data.classes):
            found.update(cells_read(plan))

    for expression in _single_values(grammar):
        plan = plan_of(expression, schema)
        test(plan, evaluator.evaluate([plan], examples)[0][rows], rows)
    few = rows[:_TESTED_PAIRS]
    pairs = examples.take(few)
    for expression in _values_of_pairs(grammar):
        plan = plan_of(expression, schema)
        with suppress(TooExpensive):
            values = np.asarray(evaluator.evaluate([plan], pairs)[0])
            has_row = ~np.isnan(values)
            test(plan, values[has_row], few[has_row])
    return {(table, name) for table, name in found if table and not schema[table].has_role(name)}


def _untimed_sources(grammar: Grammar) -> list[Source]:
    return [each for each in grammar.sources() if not (each.is_dated and grammar.schema.examples.time)]


def _single_values(grammar: Grammar) -> Iterator[Expression]:
    yield from own_values(grammar)
    for source in _untimed_sources(grammar):
        if source.most_rows <= 1:
            yield from _columns_of_one_row(grammar, source)


def _values_of_pairs(grammar: Grammar) -> Iterator[Expression]:
    """Yield the columns of the row that has two of the example's keys, such as a user's rating of a film."""
    keys = grammar.schema.examples.links
    for source in _untimed_sources(grammar) if len(keys) > 1 else ():
        links = grammar.schema[source.table].links
        for link, key in product(links, keys):
            if len(source.anchor) == 1 and link != source.route[0][1] and links[link] == keys[key]:
                is_same = applied("equal", column(link), paths.path(column(paths.EXAMPLE), column(key)))
                yield from _columns_of_one_row(grammar, source, is_same)


def _columns_of_one_row(grammar: Grammar, source: Source, *filters: Expression) -> Iterator[Expression]:
    """Yield each column as a number, for a source that has one row where the filters hold."""
    for term in grammar.terms(source, "number", "category"):
        if term.role == "number":
            yield Recipe("max", source, term.expression, filters=filters).expression
        elif term.levels:
            numbered = sum_of(enumerate((applied("abs", each) for each in term.levels), start=1))
            yield Recipe("max", source, numbered, filters=filters).expression


def _determines(feature: Binned, target: np.ndarray, classes: int) -> bool:
    """Return whether rows that are neighbours in the feature's order nearly always have the same target."""
    order = np.argsort(feature.bins, kind="stable")
    is_compared = np.diff(feature.bins[order]) == 0 if feature.is_category else np.ones(len(order) - 1, bool)
    if classes:
        # A number that separates the classes still has a change at each border between two.
        borders = 0 if feature.is_category else classes - 1
        changes = np.count_nonzero(np.diff(target[order])[is_compared]) - borders
        by_chance = is_compared.sum() * (1 - np.square(np.bincount(target) / len(target)).sum())
        return by_chance >= _FEWEST_CHANGES and changes <= _MOST_UNEXPLAINED * by_chance
    if is_compared.sum() < _FEWEST_CHANGES or not np.ptp(target):
        return False
    ranks = _middle_ranks(target)
    # The rank of a target with many ties, such as a count, jumps at each border, even along an exact copy.
    correlation = np.corrcoef(_middle_ranks(feature.bins), ranks)[0, 1]
    if 1 - correlation**2 < _MOST_UNEXPLAINED**2:
        return True
    unexplained = np.mean(np.square(np.diff(ranks[order])[is_compared])) / 2
    return unexplained < _MOST_UNEXPLAINED**2 * ranks.var() + 1


def _middle_ranks(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, side="right")) / 2
