"""The limits that keep a searched model's predictions sane, whatever a cell holds."""

import numpy as np

from game.fitted.base import Fitted, form

MARGIN = 0.45
"""A range is widened by this share of its width on each side, which is the room for trends and new records."""
_LEAST_SHARE_OF_MEAN = 1e-6


@form("bounds")
class Bounds:
    """An encoded value under `low` is read as `below`, and one over `high` as `above`."""

    low: np.ndarray
    high: np.ndarray
    below: np.ndarray
    above: np.ndarray
    target: np.ndarray
    """These are the least and the greatest prediction, which are infinite for classes."""

    def inputs(self, values: np.ndarray) -> np.ndarray:
        return np.where(values < self.low, self.below, np.where(values > self.high, self.above, values))

    def outputs(self, predictions: np.ndarray) -> np.ndarray:
        return np.clip(predictions, self.target[0], self.target[1])

    def interval(self, low_high: np.ndarray) -> np.ndarray:
        """Return the intervals cut at zero, unless predictions may lie on both sides of it."""
        least, greatest = self.target
        return np.clip(low_high, 0 if least >= 0 else -np.inf, 0 if greatest <= 0 else np.inf)


def bounded_outputs(fitted: Fitted, values: np.ndarray, bounds: Bounds | None) -> np.ndarray:
    """Return probabilities that add up to one, or numbers within the bounds, for rows brought within them."""
    outputs = fitted.predict(bounds.inputs(values) if bounds else values).astype(float, copy=False)
    if outputs.shape[1] > 1:
        return outputs / outputs.sum(axis=1, keepdims=True)
    return bounds.outputs(outputs) if bounds else outputs


def prediction_limits(target: np.ndarray, extremes: tuple[float, float] | None = None) -> np.ndarray:
    """Return the least and the greatest prediction: the target's widened range, on its own side of zero."""
    lowest, highest = extremes or (target.min(), target.max())
    least, greatest = lowest - MARGIN * (highest - lowest), highest + MARGIN * (highest - lowest)
    # Zero itself is left out, since deviances and logarithms are infinite there.
    tiny = _LEAST_SHARE_OF_MEAN * np.abs(target).mean()
    if lowest >= 0:
        least = max(least, lowest / 2 or tiny)
    if highest <= 0:
        greatest = min(greatest, highest / 2 or -tiny)
    return np.array([least, greatest], dtype=float)
