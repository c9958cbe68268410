"""A member, and each of its fold models, has to earn its microseconds."""

import numpy as np

from automl.validation.scorer import Scorer

PRICE = 1e-4
"""A microsecond a row is worth this share of the loss, if a row has one score."""
_LEAST_VARIANCE = 0.03
"""The fold models of a member differ by at least this share of the loss."""


def fold_counts(
    scorer: Scorer, library: list[np.ndarray], weights: np.ndarray, influences: np.ndarray, prices: np.ndarray
) -> np.ndarray:
    """Return how many fold models each member is worth, each at its price.

    The mean of n adds influence² × variance / n to the loss. A member's variance is taken to grow with what
    the ensemble gains over it. Its influence is its weight and any second layer's coefficient.
    """
    deciding = np.array([scorer.deciding(each) for each in library], dtype=float)
    ours = scorer.surrogate_losses(np.tensordot(weights, deciding, 1))
    variances = _LEAST_VARIANCE + np.clip(scorer.surrogate_losses(deciding) / (ours or 1) - 1, 0, 1)
    return np.ceil(influences * np.sqrt(variances / (prices + 1e-12)) - 0.4).clip(1, 1e6).astype(int)


def earning(scorer: Scorer, library: list[np.ndarray], weights: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Return the weights less the members that gain less than their price, dropped one by one.

    On the rows that chose the weights, a lucky member seems able to stand in for the others. So a member is
    credited with at least what the loss's curvature gives, which is its gain if its weight is right.
    """
    members = np.flatnonzero(weights)
    deciding, shares = (
        np.array([scorer.deciding(library[each]) for each in members], dtype=float),
        weights[members],
    )
    while len(members) > 1:
        parts = deciding * (shares := shares / shares.sum()).reshape(-1, *[1] * (deciding.ndim - 1))
        rest = (1 - shares).reshape(-1, *[1] * (deciding.ndim - 1))
        total = parts.sum(axis=0)
        others = (total - parts) / rest
        loss, halfway, without = map(scorer.surrogate_losses, (total, (total + others) / 2, others))
        profits = np.maximum(without - loss, 2 * (loss + without) - 4 * halfway) - loss * prices[members]
        if not profits.min() < 0:
            break
        members, deciding, shares = (
            np.delete(each, profits.argmin(), axis=0) for each in (members, deciding, shares)
        )
    return np.bincount(members, shares / shares.sum(), len(weights))
