"""What a forward check found: how a model does on rows later than those that it learned from."""

import numpy as np

from automl.model.conformal import ConformalScores
from automl.model.held_out import HeldOut, scored_sample
from automl.notes import warn
from automl.validation.drift import Drift, Predict
from game.dataset import Dataset
from game.fitted.base import form
from game.metrics import Metric


@form("forward")
class Forward:
    column: str
    """The date column that orders the rows."""
    place: int
    """The encoded column that holds its time."""
    latest: float
    loss: float
    error: float
    conformal_scores: ConformalScores

    def later(self, values: np.ndarray) -> np.ndarray:
        """Mark the rows that are later than all training rows."""
        return values[:, self.place] > self.latest


def forward_of(
    drift: Drift | None,
    data: Dataset,
    outputs: np.ndarray,
    metric: Metric,
    decision: np.ndarray | None,
    predict: Predict,
    limits: np.ndarray,
) -> Forward | None:
    """Return what a drift means for the model that has these held-out outputs, and tell the user.

    `limits` are the least and the greatest prediction.
    """
    drift = drift.followed_by(predict) if drift else drift
    if not (drift and (found := drift.result(data, outputs, metric, decision))):
        return None
    if data.times is None:
        warn(
            f"The target drifts along {drift.clock.name!r}: on later rows, {metric.loss_name} will be about "
            f"{found.loss:.3g}; to choose the model for those rows, give it as --time-column (time_column)."
        )
    shifted = np.clip(found.outputs, *limits)
    scores = ConformalScores.of(HeldOut.of(found.rows, shifted, scored_sample(shifted)))
    latest = max(drift.latest, float(np.nanmax(data.values[:, drift.clock.place])))
    return Forward(drift.clock.name, drift.clock.place, latest, found.loss, found.error, scores)
