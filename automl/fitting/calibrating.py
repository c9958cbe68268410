"""Conformal calibration on rows that also chose the model, so that their errors are too small.

The search's estimate says by how much their loss is too low. That optimism is restated as a share of luck: the
share of the rows whose targets would have to be shuffled to raise their loss to the estimate.
"""

import numpy as np

from automl.cores import one_thread
from automl.model.conformal import ConformalScores
from automl.model.held_out import HeldOut
from automl.model.model import Model
from game.metrics import Metric

_SHUFFLED_ROWS = 2000
"""A small holdout is shuffled several times, to give about this many rows."""
_LEAST_LUCK = 0.01
"""A smaller share of luck hardly moves a set's bounds, and is not worth the time of a prediction."""
_PREDICTED_ROWS = 200
"""This many rows are enough to show how the final model's probabilities spread."""


def calibration(
    model: Model,
    held: HeldOut,
    values: np.ndarray,
    rows: np.ndarray,
    metric: Metric,
    estimated_loss: float,
    most_bias: float,
) -> ConformalScores:
    """Return the calibration of the held-out rows, with larger regions if the search has fitted their luck.

    `rows` are their places in the encoded table `values`. `most_bias` is the search's whole selection bias.
    Rows that the feature search never saw have less of it.
    """
    scores = ConformalScores.of(held)
    if not most_bias > 0 or metric.is_scaled:
        return scores
    shuffled = _shuffled(held)
    own_loss, blind_loss = _loss(model, metric, held), _loss(model, metric, shuffled)
    optimism = min(most_bias, estimated_loss - own_loss)
    if not optimism > 0:
        return scores
    luck = optimism / (blind_loss - own_loss) if blind_loss - own_loss > optimism else 1.0
    if not model.target.classes:
        return scores.with_luck(held, shuffled, luck)
    if luck < _LEAST_LUCK:
        return scores
    # Where little is known, the final model's probabilities may spread far wider than those of its folds.
    # `Model.predicted` would first compile the model, which takes longer than a fit has left.
    with one_thread(), np.errstate(over="ignore", under="ignore"):
        outputs = model.fitted.predict(values[rows[:_PREDICTED_ROWS]])
    blind = HeldOut(shuffled.target, np.resize(outputs, shuffled.outputs.shape), shuffled.weights)
    return scores.with_luck(held, blind, luck)


def _loss(model: Model, metric: Metric, rows: HeldOut) -> float:
    return metric.loss(rows.target, model.scored_by(metric, rows.outputs), rows.weights)


def _shuffled(held: HeldOut) -> HeldOut:
    """Return the held-out targets, each beside the prediction for a random row."""
    rows = np.resize(np.arange(len(held.target)), max(_SHUFFLED_ROWS, len(held.target)))
    rng = np.random.default_rng(0)
    own, others = rng.permutation(rows), rng.permutation(rows)
    return HeldOut(held.target[own], held.outputs[others], held.weights[own])
