"""Finds the columns of related tables that hold the target itself, where no rule on time can hide them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evolution.aggregates.candidates import Binned
from evolution.aggregates.grammar import Grammar
from evolution.aggregates.lists import own_values
from evolution.aggregates.sources import Recipe
from game.dataset import Dataset
from game.expressions.algebra import applied, sum_of
from game.expressions.expression import Expression
from game.related.evaluation import Evaluator
from game.related.planning import plan_of
from game.related.reading import TableColumn, cells_read
from game.related.schema import Schema
from game.related.tables import Categories, Table

_FEWEST_CHANGES = 12
"""With fewer changes of the target expected by chance, a column may well fit by chance."""
_MOST_UNEXPLAINED = 0.01
"""A column that leaves less than this share of the target's spread, or of its changes, is taken for a copy."""


def copies_of_target(
    grammar: Grammar, evaluator: Evaluator, examples: Table, data: Dataset
) -> set[TableColumn]:
    """Return the columns of an example's own row, or of its only undated child, that determine the target."""
    schema = grammar.schema
    found: set[TableColumn] = set()
    # One row is taken for each key, in random order, since examples often come sorted by key or by target.
    shuffled = np.random.default_rng(0).permutation(len(data))
    keys = [
        each.codes for name in schema.examples.links if isinstance(each := examples.columns[name], Categories)
    ]
    rows = shuffled[np.sort(np.unique(np.array(keys)[:, shuffled], axis=1, return_index=True)[1])]
    for expression in _single_values(grammar):
        plan = plan_of(expression, schema)
        binned = Binned.of(evaluator.evaluate([plan], examples)[0][rows])
        if binned and _determines(binned, data.target[rows], data.classes):
            read = cells_read(plan)
            found |= {(table, name) for table, name in read if table and name in _value_columns(schema, table)}
    return found


def without_columns(schema: Schema, hidden: set[TableColumn]) -> Schema:
    tables = {
        name: replace(
            table, columns={own: kind for own, kind in table.columns.items() if (name, own) not in hidden}
        )
        for name, table in schema.tables.items()
    }
    return replace(schema, tables=tables)


def _value_columns(schema: Schema, table: str) -> set[str]:
    own = schema[table]
    return set(own.columns) - {own.key, own.time, *own.links}


def _single_values(grammar: Grammar) -> Iterator[Expression]:
    yield from own_values(grammar)
    for source in grammar.sources():
        if source.most_rows > 1 or (source.is_dated and grammar.schema.examples.time):
            continue
        for term in grammar.terms(source, "number", "category"):
            if term.role == "number":
                yield Recipe("max", source, term.expression).expression
            elif term.levels:
                numbered = sum_of(enumerate((applied("abs", each) for each in term.levels), start=1))
                yield Recipe("max", source, numbered).expression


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
    ranks = np.sort(target).searchsorted(target)
    unexplained = np.mean(np.square(np.diff(ranks[order])[is_compared])) / 2
    return unexplained < _MOST_UNEXPLAINED**2 * ranks.var() + 1
