"""What all losses of a numeric target share, and the two that least squares can minimise."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from game.fitted.base import Fitted
from game.fitted.composite import Exponentiated
from game.losses.base import Loss, Scaling
from game.tasks import REGRESSION

_OUTLIER_SHARE = 0.005
"""The share of the events whose residuals are clipped, so that outliers do not choose the features."""
_LARGEST_LOG = 80.0
"""The cap on a predicted logarithm, chosen so that its exponential fits into single precision."""


def standard_deviation(values: np.ndarray, weights: np.ndarray) -> float:
    """Return the weighted standard deviation, or 1 if the values are constant."""
    mean = np.average(values, weights=weights)
    return float(np.average((values - mean) ** 2, weights=weights) ** 0.5) or 1.0


class NumericLoss(Loss):
    """A loss of a numeric target. Unless a subclass says otherwise, it predicts one number with no link."""

    task = REGRESSION
    kind = "regression"
    link = "identity"
    target_dtype = float
    prediction_dtype = np.float64
    classes = 0
    quantiles: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        return 1

    def is_known(self, codes: np.ndarray) -> np.ndarray:
        return ~np.isnan(codes)

    def target_matrix(self, target: np.ndarray) -> np.ndarray:
        return target[:, None]

    def strata(self, target: np.ndarray) -> np.ndarray:
        return np.zeros(len(target), dtype=int)

    def best_constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.atleast_1d(np.average(target, weights=weights))

    def scored_values(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]

    def nonconformity(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.abs(target - predictions[:, 0])

    def to_scores(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def to_predictions(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def scaling(self, target: np.ndarray, weights: np.ndarray, offset: np.ndarray | None = None) -> Scaling:
        return Scaling(self.best_constant(target, weights), standard_deviation(target, weights), np.zeros(1))

    def standardised(self, target: np.ndarray, scaling: Scaling) -> np.ndarray:
        return (self.to_scores(target[:, None]) - scaling.centre) / scaling.spread

    def unstandardised(self, estimates: np.ndarray, scaling: Scaling) -> np.ndarray:
        return self.to_predictions(scaling.centre + scaling.spread * estimates)

    @property
    def for_least_squares(self) -> Loss:
        return SquaredError()

    def residuals_and_hessians(
        self, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        scaling, is_predicted = self.scaling(target, weights), ~np.isnan(predictions)
        scores = (self.to_scores(predictions.astype(float)) - scaling.centre) / scaling.spread
        standardised = self.standardised(target, scaling)
        residuals = np.where(is_predicted, -self.gradient(scores, standardised), 0)
        usual = np.quantile(np.abs(residuals), 1 - _OUTLIER_SHARE / self.rows_per_event(target, weights))
        if usual > 0:
            residuals = np.clip(residuals, -usual, usual)
        return residuals, np.where(is_predicted, self.hessian(scores, standardised), 0)

    def single_outputs(
        self, target: np.ndarray, weights: np.ndarray, most: int
    ) -> list[tuple[int, Loss, np.ndarray]]:
        return [(0, self, target)]


@dataclass(frozen=True)
class SquaredError(NumericLoss):
    """Squared error, whose best prediction is the mean."""

    is_quadratic = True
    allows_second_layer = True

    @property
    def name(self) -> str:
        return "squared"

    def __call__(self, target: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.square(values - target)

    def loss_and_gradient(self, scores: np.ndarray, standardised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = scores - standardised
        return np.square(errors[:, 0]) / 2, errors

    def gradient(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        return scores - standardised

    def hessian(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        return np.ones_like(scores)

    def dispersion(self, scores: np.ndarray, standardised: np.ndarray, weights: np.ndarray) -> float:
        return max(1e-3, float(np.mean(weights[:, None] * np.square(scores - standardised))))

    def lightgbm_settings(self) -> dict[str, Any]:
        return {"objective": "l2"}

    @property
    def for_least_squares(self) -> Loss:
        return self


@dataclass(frozen=True)
class SquaredLogError(SquaredError):
    """Squared error of `log(1 + target)`. A learner predicts that logarithm, and `finished` undoes it."""

    allows_second_layer = False

    @property
    def name(self) -> str:
        return "squared_log"

    @property
    def lowest_target(self) -> float:
        return 0.0

    def best_constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.expm1(super().best_constant(np.log1p(target), weights))

    def __call__(self, target: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.square(self.to_scores(values) - np.log1p(target))

    def to_scores(self, predictions: np.ndarray) -> np.ndarray:
        return np.log1p(np.maximum(predictions, 0))

    def to_predictions(self, scores: np.ndarray) -> np.ndarray:
        return np.expm1(np.clip(scores, 0, _LARGEST_LOG))

    def finished(self, model: Fitted) -> Fitted:
        return Exponentiated(model, 0.0, _LARGEST_LOG, 1.0, 1.0)

    def scaling(self, target: np.ndarray, weights: np.ndarray, offset: np.ndarray | None = None) -> Scaling:
        return SquaredError().scaling(np.log1p(target), weights)

    @property
    def for_derived_target(self) -> Loss:
        return SquaredError()
