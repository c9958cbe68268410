"""Estimating how much a trial would improve the ensemble, which matters more than the trial's own loss."""

from dataclasses import dataclass

import numpy as np

from game.losses import Loss

_SHARES = (0.1, 0.25, 0.5, 1.0)
"""The weights at which a new model is tried in a blend with the ensemble."""


@dataclass(frozen=True)
class Gain:
    """The relative drop in the ensemble's loss from adding a trial, between -1 and 1, and its
    standard error."""

    mean: float
    error: float

    @property
    def credible(self) -> float:
        """The mean gain shrunk towards zero, by the factor mean² / (mean² + error²)."""
        return self.mean**3 / (self.mean**2 + self.error**2 or 1)


def blend_gain(
    surrogate: Loss,
    target: np.ndarray,
    weights: np.ndarray,
    ensemble: np.ndarray,
    newcomer: np.ndarray,
    units: np.ndarray | None = None,
) -> Gain:
    """Return the gain from blending a new model into the ensemble, at the best of a few fixed weights.

    `ensemble` and `newcomer` are predictions in the form of the loss's `scored_values`. `units` gives each
    row's group, if any, so that the standard error allows for correlated rows.
    """
    weights = weights / weights.sum()
    before = surrogate(target, ensemble)
    blends = [surrogate(target, ensemble + share * (newcomer - ensemble)) for share in _SHARES]
    after = max(blends, key=lambda losses: (before - losses) @ weights)
    # A sample that is predicted almost perfectly may lack the rare mistakes that dominate the true loss.
    # So the loss of one such mistake is added to the uncertainty.
    unseen = _SHARES[0] * surrogate.miss / len(target)
    # The ensemble's loss cannot be the scale, since it may be zero, which makes any harm infinite. So a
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
