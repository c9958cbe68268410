"""Limits on a searched model's inputs and predictions, which prevent wild extrapolation from outliers."""

import numpy as np

from game.dataset import Dataset
from game.fitted.base import Fitted, form

MARGIN = 0.45
"""The share of its width by which a training range is widened on each side, to allow for trends."""
_FORECAST_MARGIN = 5.0
"""The margin for forecasts of series, which have to follow a trend through the horizon."""
_LEAST_SHARE_OF_MEAN = 1e-6


@form("bounds")
class Bounds:
    """Limits on each encoded input column, and on the prediction.

    An input under `low` is replaced by `below`, and one over `high` by `above`.
    """

    low: np.ndarray
    high: np.ndarray
    below: np.ndarray
    above: np.ndarray
    target: np.ndarray
    """The lowest and the highest prediction allowed. They are infinite for classification."""

    def inputs(self, values: np.ndarray) -> np.ndarray:
        return np.where(values < self.low, self.below, np.where(values > self.high, self.above, values))

    def outputs(self, predictions: np.ndarray) -> np.ndarray:
        return np.clip(predictions, self.target[0], self.target[1])

    def interval(self, low_high: np.ndarray) -> np.ndarray:
        """Return interval ends clipped at zero, if the model's predictions are bounded to one side of zero."""
        least, greatest = self.target
        return np.clip(low_high, 0 if least >= 0 else -np.inf, 0 if greatest <= 0 else np.inf)


def bounded_outputs(fitted: Fitted, values: np.ndarray, bounds: Bounds | None) -> np.ndarray:
    """Apply the bounds to the inputs, and predict.

    Class probabilities are then normalised to sum to one, and numbers are clipped to the bounds on predictions.
    """
    outputs = fitted.predict(bounds.inputs(values) if bounds else values).astype(float, copy=False)
    if outputs.shape[1] > 1:
        return outputs / outputs.sum(axis=1, keepdims=True)
    return bounds.outputs(outputs) if bounds else outputs


def prediction_limits(data: Dataset, extremes: tuple[float, float]) -> np.ndarray:
    """Return the lowest and the highest prediction to allow: the target's range, widened by `MARGIN`.

    If the target never changes sign, the limits keep that sign. With an exposure they keep only that, since any
    other limit would break the proportion to it.
    """
    lowest, highest = extremes
    if data.exposure_place is not None:
        return np.array([0 if lowest >= 0 else -np.inf, np.inf])
    is_forecast = data.shape.has_series
    reach = (_FORECAST_MARGIN if is_forecast else MARGIN) * (highest - lowest)
    least, greatest = lowest - reach, highest + reach
    # Zero itself is left out, since deviances and logarithms are infinite there.
    tiny = _LEAST_SHARE_OF_MEAN * np.abs(data.target).mean()
    share_kept = _LEAST_SHARE_OF_MEAN if is_forecast else 0.5  # A falling series may come all the way to zero.
    if lowest >= 0:
        least = max(least, share_kept * lowest or tiny)
    if highest <= 0:
        greatest = min(greatest, share_kept * highest or -tiny)
    return np.array([least, greatest], dtype=float)
