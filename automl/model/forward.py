"""The result of the forward check, which estimates the loss on rows later than all training rows."""

import numpy as np

from automl.model.conformal import ConformalScores
from automl.model.held_out import HeldOut, scored_sample
from automl.notes import warn
from automl.validation.drift import Predict, TargetDrift
from game.dataset import Dataset
from game.fitted.base import form
from game.metrics import Metric


@form("forward")
class Forward:
    """The loss and the conformal calibration to expect on future rows, when the target drifts over time."""

    column: str
    """The date column that orders the rows."""
    place: int
    """The index of the encoded column that holds the date as a number."""
    latest: float
    loss: float
    error: float
    conformal_scores: ConformalScores

    def later(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that are later than all training rows."""
        return values[:, self.place] > self.latest


def forward_of(
    drift: TargetDrift | None,
    data: Dataset,
    outputs: np.ndarray,
    metric: Metric,
    decision: np.ndarray | None,
    predict: Predict,
    limits: np.ndarray,
) -> Forward | None:
    """Return the loss and the calibration to expect on future rows, or None if the target does not drift.

    `outputs` are the model's held-out predictions, and `limits` its least and greatest prediction. If the rows
    were not validated in time order, the user is warned of the drift.
    """
    if not drift:
        return None
    drift = drift.followed_by(predict)
    found = drift.result(data, outputs, metric, decision) if drift else None
    if not (drift and found):
        return None
    if data.times is None:
        warn(
            f"The target drifts along {drift.date.name!r}: on later rows, {metric.loss_name} will be about "
            f"{found.loss:.3g}; to choose the model for those rows, give it as --time-column (time_column)."
        )
    shifted = np.clip(found.outputs, *limits)
    scores = ConformalScores.of(HeldOut.of(found.rows, shifted, scored_sample(shifted)))
    latest = max(drift.latest, float(np.nanmax(data.values[:, drift.date.place])))
    return Forward(drift.date.name, drift.date.place, latest, found.loss, found.error, scores)
