"""Turns the search's trees into expressions, in the shape whose size the search has counted."""

from collections.abc import Sequence
from functools import partial, reduce

from evolution.formulas.algebra import coefficient
from evolution.formulas.nodes import COLUMN, POWER, PRODUCT, SUM, Node
from game.expressions.expression import Expression, column, constant


def expression_of(node: Node, names: Sequence[str]) -> Expression:
    """Return a tree as an expression over the columns with these names. A weight of one is left out."""
    if node.is_constant:
        return constant(node.value)
    if node.op == COLUMN:
        return column(names[int(node.value)])
    if node.op == SUM:
        return _sum(node, names)
    if node.op in (PRODUCT, POWER):
        return _term(coefficient(node), node, names)
    return Expression(node.op, *(expression_of(each, names) for each in node.children))


def _scale(term: Node) -> float:
    return term.value if term.is_constant else coefficient(term)


def _sum(node: Node, names: Sequence[str]) -> Expression:
    """Return a sum that opens with a term that needs no minus sign of its own, and ends with its intercept."""
    terms = sorted(node.children, key=lambda term: term.is_constant)
    first = min(terms, key=lambda term: (_scale(term) < 0, _scale(term) == -1 and not term.is_constant))
    written = expression_of(first, names)
    terms.remove(first)
    for term in terms:
        size = abs(_scale(term))
        unsigned = constant(size) if term.is_constant else _term(size, term, names)
        written = Expression("subtract" if _scale(term) < 0 else "add", written, unsigned)
    return written


def _term(scale: float, term: Node, names: Sequence[str]) -> Expression:
    """Return `scale` times a term's factors. Factors with the same exponent share it."""
    by_exponent: dict[float, tuple[list[Expression], list[Expression]]] = {1.0: ([], [])}
    for factor in term.factors:
        base, exponent = (factor.children[0], factor.children[1].value) if factor.op == POWER else (factor, 1.0)
        by_exponent.setdefault(abs(exponent), ([], []))[exponent < 0].append(expression_of(base, names))
    above, below = by_exponent.pop(1.0)
    for exponent, (over, under) in by_exponent.items():
        if over:
            above.append(_raised(_quotient(over, under), exponent))
        else:
            below.append(_raised(_quotient(under, []), exponent))
    if abs(scale) != 1 or not above:
        return _quotient([constant(scale), *above], below)
    return _quotient(above, below) if scale == 1 else Expression("negative", _quotient(above, below))


def _quotient(above: list[Expression], below: list[Expression]) -> Expression:
    multiplied = partial(reduce, partial(Expression, "multiply"))
    return Expression("divide", multiplied(above), multiplied(below)) if below else multiplied(above)


def _raised(base: Expression, exponent: float) -> Expression:
    return Expression("sqrt", base) if exponent == 0.5 else Expression("power", base, constant(exponent))
