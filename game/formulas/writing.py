"""Writes an expression of a table's encoded columns as the formula that its user reads."""

from collections.abc import Sequence
from datetime import timedelta

from game.dataset import Column
from game.errors import InputError
from game.evaluation.columns import TIME
from game.expressions.expression import COLUMN, COMPARISONS, CONSTANT, Expression, column, constant
from game.expressions.notation import is_aggregate
from game.expressions.paths import text
from game.expressions.size import size_of
from game.expressions.verbatim import DATE_PARTS, parse_formulas, substituted
from game.fitted.equation import EPOCH

_TURNED_ROUND = {
    "greater": "less",
    "less": "greater",
    "at_least": "at_most",
    "at_most": "at_least",
    "equal": "equal",
    "unequal": "unequal",
}
_MOST_DAYS = 700_000
"""A threshold within so many days of 1970 has a year of at most four digits, and is written as a date."""


def written_column(encoded: Column) -> Expression | None:
    """Return how a formula writes an encoded column, or None if no reader could compute it."""
    if encoded.is_exposure or (encoded.levels and not encoded.labels):
        return None
    if encoded.source:
        if encoded.part in DATE_PARTS:
            return Expression(encoded.part, column(encoded.source))
        return column(encoded.source) if encoded.part == TIME or encoded.levels else None
    # A name such as Sepal.Length could be a path through related tables, but is far more often a plain column.
    has_brackets = "[" in encoded.name or "(" in encoded.name
    aggregate = as_aggregate(encoded.name) if has_brackets else None
    return aggregate or column(encoded.name)


def as_aggregate(name: str) -> Expression | None:
    """Return the expression of related tables that a column's name spells, if a formula can hold it."""
    if not (any(mark in name for mark in "[(.") and is_aggregate(name)):
        return None
    try:
        [aggregate] = parse_formulas(name)
    except InputError:  # It uses a function that formulas lack.
        return None
    return aggregate


def column_size(encoded: Column) -> int | None:
    """Return what each use of an encoded column adds to a formula's size, or None if it is not for use."""
    expression = None if encoded.is_idle else written_column(encoded)
    return None if expression is None else size_of(expression.text)


def written(scores: Sequence[Expression], link: str, columns: Sequence[Column]) -> tuple[Expression, ...]:
    """Return the formula of raw scores, which name encoded columns and test categories by their codes.

    The inverse of the link `log` or `log1p` becomes part of the formula. With `logit` it is the log odds.

    >>> city = Column("city", 3, labels=("Paris", "Lyon"))
    >>> written([Expression("equal", column("city"), constant(1))], "log", [city])
    (exp(city == 'Lyon'),)
    """
    by_name = {each.name: each for each in columns}

    def in_users_terms(part: Expression) -> Expression | None:
        if part.name == COLUMN:
            return written_column(by_name[str(part.value)])
        if part.name not in COMPARISONS:
            return None
        name, (left, right) = part.name, part.operands
        if left.name == CONSTANT:
            name, left, right = _TURNED_ROUND[name], right, left
        if left.name == COLUMN and right.name == CONSTANT:
            right = _as_cell(float(right.value), by_name[str(left.value)])
        return Expression(name, substituted(left, in_users_terms), substituted(right, in_users_terms))

    texts = [linked(substituted(each, in_users_terms), link).text for each in scores]
    return parse_formulas(", ".join(texts))


def _as_cell(number: float, encoded: Column) -> Expression:
    """Return an encoded value as the user knows it: a label, a date or a number."""
    if encoded.levels:
        return text(encoded.labels[int(number)])
    if encoded.part == TIME and number.is_integer() and abs(number) < _MOST_DAYS:
        return text((EPOCH + timedelta(number)).isoformat())
    return constant(number)


def linked(score: Expression, link: str) -> Expression:
    """Return the formula that a raw score stands for under a link."""
    if link == "log1p":
        return Expression("subtract", Expression("exp", score), constant(1))
    return Expression("exp", score) if link == "log" else score


def unlinked(formula: Expression, link: str) -> Expression | None:
    """Return the raw score inside a formula, or None if the formula does not have the form of this link."""
    if link == "log1p":
        is_shifted = formula.name == "subtract" and formula.operands[1] == constant(1)
        return unlinked(formula.operands[0], "log") if is_shifted else None
    if link == "log":
        return formula.operands[0] if formula.name == "exp" else None
    return formula
