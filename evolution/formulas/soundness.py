"""The rules that a formula has to keep, however small its loss."""

import numpy as np

from evolution.formulas.inputs import Inputs
from evolution.formulas.intervals import is_defined
from evolution.formulas.nodes import EXTREMES, FILL, POWER, PRODUCT, SCORES, SUM, TESTS, WAVES, Node
from evolution.formulas.sample import Sample
from evolution.formulas.writing import expression_of
from game.expressions.directions import direction_of

_MOST_CANCELLING = 4.0
"""Two terms of one column cancel if each varies this many times as much as the sum that they are in."""


def is_sound(formula: Node, sample: Sample) -> bool:
    """Return whether a formula has no pole, keeps the constraints, and has no part that misleads a reader."""
    if not is_allowed(formula, sample.inputs):
        return False
    return not any(
        _rests_on_few_rows(node, sample) or _has_cancelling_terms(node, sample) for node in formula.walk()
    )


def is_readable(formula: Node) -> bool:
    """Return whether no test is inside a wave or a divisor, where a reader could not see what it does."""
    return not any(
        inner.op in TESTS
        for node in formula.walk()
        if node.op in WAVES or (node.op == POWER and node.children[1].value < 0)
        for inner in node.walk()
    )


def is_allowed(formula: Node, inputs: Inputs) -> bool:
    """Return whether a formula has no pole, has the wanted form, and is monotone where it must be."""
    if inputs.only_tests and not _has_only_tests(formula):
        return False
    if not is_defined(formula, inputs):
        return False
    scores = formula.children if inputs.directions else ()
    return all(direction_of(expression_of(each, inputs.names), inputs.directions) in (0, 1) for each in scores)


def _has_only_tests(node: Node) -> bool:
    """Return whether a tree only adds and multiplies numbers and tests of plain columns."""
    if node.op in TESTS:
        return not any(each.children for each in node.children)
    return node.is_constant or (node.op in (SCORES, SUM, PRODUCT) and all(map(_has_only_tests, node.children)))


def _count(values: np.ndarray) -> int:
    return int(np.count_nonzero(values))


def _rests_on_few_rows(node: Node, sample: Sample) -> bool:
    rows, least = len(sample), sample.least_support
    if node.op in TESTS:
        return not least <= _count(sample.values(node)) <= rows - least
    if node.op in EXTREMES:
        first, second = (sample.values(each) for each in node.children)
        return min(_count(first > second), _count(first < second)) < least
    if node.op == FILL and node.weights:
        return _count(np.isnan(sample.values(node.children[0]))) < least
    if node.op == PRODUCT and len(node.factors) > 1:
        return _count(sample.values(node)) < least
    return False


def _has_cancelling_terms(node: Node, sample: Sample) -> bool:
    """Return whether a sum is the small difference of two large terms that read the same column.

    A difference of two columns, such as an end less a start, means something and is allowed.
    """
    if node.op != SUM or len(node.places) == node.columns:
        return False
    terms = [each for each in node.children if each.columns]
    values = np.array([sample.values(each) for each in terms])
    is_large = values.var(axis=1) > _MOST_CANCELLING**2 * values.sum(axis=0).var()
    places = [place for term, large in zip(terms, is_large, strict=True) if large for place in term.places]
    return len(set(places)) < len(places)
