"""Ensemble selection for noisy targets, which shrinks the weights towards a plain mean.

On rare claims, the held-out rows can hardly tell good models apart, and plain selection follows their noise. A
ridge penalty on the weights, measured in log likelihood, spreads them over the models that the rows cannot tell
apart. It has next to no effect where one model is clearly better.
"""

from collections.abc import Callable

import numpy as np

from ensemble_selection.caruana import BatchLoss
from ensemble_selection.second_layer import MeanLoss

_PENALTY = 150.0
"""The ridge penalty on the weights, relative to the log likelihood of all rows, if no model beats a constant.

It falls with the square of the share of the loss that is left, since models of a strong signal truly differ.
"""
_NEWTON_STEPS = 2
_FIRST_MEMBERS = 3
_LEAST_SHARE = 1e-9


def shrunk_weights(
    predictions: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    loss: MeanLoss,
    constant_loss: float,
    select: Callable[[np.ndarray, BatchLoss], np.ndarray],
) -> np.ndarray:
    """Return a weight for each model, whose held-out predictions are a row of `predictions`.

    `constant_loss` is the mean loss of the best constant. `select` is a search such as `caruana_weights`. It
    runs on a quadratic model of the loss, so that its many steps do not each pass over all rows.
    """
    losses = np.array([weights @ loss.per_row(target, own[:, None]) for own in predictions])
    unexplained = min(1.0, losses.min() / weights.sum() / constant_loss) if constant_loss > 0 else 1.0
    penalty = _PENALTY * unexplained**2
    best = np.argsort(losses, kind="stable")[:_FIRST_MEMBERS]
    shares = np.bincount(best, minlength=len(predictions)) / len(best)
    for _ in range(_NEWTON_STEPS):
        objective = _penalised_loss(predictions, shares, target, weights, loss, penalty)
        shares = select(np.eye(len(predictions)), objective)
    return shares


def _penalised_loss(
    predictions: np.ndarray,
    shares: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    loss: MeanLoss,
    penalty: float,
) -> BatchLoss:
    """Return the penalised loss of ensemble weights, to second order around the ensemble of `shares`."""
    mean = shares @ predictions
    precisions = weights / loss.variance(np.maximum(mean, _LEAST_SHARE * np.abs(mean).mean() + 1e-100))
    pulls = (target - mean) * precisions
    dispersion = np.square(pulls * mean).sum() / (precisions @ np.square(mean) + 1e-300)
    departures = predictions - mean
    gradient = -(departures @ pulls)
    departures *= np.sqrt(precisions)
    hessian = departures @ departures.T + penalty * dispersion * np.eye(len(predictions))

    def penalised(candidates: np.ndarray) -> np.ndarray:
        return candidates @ gradient + ((candidates @ hessian) * candidates).sum(axis=1) / 2

    return penalised
