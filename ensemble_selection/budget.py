"""Which models to select among, when each costs something and the ensemble has a budget."""

import numpy as np

from ensemble_selection.caruana import BatchLoss

_PRICES = (0.0, 0.02, 0.08, 0.3)
"""A price is the share of the loss that the whole budget is worth.

At none, a costly model may crowd out a pair.
"""
_PICKS = 12


def affordable_models(predictions: np.ndarray, loss: BatchLoss, costs: np.ndarray, budget: float) -> np.ndarray:
    """Return the places of models that cost at most `budget` together, or of the cheapest if none does."""
    best, least_loss = np.array([costs.argmin()]), np.inf
    for price in _PRICES:
        used, total = np.zeros(len(costs), dtype=bool), np.zeros_like(predictions[0])
        for members in range(1, _PICKS + 1):
            added = np.where(used, 0, costs)
            fits = costs[used].sum() + added <= budget
            losses = np.where(fits, np.nan_to_num(loss((predictions + total) / members), nan=np.inf), np.inf)
            chosen = int((losses * (1 + price * added / budget)).argmin())
            if not fits[chosen]:
                break
            used[chosen] = True
            total += predictions[chosen]
            if losses[chosen] < least_loss:
                best, least_loss = np.flatnonzero(used), losses[chosen]
    return best
