"""The trade between loss and latency: a member is kept only if it lowers the loss by more than its price."""

import math

import numpy as np

from automl.validation.scorer import Scorer

PRICE = 4e-4
"""The share of the loss that a member must remove per microsecond that it adds to a row, with one output."""
_FULL_PRICE_SECONDS = 60
_LEAST_PRICE_SHARE = 0.2
_LEAST_VARIANCE = 0.03
"""The models of one member differ from each other by at least this share of the loss."""


def price_for(seconds: float) -> float:
    """Return the price of a microsecond under this time limit.

    The price falls from one minute to five. Much of what a long search gains comes from larger models and more
    of them, which the full price would drop again.
    """
    if seconds == math.inf:
        return PRICE
    return PRICE * float(np.clip(_FULL_PRICE_SECONDS / seconds, _LEAST_PRICE_SHARE, 1))


def member_variances(scorer: Scorer, library: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return an estimate of the variance among each member's models, as a share of the ensemble's loss.

    The further a member's own loss is above the ensemble's, the noisier its models are taken to be.
    """
    values = np.array([scorer.scored_values(each) for each in library], dtype=float)
    ensemble_loss = scorer.surrogate_losses(np.tensordot(weights, values, 1))
    return _LEAST_VARIANCE + np.clip(scorer.surrogate_losses(values) / (ensemble_loss or 1) - 1, 0, 1)


def profitable_weights(
    scorer: Scorer, library: list[np.ndarray], weights: np.ndarray, prices: np.ndarray
) -> np.ndarray:
    """Return the weights after backward elimination of the members that gain less than their price.

    A member's gain is the rise of the loss without it. The same rows chose the weights, so one member can seem
    able to replace another by chance. The gain is therefore taken to be at least what the curvature of the
    loss implies, which is the true gain if the member's weight is optimal.
    """
    members = np.flatnonzero(weights)
    values = np.array([scorer.scored_values(library[each]) for each in members], dtype=float)
    shares = weights[members] / weights[members].sum()
    while len(members) > 1:
        broadcast_shares = shares.reshape(-1, *[1] * (values.ndim - 1))
        parts = values * broadcast_shares
        total = parts.sum(axis=0)
        others = (total - parts) / (1 - broadcast_shares)
        loss, halfway, without = map(scorer.surrogate_losses, (total, (total + others) / 2, others))
        gains = np.maximum(without - loss, 2 * (loss + without) - 4 * halfway)
        profits = gains - loss * prices[members]
        if not profits.min() < 0:
            break
        worst = profits.argmin()
        members, values, shares = (np.delete(each, worst, axis=0) for each in (members, values, shares))
        shares = shares / shares.sum()
    return np.bincount(members, shares, len(weights))
