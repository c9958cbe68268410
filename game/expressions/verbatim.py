"""Parses formulas, such as `3.1 + 2 * log(area)`, into expressions that keep the shape they were written in.

A formula has the grammar of a feature. It is not simplified, since its shape was chosen to be short and to be
read. Only an aggregate of related tables takes its canonical form, because that is the name of a column.
"""

from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from typing import Any

from game.errors import InputError, advice
from game.expressions.expression import (
    AGE,
    COLUMN,
    COMPARISONS,
    CONSTANT,
    RELATED,
    SYMBOLS,
    Expression,
    constant,
)
from game.expressions.notation import canonical, parse_trees
from game.expressions.paths import FUNCTIONS as AGGREGATES
from game.expressions.paths import leads_to_rows

MOST_BRACKETS = 24
"""The deepest nesting of brackets in a formula."""
MOST_PARTS = 400
"""The most numbers, names and operators in one expression of a formula."""
DATE_PARTS = ("month", "day", "weekday", "hour")
FUNCTIONS = {
    **dict.fromkeys(("abs", "sqrt", "square", "log", "exp", "sin", "cos", "tanh", "gaps", *DATE_PARTS), 1),
    **dict.fromkeys(("min", "max", "fill"), 2),
}
"""The functions that a formula can use, with the number of operands of each."""
_OPERATORS = {symbol: name for name, symbol in SYMBOLS.items()}
_CURES = {
    "and": "multiply the tests, as in (a > 1) * (b < 2)",
    "or": "take the larger of the tests, as in max(a > 1, b < 2)",
    "not": "turn the test round",
    "is_null": "write gaps(a), which is 1 where a is missing",
    "among": "add up a test for each value",
}


@lru_cache(maxsize=256)
def parse_formulas(text: str) -> tuple[Expression, ...]:
    """Return the expressions that `text` lists, each as it is written.

    >>> parse_formulas("3+2*x^2 - (city=='Paris')")
    (3 + 2 * x ** 2 - (city == 'Paris'),)
    """
    try:
        return tuple(_expression(each) for each in parse_trees(text, "formula"))
    except RecursionError:
        raise InputError("The formula is nested too deeply; simplify it.") from None


def _expression(tree: Any) -> Expression:
    rule, parts = str(tree.data), tree.children
    if rule in _CURES:
        raise InputError(f"A formula has only arithmetic and comparisons; {_CURES[rule]}.")
    if rule == "call":
        return _called(tree)
    if rule == "signed":
        operand = _expression(parts[1])
        return negated(operand) if parts[0] == "-" else operand
    if rule == "power":
        return _limited("power", *map(_expression, parts))
    if rule in ("total", "product", "comparison"):
        result = _expression(parts[0])
        for symbol, part in zip(parts[1::2], parts[2::2], strict=True):
            result = _limited(_OPERATORS[symbol], result, _expression(part))
        return result
    leaf = canonical(tree)
    if leaf.name == CONSTANT and leaf.value != leaf.value:
        raise InputError(f"A formula cannot hold the number {parts[0]}; give a smaller one.")
    return leaf


def _limited(name: str, *operands: Expression) -> Expression:
    expression = Expression(name, *operands)
    if expression.size > MOST_PARTS:
        raise InputError(f"The formula has more than {MOST_PARTS} numbers, names and operators; shorten it.")
    return expression


def _called(tree: Any) -> Expression:
    function, arguments, after_bar = tree.children
    name = str(function)
    if name in (*AGGREGATES, AGE) and len(arguments.children) == 1:
        aggregate = canonical(tree)
        if aggregate.name in RELATED:
            return aggregate
    if name not in FUNCTIONS:
        raise InputError(f"A formula has no function {name!r}; {advice(name, FUNCTIONS)}")
    operands = [_expression(each) for each in arguments.children]
    if after_bar is not None or len(operands) != FUNCTIONS[name] or any(map(leads_to_rows, operands)):
        raise InputError(
            f"A formula misuses {name}; write it like {name}({', '.join('ab'[: FUNCTIONS[name]])})."
        )
    return _limited(name, *operands)


def negated(expression: Expression) -> Expression:
    """Return minus the expression. A number takes the sign itself, and two signs cancel."""
    name, operands = expression.name, expression.operands
    if name == CONSTANT:
        return constant(-float(expression.value))
    return operands[0] if name == "negative" else Expression("negative", expression)


def is_leaf(expression: Expression) -> bool:
    """Return whether a formula takes the expression as given: a number, a label, a column or an aggregate."""
    return not expression.operands or expression.name in RELATED


def leaves_of(expression: Expression) -> Iterator[Expression]:
    """Yield the columns and the aggregates that a formula reads."""
    if expression.name == COLUMN or expression.name in RELATED:
        yield expression
        return
    for operand in expression.operands:
        yield from leaves_of(operand)


def uses_in(expression: Expression, inputs: Container[str]) -> Iterator[tuple[str, Expression]]:
    """Yield each part whose text is among `inputs`, with the operation that reads it, or else itself."""
    if expression.text in inputs:
        yield expression.text, expression
    elif not is_leaf(expression):
        for operand in expression.operands:
            if operand.text in inputs:
                yield operand.text, expression
            else:
                yield from uses_in(operand, inputs)


def substituted(expression: Expression, change: Callable[[Expression], Expression | None]) -> Expression:
    """Return the expression with parts replaced from the root down, wherever `change` returns one.

    Unlike `algebra.rewritten`, this simplifies nothing.
    """
    changed = change(expression)
    if changed is not None:
        return changed
    if is_leaf(expression):
        return expression
    return Expression(expression.name, *(substituted(each, change) for each in expression.operands))


def signed_terms(expression: Expression) -> list[tuple[int, Expression]]:
    """Return the terms of the outermost sum, from left to right, each after its sign, 1 or -1."""
    if expression.name not in ("add", "subtract"):
        return [(1, expression)]
    left, right = expression.operands
    return [*signed_terms(left), (1 if expression.name == "add" else -1, right)]


def sum_in_order(terms: list[tuple[int, Expression]]) -> Expression:
    """Return the sum of signed terms in their order. A term's leading minus sign becomes a subtraction."""
    if not terms:
        return constant(0)
    (sign, first), *rest = terms
    total = first if sign > 0 else _opposite(first)
    for sign, term in rest:
        if term.text.startswith("-") and term.name not in ("add", "subtract", *COMPARISONS):
            sign, term = -sign, _opposite(term)
        total = Expression("add" if sign > 0 else "subtract", total, term)
    return total


def _opposite(term: Expression) -> Expression:
    """Return minus a term, with the sign in the first factor of a product."""
    if term.name in ("multiply", "divide"):
        return Expression(term.name, _opposite(term.operands[0]), term.operands[1])
    return negated(term)
