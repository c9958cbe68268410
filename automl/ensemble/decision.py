"""Where to draw the line between classes, for a metric of labels."""

import numpy as np

from automl.validation.scorer import Scorer
from game.losses import log_loss

_MOST_CELLS = 200_000
_SMOOTHING = np.array([1, 2, 1]) / 4
"""The losses of neighbouring options are averaged, so that one row does not decide."""


def tuned_factors(scorer: Scorer, predictions: np.ndarray) -> np.ndarray | None:
    """Return a factor for each class's probability, before the largest is taken; None if nothing helps.

    For two classes that is a threshold. For more, it is a power of each class's rarity.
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
