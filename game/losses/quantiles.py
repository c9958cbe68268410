"""The pinball loss of several quantiles, and absolute error, which is that of the median."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from game.anonymity import stored_quantiles
from game.fitted.network import sigmoid
from game.losses.base import Loss, Scaling
from game.losses.numbers import NumericLoss

_SMOOTHING = 0.02
_HUBER_WIDTH = 0.3
"""For trees, absolute error is smoothed to a Huber loss of this width, in mean absolute deviations.

Splits that see only the residuals' signs fit a strong signal badly: on real tables, LightGBM's `l1` objective
has a higher absolute error than its `l2` as often as not.
"""


@dataclass(frozen=True, kw_only=True)
class _PiecewiseLinear(NumericLoss):
    """The gradients and constants that pinball loss and absolute error share, for the quantile `levels`."""

    smoothing: float = 0.0
    """The width, in standardised target units, over which the loss's kink is rounded off in training."""

    degree = 1

    @property
    def levels(self) -> tuple[float, ...]:
        return self.quantiles

    @property
    def width(self) -> int:
        return len(self.levels)

    def best_constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weighted quantiles. Models store them, so none is the target of a single row."""
        return stored_quantiles(target, self.levels, weights)

    def loss_and_gradient(self, scores: np.ndarray, standardised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = scores - standardised
        if self.smoothing:
            excess = self.smoothing * np.logaddexp(0, errors / self.smoothing)
        else:
            excess = np.maximum(errors, 0)
        return (excess - errors * self.levels).sum(axis=1), self.gradient(scores, standardised)

    def gradient(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        errors = scores - standardised
        is_above = sigmoid(errors / self.smoothing) if self.smoothing else errors > 0
        return is_above - np.array(self.levels, errors.dtype)

    def hessian(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        """Return the gradient's standard deviation at the best constant, so that steps are of order one."""
        levels = np.array(self.levels)
        return np.broadcast_to((levels * (1 - levels)) ** 0.5, scores.shape)

    @property
    def smoothed(self) -> Loss:
        return replace(self, smoothing=_SMOOTHING)


@dataclass(frozen=True)
class Pinball(_PiecewiseLinear):
    """The mean pinball loss of these quantile levels. A prediction has a column for each."""

    quantiles: tuple[float, ...]

    @property
    def name(self) -> str:
        return "pinball"

    def scored_values(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def __call__(self, target: np.ndarray, values: np.ndarray) -> np.ndarray:
        errors, levels = target[:, None] - values, np.array(self.quantiles)
        return np.maximum(levels * errors, (levels - 1) * errors).mean(axis=-1)

    def lightgbm_settings(self) -> dict[str, Any]:
        (level,) = self.quantiles  # LightGBM learns one quantile at a time.
        return {"objective": "quantile", "alpha": level}

    def single_outputs(
        self, target: np.ndarray, weights: np.ndarray, most: int
    ) -> list[tuple[int, Loss, np.ndarray]]:
        return [(column, Pinball((level,)), target) for column, level in enumerate(self.quantiles[:most])]


@dataclass(frozen=True)
class AbsoluteError(_PiecewiseLinear):
    """Absolute error, whose best prediction is the median."""

    @property
    def name(self) -> str:
        return "smooth_absolute" if self.smoothing else "absolute"

    @property
    def levels(self) -> tuple[float, ...]:
        return (0.5,)

    def __call__(self, target: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.abs(values - target)

    def scaling(self, target: np.ndarray, weights: np.ndarray, offset: np.ndarray | None = None) -> Scaling:
        """Scale by the mean absolute deviation, which outliers inflate less than the standard deviation."""
        median = self.best_constant(target, weights)
        return Scaling(median, float(np.average(np.abs(target - median), weights=weights)) or 1.0, np.zeros(1))

    def lightgbm_settings(self) -> dict[str, Any]:
        return {"objective": "huber", "alpha": _HUBER_WIDTH} if self.smoothing else {"objective": "l1"}
