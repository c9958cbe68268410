"""Choosing a portfolio of templates greedily, by how much each improves the ensembles of similar tables for its
cost.
"""

from collections.abc import Callable

import numpy as np

from metafeatures.blends import Blend

_LENGTH = 28
"""The largest number of templates in a portfolio."""
_OVERHEAD_SECONDS = 0.01
_THRIFT = 0.6
"""The exponent on a template's cost when its gain is divided by that cost.

It is below 1 because a cheap template is often superseded by a later one.
"""
_LEAST_COST = 0.2
"""A fixed cost added to every template after the first, as a share of the average template's cost.

It keeps very cheap templates with small gains from filling the portfolio.
"""
_DOUBT = 0.03
"""The weight of an imaginary table on which every template gains nothing. It shrinks the estimated gain of
templates that were measured on few tables.
"""
_FLOOR = 1e-3
_STEPS = 3


def greedy_order(
    products: np.ndarray, seconds: np.ndarray, similarity: np.ndarray, allows: Callable[[int], bool]
) -> list[int]:
    """Return the indices of the pool's templates in the order in which greedy selection picks them.

    `products` and `seconds` hold each known table's residual products and fit times, and `similarity` its
    weight. Ensemble weights are fitted on one part of a table's rows and scored on the other, so that noise
    gains nothing. A template is judged on the tables that it suited, and `allows` tells whether it suits the
    new one.
    """
    known = similarity @ ~np.isnan(seconds) + _DOUBT
    seconds = np.nan_to_num(seconds + _OVERHEAD_SECONDS)
    cost = (similarity @ (seconds / (seconds.mean(axis=1, keepdims=True) + 1e-12)) + _DOUBT) / known
    fitted, scored = Blend(products[:, 0]), Blend(products[:, 1])
    is_chosen = np.arange(len(cost) + 1) == 0  # Model 0 is the constant, which every ensemble may use.
    is_free = np.ones(len(cost), dtype=bool)
    order: list[int] = []
    while len(order) < _LENGTH and is_free.any():
        ratios = (scored.error + _FLOOR) / (np.maximum(scored.errors_with(fitted.best_shares()), 0) + _FLOOR)
        gains = similarity @ np.clip(np.log(ratios[:, 1:]), -1, 1 if order else None) / known
        price = (cost + _LEAST_COST) ** _THRIFT if order else cost
        best = int(np.where(is_free, np.where(gains > 0, gains / price, gains * price), -np.inf).argmax())
        is_free[best] = False
        if allows(best):
            order.append(best)
            is_chosen[best + 1] = True
            for _ in range(_STEPS):
                model, share = fitted.best_step(is_chosen)
                fitted.add(model, share)
                scored.add(model, share)
    return order
