"""Tuning the decision threshold, for metrics that score predicted classes and not probabilities."""

import numpy as np

from automl.validation.scorer import Scorer
from game.losses import log_loss

_MOST_CELLS = 200_000
_SMOOTHING = np.array([1, 2, 1]) / 4
"""The kernel that averages the losses of neighbouring thresholds, so that one row cannot decide the choice."""


def tuned_factors(scorer: Scorer, predictions: np.ndarray) -> np.ndarray | None:
    """Return the factors on the class probabilities, applied before argmax, that are best for the metric.

    For two classes they amount to a threshold. For more, they are a power of each class's rarity. The result is
    None if the metric needs no tuning, or if no factors improve it.
    """
    if not scorer.metric.tunes_decision:
        return None
    rows = np.random.default_rng(0).permutation(len(predictions))[: _MOST_CELLS // predictions.shape[1]]
    scorer, predictions = scorer.of(rows), predictions[rows]
    options = log_loss(predictions.shape[1]).decision_factors(predictions, scorer.weights)
    losses = [scorer.loss(predictions * factors) for factors in options]
    smooth = np.convolve(np.pad(np.nan_to_num(losses, nan=np.inf), 1, mode="edge"), _SMOOTHING, "valid")
    best = int(smooth.argmin())
    return options[best] / options[best].sum() if losses[best] < scorer.loss(predictions) else None
