"""What a trial would add to the ensemble, which matters more than its own loss."""

from dataclasses import dataclass

import numpy as np

from game.losses import Loss

_SHARES = (0.1, 0.25, 0.5, 1.0)


@dataclass(frozen=True)
class Gain:
    """The share of the ensemble's loss that a trial would take away, from -1 to 1, and its standard error."""

    mean: float
    error: float

    @property
    def credible(self) -> float:
        """The mean, shrunk the more, the larger its standard error is beside it."""
        return self.mean**3 / (self.mean**2 + self.error**2 or 1)


def blend_gain(
    surrogate: Loss,
    target: np.ndarray,
    weights: np.ndarray,
    ensemble: np.ndarray,
    newcomer: np.ndarray,
    units: np.ndarray | None = None,
) -> Gain:
    """Return the best gain from giving the newcomer a share. Both are the loss's `scored_values`.

    `units` numbers the groups, whose rows err together.
    """
    weights = weights / weights.sum()
    before = surrogate(target, ensemble)
    blends = [surrogate(target, ensemble + share * (newcomer - ensemble)) for share in _SHARES]
    after = max(blends, key=lambda losses: (before - losses) @ weights)
    # Rows that are nearly all right tell little of a rare miss, though such misses make the loss.
    unseen = _SHARES[0] * surrogate.miss / len(target)
    # The ensemble's loss alone is no unit, since it can be zero: any harm would be infinite beside it. So a
    # change is measured against the larger of the two losses, and never against less than the rows can show.
    # A deviance can be rounded to just below zero, hence the absolute values.
    scale = max(float(np.abs(before) @ weights), float(np.abs(after) @ weights), unseen)
    if scale == 0:
        return Gain(0.0, 0.0)
    changes = (before - after).astype(float) / scale
    mean = np.clip(changes @ weights, -1, 1)
    spread = (changes - mean) * weights
    if units is not None:
        spread = np.bincount(units, spread)
    return Gain(float(mean), float(np.hypot(np.linalg.norm(spread), unseen / scale)))
