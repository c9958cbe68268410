"""What a trial would add to the ensemble, which matters more than its own loss."""

from dataclasses import dataclass

import numpy as np

from game.metrics import RowLoss

_SHARES = (0.1, 0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Gain:
    """A gain is the share of the ensemble's loss that a trial would take away."""

    mean: float
    error: float

    @property
    def credible(self) -> float:
        """The mean, shrunk the more, the larger its standard error is beside it."""
        return self.mean**3 / (self.mean**2 + self.error**2 or 1)


def blend_gain(
    surrogate: RowLoss,
    target: np.ndarray,
    weights: np.ndarray,
    ensemble: np.ndarray,
    newcomer: np.ndarray,
    units: np.ndarray | None = None,
) -> Gain:
    """Return the best gain from giving the newcomer a share. Both are deciding columns on the same rows.

    `units` numbers the groups, whose rows err together.
    """
    weights = weights / weights.sum()
    before = surrogate(target, ensemble)
    changes = [before - surrogate(target, ensemble + share * (newcomer - ensemble)) for share in _SHARES]
    best = max(changes, key=lambda change: change @ weights)
    mean, scale = best @ weights, max(before @ weights, 1e-300)
    # Rows that are nearly all right tell little of a rare miss, though such misses make the loss.
    unseen = _SHARES[0] * surrogate.miss / len(target)
    spread = (best - mean) * weights if units is None else np.bincount(units, (best - mean) * weights)
    return Gain(float(mean / scale), float(np.hypot(np.linalg.norm(spread), unseen) / scale))
