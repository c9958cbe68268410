"""Simplifies feature expressions to a canonical form, so that equal expressions have equal text.

Sums and products are flattened, ordered and cancelled, and constants are folded. The rules are those of real
numbers, so `a * b / b` is `a` even where `b` is 0 or missing.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from game.expressions.expression import CONSTANT, CROSS, Expression, constant
from game.expressions.paths import rebuilt
from game.expressions.primitives import PRIMITIVES

_SUMS = {"add": 1, "subtract": -1}
_PRODUCTS = {"multiply": 1, "divide": -1}
_SCALED = {*_PRODUCTS, "negative", CONSTANT}
_IDEMPOTENT = {"min", "max", CROSS}
_LARGEST_DIVISOR = 1e6
ONE = constant(1)
Powers = dict[str, tuple[Expression, int]]


def applied(name: str, *operands: Expression) -> Expression:
    """Return the expression that applies the operation `name` to the operands, simplified to canonical form."""
    if name in _SUMS:
        return sum_of([(1, operands[0]), (_SUMS[name], operands[1])])
    if name in _PRODUCTS:
        return product_of([(operands[0], 1), (operands[1], _PRODUCTS[name])])
    if name == "negative":
        return sum_of([(-1, operands[0])])
    if name == "square":
        return product_of([(operands[0], 2)])
    primitive = PRIMITIVES[name]
    if primitive.compute and all(each.name == CONSTANT for each in operands):
        with np.errstate(all="ignore"):
            return constant(float(primitive.compute(*(np.float64(each.value) for each in operands))))
    if name in _IDEMPOTENT:
        flat = {inner for each in operands for inner in (each.operands if each.name == name else [each])}
        return Expression(name, *sorted(flat)) if len(flat) > 1 else flat.pop()
    if name in ("abs", "floor") and operands[0].name == name:
        return operands[0]
    return Expression(name, *(sorted(operands) if primitive.is_set else operands))


def sum_of(weighted: Iterable[tuple[float, Expression]]) -> Expression:
    """Return the canonical expression for a sum of terms, given as pairs of a coefficient and a term."""
    terms = [(factor, term) for factor, term in terms_of(weighted) if factor]
    if not all(math.isfinite(factor) for factor, _ in terms):
        return constant(math.nan)
    if not terms:
        return constant(0)
    (factor, first), *rest = sorted(terms, key=lambda pair: (pair[0] < 0, pair[1] is ONE, pair[1].text))
    total = _scaled(factor, first)
    for factor, term in rest:
        total = Expression("add" if factor > 0 else "subtract", total, _scaled(abs(factor), term))
    return total


def terms_of(weighted: Iterable[tuple[float, Expression]]) -> list[tuple[float, Expression]]:
    """Flatten a weighted sum and collect like terms; return pairs of a coefficient and a term.

    A constant is returned as a multiple of `ONE`.
    """
    found: dict[str, tuple[float, Expression]] = {}
    waiting = list(weighted)
    while waiting:
        factor, term = waiting.pop()
        if term.name in _SUMS:
            waiting += (factor, term.operands[0]), (factor * _SUMS[term.name], term.operands[1])
            continue
        if term.name in _SCALED:
            own, powers = _factors_of([(term, 1)])
            if own != 1 or term.name == CONSTANT:
                factor = factor * own
                term = _product(1, powers)
            if term.name in _SUMS:
                waiting.append((factor, term))
                continue
        earlier = found[term.text][0] if term.text in found else 0
        combined = 0 if abs(factor + earlier) < 1e-11 * abs(factor) else factor + earlier
        found[term.text] = (combined, term)
    return list(found.values())


def product_of(raised: Iterable[tuple[Expression, int]]) -> Expression:
    """Return the canonical expression for a product, given pairs of a factor and its integer exponent."""
    factor, powers = _factors_of(raised)
    if not (factor and math.isfinite(factor)):
        return constant(factor)
    product = _product(1, powers)
    return product if factor == 1 else sum_of([(factor, product)])


def _factors_of(raised: Iterable[tuple[Expression, int]]) -> tuple[float, Powers]:
    """Flatten a product; return its constant coefficient, and its other factors with their exponents."""
    factor = 1.0
    powers: Powers = {}
    waiting = list(raised)
    while waiting:
        part, power = waiting.pop()
        if part.name in _PRODUCTS:
            waiting += (part.operands[0], power), (part.operands[1], power * _PRODUCTS[part.name])
        elif part.name == "square":
            waiting.append((part.operands[0], 2 * power))
        elif part.name == "negative":
            if power % 2:
                factor = -factor
            waiting.append((part.operands[0], power))
        elif part.name == CONSTANT:
            try:
                factor *= float(part.value) ** power
            except ArithmeticError:
                factor = math.nan
        else:
            powers[part.text] = part, power + (powers[part.text][1] if part.text in powers else 0)
    return factor, powers


def _scaled(factor: float, term: Expression) -> Expression:
    return term if factor == 1 else _product(factor, _factors_of([(term, 1)])[1])


def _product(factor: float, powers: Powers) -> Expression:
    """Return the canonical tree for a coefficient times these powers: multiplications, then divisions."""
    ordered = [powers[text] for text in sorted(powers)]
    over = [each for part, power in ordered if power > 0 for each in _raised(part, power)]
    under = [each for part, power in ordered if power < 0 for each in _raised(part, -power)]
    if not (over or under):
        return ONE if factor == 1 else constant(factor)
    size = constant(abs(factor)) if abs(factor) != 1 else ONE
    if size != ONE:
        # A third has no exact decimal, and `floor(a / 3)` has to be right.
        divisor = min(1 / float(size.value), _LARGEST_DIVISOR + 0.5)
        if over and abs(divisor - round(divisor)) < 1e-11 * divisor and round(divisor) > 1:
            under.append(constant(round(divisor)))
        else:
            over.insert(0, size)
    product, *over = over or [ONE]
    for name, parts in (("multiply", over), ("divide", under)):
        for part in parts:
            product = Expression(name, product, part)
    return product if factor > 0 else Expression("negative", product)


def _raised(part: Expression, power: int) -> list[Expression]:
    """Return the factors whose product is `part ** power`, by exponentiation by squaring."""
    factors = [part] if power % 2 else []
    if power > 1:
        factors += _raised(Expression("square", part), power // 2)
    return factors


def rewritten(expression: Expression, change: Callable[[Expression], Expression | None]) -> Expression:
    """Return the expression with subexpressions replaced from the root down, wherever `change` returns one."""
    changed = change(expression)
    if changed is not None:
        return changed
    operands = [rewritten(each, change) for each in expression.operands]
    is_same = all(new is old for new, old in zip(operands, expression.operands, strict=True))
    if is_same:
        return expression
    if expression.name in PRIMITIVES:
        return applied(expression.name, *operands)
    return rebuilt(expression, operands)


def bare(expression: Expression) -> Expression:
    """Return the expression without any outermost offset, sign, scale or monotone function.

    A tree learner splits on the result as it would on the original, so such variants count as one feature.
    """
    while expression.name in PRIMITIVES and PRIMITIVES[expression.name].is_monotone:
        expression = expression.operands[0]
    if expression.name not in _SUMS and expression.name not in _SCALED:
        return expression
    terms = [(factor, term) for factor, term in terms_of([(1, expression)]) if term is not ONE]
    if len(terms) == 1:
        [(_, term)] = terms
        if term is not expression:
            return bare(term)
        is_inverse = all(power < 0 for _, power in _factors_of([(term, 1)])[1].values())
        return bare(product_of([(term, -1)])) if is_inverse else term
    # Of a difference and its mirror image, the one that starts with the simpler term is kept.
    factor, _ = min(terms, key=lambda pair: (abs(pair[0]) != 1, pair[1]), default=(1, ONE))
    return sum_of([(rounded(own / factor), term) for own, term in terms])


def rounded(number: float) -> float:
    """Return a number rounded to three significant digits, which is enough for a searched constant."""
    return float(f"{number:.3g}")
