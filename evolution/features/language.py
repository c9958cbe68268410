"""The features of one flat table, as the language of a `Population`."""

from evolution.features.grammar import MOST_KEYS, MOST_SIZE, Grammar
from evolution.features.variation import ExpressionVariation, replaced, sites_of, weighed_sites, with_factor
from game.expressions.expression import COLUMN, CONSTANT, CROSS, GROUPED, Expression

_LONGEST = 1000
"""The most characters in an expression's text, so that a template with many features stays within its length
limit.
"""
_FACTORS = (0.5, 0.75, 0.9, 1.1, 1.35, 2)
"""The multipliers that the line search tries on each constant of an expression."""


class FeatureLanguage:
    """A table's grammar, with the operators that vary its expressions and the limits on them."""

    def __init__(self, grammar: Grammar) -> None:
        self._grammar = grammar
        self.rng = grammar.rng
        self.kinds = grammar.kinds
        self.operators = ExpressionVariation(grammar).operators

    def allows(self, expression: Expression) -> bool:
        """Return whether an expression keeps the limits on form and size, and all monotone constraints."""
        if not is_allowed(expression) or self._grammar.sums_unrelated_scales(expression):
            return False
        return self._grammar.direction(expression) is not None

    def inputs_of(self, expression: Expression) -> frozenset[str]:
        return expression.columns

    def neighbours(self, expression: Expression) -> list[Expression]:
        """Return the expression with each constant rescaled, and with each operation removed, in turn."""
        sites = weighed_sites(expression)
        scaled = [with_factor(expression, site, factor) for site in sites for factor in _FACTORS]
        return [*scaled, *simpler(expression)]


def is_allowed(expression: Expression) -> bool:
    """Return whether the expression is a valid candidate: not too large, not a bare column, and with sensible
    grouping.

    A target encoding may only be the outermost operation, since screening scores it by its categories and never
    computes its values.
    """
    if expression.size > MOST_SIZE or len(expression.text) > _LONGEST or expression.name in (COLUMN, CONSTANT):
        return False
    return "(" not in expression.text or not any(
        (part.name == "target" and part is not expression)
        or (part.name == CROSS and len(part.keys) > MOST_KEYS)
        or (
            part.name in GROUPED
            and (part.operands[0].name == CONSTANT or part.operands[0] in part.operands[1].keys)
        )
        for part in expression.walk()
    )


def simpler(expression: Expression) -> list[Expression]:
    """Return every variant of the expression in which one operation is replaced by one of its operands."""
    found = []
    for path, part, wanted in sites_of(expression):
        inner = [own for way, own, kind in sites_of(part) if len(way) == 1 and kind == wanted]
        found += [replaced(expression, path, each) for each in inner]
    return found
