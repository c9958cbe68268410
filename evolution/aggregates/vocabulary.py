"""The values and conditions that the rows of a table offer to an aggregate."""

from dataclasses import dataclass

import numpy as np

from evolution.aggregates.sources import is_filled_in_later, parents_of
from game.anonymity import LEAST_ROWS
from game.expressions import paths
from game.expressions.algebra import applied, rounded
from game.expressions.expression import AGE, Expression, column, constant
from game.related.evaluation import Evaluator
from game.related.planning import plan_of
from game.related.schema import EXAMPLES, Schema
from game.related.tables import Categories, Table

_SAMPLED_ROWS = 20_000
_MOST_LEVELS = 14
_MOST_LEVELS_OF_A_FEATURE = 300
_QUANTILES = (0.5, 0.15, 0.85, 0.3, 0.7, 0.05, 0.95)
_RAREST_LEVEL = 0.001
_RAREST_NAME = 0.03
_RAREST_NUMBER = 0.08
"""The shares of the rows that a category's level, a name and a number's value need for a condition."""


@dataclass(frozen=True)
class Term:
    """A column of a row or of its parents, or a number that is derived from a date."""

    expression: Expression
    role: str
    """`number`, `category`, `link`, or `name` for a category that is too fine to be a feature."""
    parent_step: Expression | None
    """The first step to the parent that holds the column, or None if the row itself does."""
    levels: tuple[Expression, ...] = ()
    """Conditions that single out common values, the commonest first."""
    thresholds: tuple[Expression, ...] = ()
    """Conditions that compare a number with its quantiles."""
    refers_to: str | None = None
    is_derived: bool = False

    @property
    def conditions(self) -> tuple[Expression, ...]:
        return self.levels + self.thresholds

    @property
    def name(self) -> str:
        return paths.steps_of(self.expression)[-1].text


def terms_of(table: str, schema: Schema, evaluator: Evaluator, examples: Table) -> list[Term]:
    """Return the terms that vary among a table's rows. For `EXAMPLES`, they include the named rows' parents."""
    size = examples.size if table == EXAMPLES else evaluator.size_of(table)
    rows = np.linspace(0, size - 1, min(size, _SAMPLED_ROWS)).astype(int)

    def sample(expression: Expression) -> np.ndarray | Categories:
        plan = plan_of(expression, schema, table=table)
        if table == EXAMPLES:
            return evaluator.evaluate([plan], examples)[0][rows]
        return evaluator.column(plan, table)[rows]

    # A value is written into a model only if the rows of several owners have it.
    owner_columns = [column(link) for link in schema[table].links]
    owners = [each.codes for each in map(sample, owner_columns) if isinstance(each, Categories)]
    terms = []
    for steps, holder in [((), table), *parents_of(schema, table, 3 if table == EXAMPLES else 1)]:
        own, parent_step = schema[holder], steps[0] if steps else None
        for name, kind in own.columns.items():
            expression = paths.path(*steps, column(name))
            if kind == "text" or (name == own.key and name not in own.links):
                continue
            if name in own.links:
                if not is_filled_in_later(schema, evaluator, holder, name):
                    terms.append(Term(expression, "link", parent_step, refers_to=own.links[name]))
            elif kind == "date":
                terms += _date_terms(expression, name, holder, table, schema, parent_step)
            elif term := _term(expression, parent_step, sample(expression), owners):
                terms.append(term)
    return terms


def _term(
    expression: Expression,
    parent_step: Expression | None,
    values: np.ndarray | Categories,
    owners: list[np.ndarray],
) -> Term | None:
    """Return the term of a number or a category, or None if it never varies."""
    is_category = isinstance(values, Categories)
    numbers = np.where(values.codes < 0, np.nan, values.codes) if isinstance(values, Categories) else values
    is_missing = np.isnan(numbers)
    distinct, counts = np.unique(numbers[~is_missing], return_counts=True)
    if len(distinct) + is_missing.any() < 2:
        return None

    def is_shared(value: float) -> bool:
        has_it = numbers == value
        is_widespread = [len(np.unique(each[has_it])) >= LEAST_ROWS for each in owners]
        return has_it.sum() >= LEAST_ROWS and (not owners or any(is_widespread))

    def written(value: float) -> Expression:
        return paths.text(str(values.levels[int(value)])) if isinstance(values, Categories) else constant(value)

    commonest = np.argsort(-counts, kind="stable")[
        : 1 if len(distinct) == 2 and not is_category else _MOST_LEVELS
    ]
    is_fine = len(distinct) > min(_MOST_LEVELS_OF_A_FEATURE, max(10, 0.5 * counts.sum()))
    least = _RAREST_NUMBER * len(numbers)
    if is_category:
        least = (_RAREST_NAME if is_fine else _RAREST_LEVEL) * len(numbers)
    common = [distinct[each] for each in commonest if counts[each] >= least and is_shared(distinct[each])]
    if len(distinct) == 2 and not is_category:
        common = [each for each in distinct[::-1] if is_shared(each)]
    levels = [applied("equal", expression, written(value)) for value in common]
    if 0.01 < is_missing.mean() < 0.99:
        levels.insert(min(1, len(levels)), applied("gaps", expression))
    if is_category:
        return Term(expression, "name" if is_fine else "category", parent_step, tuple(levels))
    thresholds = []
    if len(distinct) > 2:
        for share in _QUANTILES:
            edge = constant(rounded(np.quantile(numbers[~is_missing], share, method="lower")))
            pair = ("greater", expression, edge) if share >= 0.5 else ("at_least", edge, expression)
            thresholds.append(applied(*pair))
    return Term(expression, "number", parent_step, tuple(levels), tuple(dict.fromkeys(thresholds)))


def _date_terms(
    date: Expression, name: str, holder: str, table: str, schema: Schema, parent_step: Expression | None
) -> list[Term]:
    """Return the numbers that a date offers. The date itself only grows, so it would not carry forward."""
    own, time = schema[holder], schema[table].time
    is_time = name == own.time
    derived = [applied("weekday", date)] if is_time else []
    if is_time and name not in own.whole_days:
        derived.append(applied("hour", date))
    if holder == table and is_time:
        if table == EXAMPLES:
            return []
        return [Term(each, "number", None, _calendar_conditions(each), is_derived=True) for each in derived]
    if table != EXAMPLES:
        derived = [applied("subtract", date, column(time))] if time else []
    if schema.examples.time and not (is_time and derived and table != EXAMPLES):
        derived.insert(0, Expression(AGE, date))
    elif not schema.examples.time:
        derived.insert(0, date)
    levels = () if is_time else (applied("gaps", date),)
    return [Term(each, "number", parent_step, levels, is_derived=is_time) for each in derived]


def _calendar_conditions(part: Expression) -> tuple[Expression, ...]:
    edges = {"weekday": (4,), "hour": (12, 18)}.get(part.name, ())
    return tuple(applied("greater", part, constant(edge)) for edge in edges)
