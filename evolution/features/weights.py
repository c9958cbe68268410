"""Fits the weights of the terms in a feature's sums, as in `age - 0.0014 * income`.

Breeding leaves a sum with whatever weights it was drawn or mutated with. Between columns in different units a
weight of one means nothing, and the column with the larger numbers would decide alone.
"""

from collections.abc import Callable, Iterator

import numpy as np

from evolution.features.population import Gains
from evolution.features.variation import Site, sites_of, with_factor
from game.expressions.algebra import bare
from game.expressions.expression import CONSTANT, Expression

_SUMS = ("add", "subtract")
_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16)
"""The first line search gives a term these multiples of the spread of what it is added to."""
_FACTORS = (0.7, 0.85, 1.2, 1.4)
"""The second line search multiplies the term by these."""
_LEAST_RISE = 1.05
"""A weight changes only if that multiplies the gain by this much and adds a nat. So `total - fee` stays."""
_MOST_SUMS = 4

Spread = Callable[[Expression], float]


def with_fitted_weights(
    feature: Expression, gains: Gains, spread: Spread, allows: Callable[[Expression], bool]
) -> Expression:
    """Return the feature after a line search, coarse and then fine, on the weight of each added term."""

    def best_of(variants: list[Expression]) -> Expression:
        allowed = [each for each in dict.fromkeys(map(bare, variants)) if allows(each)]
        own, *others = np.nan_to_num(gains([feature, *allowed]))
        if others and max(others) > max(own, _LEAST_RISE * own) + 1:
            return allowed[int(np.argmax(others))]
        return feature

    # A sum's terms are put in order again after each change, so a term is known by its columns.
    for columns in [site[1].columns for site, _ in _added_terms(feature)][:_MOST_SUMS]:
        for is_coarse in (True, False):
            for site, rest in _added_terms(feature):
                if site[1].columns == columns:
                    factors = spread(rest) / spread(site[1]) * np.array(_SHARES) if is_coarse else _FACTORS
                    feature = best_of([with_factor(feature, site, float(factor)) for factor in factors])
                    break
    return feature


def _added_terms(feature: Expression) -> Iterator[tuple[Site, Expression]]:
    """Yield the place of each term that is added or subtracted, with the expression that it is added to."""
    for path, part, _ in sites_of(feature):
        if part.name in _SUMS and all(each.name != CONSTANT for each in part.operands):
            rest, term = part.operands
            yield ((*path, 1), term, "number"), rest
