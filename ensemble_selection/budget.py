"""Which models to select among, when each costs something and the ensemble has a budget."""

import numpy as np

from ensemble_selection.caruana import BatchLoss

_PRICES = (0.0, 0.02, 0.08, 0.3)
"""The cost penalties that greedy selection is run with, each as the share of the loss that the whole budget is
worth.

With no penalty, one expensive model may crowd out two cheaper ones that are better together.
"""
_PICKS = 12


def affordable_models(predictions: np.ndarray, loss: BatchLoss, costs: np.ndarray, budget: float) -> np.ndarray:
    """Return the positions of a good set of models whose `costs` add up to at most `budget`.

    The set is found by greedy forward selection. If no model fits the budget, the cheapest one is returned.
    """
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
