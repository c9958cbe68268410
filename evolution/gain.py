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
    return Gain(float(mean), _standard_error((changes - mean) * weights, units, unseen / scale))


def replacement_gain(
    surrogate: Loss,
    target: np.ndarray,
    weights: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    units: np.ndarray | None = None,
) -> Gain:
    """Return the gain from replacing one model by another. The arguments are as for `blend_gain`.

    The error is that of the ratio of the two losses, by the delta method. The error of their difference would
    be nearly as large as the old loss if a few rows dominate that, even where the new model is exact.
    """
    weights = weights / weights.sum()
    before, after = (np.abs(surrogate(target, each)).astype(float) for each in (old, new))
    old_loss, new_loss = float(before @ weights), float(after @ weights)
    unseen = _SHARES[0] * surrogate.miss / len(target)
    scale = max(old_loss, new_loss, unseen)
    if scale == 0:
        return Gain(0.0, 0.0)
    deviations = (after * old_loss - before * new_loss) / scale / scale
    return Gain((old_loss - new_loss) / scale, _standard_error(deviations * weights, units, unseen / scale))


def _standard_error(deviations: np.ndarray, units: np.ndarray | None, unseen: float) -> float:
    """Return the standard error of a mean from its rows' weighted deviations, and the unseen mistakes' part."""
    if units is not None:
        deviations = np.bincount(units, deviations)
    return float(np.hypot(np.linalg.norm(deviations), unseen))
