"""Builds trees in their shortest form: constants are folded, like terms merged and needless weights dropped."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from evolution.formulas.nodes import (
    EXTREMES,
    NUMBER,
    POWER,
    PRODUCT,
    SCORES,
    SUM,
    TESTS,
    WEIGHT,
    Node,
    number,
    weight,
)
from evolution.formulas.operations import computed

_LARGEST_LOG_WEIGHT = 30.0
"""A larger intercept stays inside `exp`, where it keeps the function's value within range."""


def applied(op: str, children: Sequence[Node]) -> Node:
    """Return the shortest tree for an operation on these operands."""
    if op == SUM:
        return total(children)
    if op == PRODUCT:
        return product(children)
    if op == POWER:
        return power(*children)
    if op == SCORES:
        return Node(op, children)
    if all(each.is_constant for each in children):
        return weight(computed(op, [np.float64(each.value) for each in children]))
    if op == "exp":
        return _exponential(children[0])
    if op in EXTREMES:
        return Node(op, sorted(map(_freed, children), key=_key, reverse=True))
    return Node(op, children)


def total(terms: Iterable[Node]) -> Node:
    intercepts: list[Node] = []
    alike: dict[object, list[Node]] = {}
    for term in _flattened(SUM, terms):
        if term.is_constant:
            if term.op == WEIGHT or term.value:
                intercepts.append(term)
        elif term.weights > term.is_weighted:  # Terms with inner weights differ, even if their keys do not.
            alike[len(alike)] = [term]
        else:
            alike.setdefault(tuple([each.key for each in term.factors]), []).append(term)
    kept = [
        same[0] if len(same) == 1 else times(product(same[0].factors), sum(map(coefficient, same)))
        for same in alike.values()
    ]
    if intercepts:
        kept.append(weight(sum([each.value for each in intercepts])))
    if any(len(same) > 1 for same in alike.values()):  # Like terms may have cancelled, or become a sum.
        return total(kept)
    if len(kept) < 2:
        return kept[0] if kept else number(0)
    return Node(SUM, sorted(kept, key=_key))


def product(factors: Iterable[Node]) -> Node:
    scale, is_fitted, rest = 1.0, False, []
    for factor in _flattened(PRODUCT, factors):
        if factor.is_constant:
            scale *= factor.value
            is_fitted |= factor.op == WEIGHT
        else:
            rest.append(factor)
    if scale == 0:
        return number(0)
    is_fitted |= abs(scale) != 1
    if len(rest) == 1 and rest[0].op == SUM and (is_fitted or scale != 1):
        terms = rest[0].children
        if not is_fitted or sum([not _has_scale(each) for each in terms]) < 2:
            lead = weight(scale) if is_fitted else number(scale)
            return total([product([lead, each]) for each in terms])
    if is_fitted or len(rest) > 1:
        # One weight sets the scale of a product, so `2 * (3 * x + 6) * y` is `6 * (x + 2) * y`.
        for place, factor in enumerate(rest):
            if factor.weights and (split := _split_scale(factor)):
                scale, is_fitted, rest[place] = scale * split[0], True, split[1]
    rest = sorted(_merged_powers(rest), key=_key)
    if is_fitted or scale != 1 or not rest:
        rest.insert(0, weight(scale) if is_fitted else number(scale))
    return rest[0] if len(rest) == 1 else Node(PRODUCT, rest)


def power(base: Node, exponent: Node) -> Node:
    is_fixed = exponent.op == NUMBER
    if is_fixed and exponent.value in (0, 1):
        return base if exponent.value else number(1)
    if base.is_constant:
        value = float(np.power(base.value, exponent.value))
        return number(value) if base.op == NUMBER and abs(value) == 1 else weight(value)
    if base.op in TESTS and exponent.value > 0:
        return base
    if base.op == POWER:
        inner, own = base.children
        both = own.value * exponent.value
        return power(inner, number(both) if is_fixed and own.op == NUMBER else weight(both))
    if base.op == PRODUCT and is_fixed:
        return product([power(each, exponent) for each in base.children])
    return Node(POWER, (base, exponent))


def times(node: Node, scale: float) -> Node:
    return product([weight(scale), node])


def affine(node: Node, scale: float, shift: float) -> Node:
    """Return `scale * node + shift`, without a needless weight of 1 or intercept of 0."""
    scaled = product([number(scale), node])
    return total([scaled, weight(shift)]) if shift else scaled


def coefficient(term: Node) -> float:
    """Return the weight or the sign of a term."""
    return term.children[0].value if term.op == PRODUCT and term.children[0].is_constant else 1.0


def _key(node: Node) -> str:
    return node.key


def _freed(node: Node) -> Node:
    return weight(node.value) if node.op == NUMBER else node


def _flattened(op: str, operands: Iterable[Node]) -> list[Node]:
    return [inner for each in operands for inner in (each.children if each.op == op else (each,))]


def _merged_powers(factors: list[Node]) -> list[Node]:
    """Return the factors with those of one base merged, so that `x * x^2` is `x^3`."""
    if len(factors) < 2:
        return factors
    alike: dict[object, list[tuple[Node, Node | None, Node]]] = {}
    for factor in factors:
        base, exponent = factor.children if factor.op == POWER else (factor, None)
        alike.setdefault(len(alike) if base.weights else base.key, []).append((base, exponent, factor))
    merged = []
    for same in alike.values():
        if len(same) == 1:
            merged.append(same[0][2])
            continue
        summed = sum([exponent.value if exponent else 1.0 for _, exponent, _ in same])
        if any(exponent and exponent.op == WEIGHT for _, exponent, _ in same):
            merged.append(power(same[0][0], weight(summed)))
        elif summed:
            merged += power(same[0][0], number(summed)).factors
    return merged


def _has_scale(node: Node) -> bool:
    """Return whether the node's own weights can multiply it by any number."""
    if node.op == SUM or node.op in EXTREMES:
        return all(map(_has_scale, node.children))
    return node.op == WEIGHT or (node.is_weighted and node.children[0].value != 0)


def _split_scale(factor: Node) -> tuple[float, Node] | None:
    """Return a number and a tree with one weight less whose product is `factor`, or None if there are none."""
    if _has_scale(factor):
        return _normalised(factor, may_flip=True)
    inner = factor.children[0]
    if factor.op == "abs" and _has_scale(inner):
        scale, unit = _normalised(inner, may_flip=True)
        return abs(scale), Node("abs", (unit,))
    if factor.op == POWER and _has_scale(inner):
        exponent = factor.children[1]
        scale, unit = _normalised(inner, may_flip=exponent.op == NUMBER and exponent.value.is_integer())
        return float(np.power(scale, exponent.value)), Node(POWER, (unit, exponent))
    if factor.op == "exp" and inner.op == SUM:
        intercept, *others = inner.children
        if intercept.op == WEIGHT and abs(intercept.value) < _LARGEST_LOG_WEIGHT:
            return math.exp(intercept.value), Node("exp", (total(others),))
    return None


def _normalised(node: Node, may_flip: bool) -> tuple[float, Node]:
    """Divide a node that has a scale by its first term's weight. Return that weight and the quotient."""
    if node.op == PRODUCT:
        own = node.children[0].value
        scale = own if may_flip else abs(own)
        return scale, product([number(math.copysign(1, own * scale)), *node.children[1:]])
    lead = next(place for place, each in enumerate(node.children) if not each.is_constant)
    scale, first = _normalised(node.children[lead], may_flip)
    others = [times(each, 1 / scale) for place, each in enumerate(node.children) if place != lead]
    op = node.op
    if op in EXTREMES and scale < 0:
        op = "max" if op == "min" else "min"
    return scale, applied(op, [first, *others])


def _exponential(argument: Node) -> Node:
    """Return `exp(argument)`, in which each term such as `2.5 * log(x)` has become a factor `x^2.5`."""
    powers, others = [], []
    for term in _flattened(SUM, [argument]):
        if len(term.factors) == 1 and term.factors[0].op == "log":
            exponent = weight(coefficient(term)) if term.is_weighted else number(coefficient(term))
            powers.append(power(term.factors[0].children[0], exponent))
        else:
            others.append(term)
    if not powers:
        return Node("exp", (argument,))
    return product([*powers, applied("exp", [total(others)])] if others else powers)
