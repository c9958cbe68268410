"""What a trial would add to the ensemble, which matters more than its own loss."""

from dataclasses import dataclass

import numpy as np

from game.metrics import RowLoss, negative_log

_SHARES = (0.1, 0.25, 0.5, 1.0)
_MISS = 1.0
"""The log loss of a row that is called wrongly."""


@dataclass(frozen=True)
class Gain:
    """The share of the ensemble's loss that a trial would take away."""

    mean: float
    error: float


def blend_gain(
    surrogate: RowLoss, target: np.ndarray, weights: np.ndarray, ensemble: np.ndarray, newcomer: np.ndarray
) -> Gain:
    """The best gain from giving the newcomer a share. Both are deciding columns on the same rows."""
    weights = weights / weights.sum()
    before = surrogate(target, ensemble)
    changes = [before - surrogate(target, ensemble + share * (newcomer - ensemble)) for share in _SHARES]
    best = max(changes, key=lambda change: change @ weights)
    mean, scale = best @ weights, max(before @ weights, 1e-300)
    # Rows that are nearly all right tell little of a rare miss, though such misses make the loss.
    unseen = _SHARES[0] * _MISS / len(target) if surrogate is negative_log else 0
    return Gain(float(mean / scale), float(np.hypot(np.linalg.norm((best - mean) * weights), unseen) / scale))
