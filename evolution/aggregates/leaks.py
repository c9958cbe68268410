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
from game.related.tables import Table

_FEWEST_ROWS = 40
_MOST_UNEXPLAINED = 0.01
"""A column that leaves less than this share of the target's variance, or of its errors, is taken for a copy."""


def copies_of_target(
    grammar: Grammar, evaluator: Evaluator, examples: Table, data: Dataset
) -> set[TableColumn]:
    """Return the columns of an example's own row, or of its only undated child, that determine the target."""
    schema = grammar.schema
    found: set[TableColumn] = set()
    for expression in _single_values(grammar) if len(data) >= _FEWEST_ROWS else ():
        plan = plan_of(expression, schema)
        binned = Binned.of(evaluator.evaluate([plan], examples)[0])
        if binned and _determines(binned, data):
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


def _determines(feature: Binned, data: Dataset) -> bool:
    """Return whether rows that are neighbours in the feature's order nearly always have the same target."""
    target = Binned.of(data.target.astype(float))
    if target is None:
        return False
    order = np.argsort(feature.bins, kind="stable")
    if data.classes:
        changes = np.count_nonzero(np.diff(data.target[order])) - (data.classes - 1)
        if feature.is_category:
            changes = np.count_nonzero(np.diff(data.target[order])[np.diff(feature.bins[order]) == 0])
        by_chance = len(data) * (1 - np.square(np.bincount(data.target) / len(data)).sum())
        return changes <= _MOST_UNEXPLAINED * by_chance
    scores = target.scores[target.bins]
    return bool(
        np.mean(np.square(np.diff(scores[order]))) / 2 < 0.1 * _MOST_UNEXPLAINED * scores.var() + 1 / len(data)
    )
