"""Where to draw the line between classes, for a metric of labels."""

import numpy as np
from scipy.special import expit, logit

from automl.validation.scorer import Scorer

_STEPS = 33
_MOST_CELLS = 200_000
_SMOOTHING = np.array([1, 2, 1]) / 4
"""Over neighbouring steps, so that a lucky row does not decide."""


def tuned_factors(scorer: Scorer, predictions: np.ndarray) -> np.ndarray | None:
    """Return a factor for each class's probability, before the largest is taken; None if nothing helps.

    For two classes that is a threshold. For more, it is a power of each class's rarity.
    """
    if not scorer.metric.tunes_decision:
        return None
    rows = np.random.default_rng(0).permutation(len(predictions))[: _MOST_CELLS // predictions.shape[1]]
    scorer, predictions = scorer.of(rows), predictions[rows]
    if predictions.shape[1] == 2:
        odds = logit(np.clip(predictions[:, 1], 1e-9, 1 - 1e-9))
        low, high = np.quantile(odds, [0.001, 0.999]).clip(-8, 8)
        thresholds = expit(np.linspace(low, high, _STEPS))
        options = np.column_stack([thresholds, 1 - thresholds])
    else:
        shares = np.maximum(np.average(predictions, axis=0, weights=scorer.weights), 1e-9)
        options = shares ** -np.linspace(0, 1.25, _STEPS // 3)[:, None]
    losses = [scorer.loss(predictions * factors) for factors in options]
    smooth = np.convolve(np.pad(np.nan_to_num(losses, nan=np.inf), 1, mode="edge"), _SMOOTHING, "valid")
    best = int(smooth.argmin())
    return options[best] / options[best].sum() if losses[best] < scorer.loss(predictions) else None
