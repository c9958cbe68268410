"""Log loss, for a target of classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ensemble_selection import fit_temperature
from game.fitted.links import class_scores, probabilities
from game.fitted.network import sigmoid
from game.losses.base import TINY, Loss, Scaling
from game.tasks import CLASSIFICATION

_LEAST_COUNT = 0.1
"""The floor on a class's weighted row count, so that no class gets a prior probability of zero."""
_LEAST_HESSIAN = 1e-4
_THRESHOLDS = 33
_RARITY_POWERS = 11


def true_class_probability(target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return predictions[np.arange(len(target)), target]


@dataclass(frozen=True)
class LogLoss(Loss):
    """Multinomial log loss, with a raw score for each class and the softmax as the inverse link."""

    classes: int

    task = CLASSIFICATION
    kind = "multiclass"
    link = "logit"
    target_dtype = int
    prediction_dtype = np.float32
    miss = 1.0
    allows_second_layer = True
    quantiles = ()

    @property
    def name(self) -> str:
        return "log_loss"

    @property
    def width(self) -> int:
        return self.classes

    def is_known(self, codes: np.ndarray) -> np.ndarray:
        return codes >= 0

    def target_matrix(self, target: np.ndarray) -> np.ndarray:
        return (target[:, None] == np.arange(self.classes)).astype(np.float32)

    def strata(self, target: np.ndarray) -> np.ndarray:
        return target

    def best_constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        counts = np.maximum(np.bincount(target, weights, self.classes), _LEAST_COUNT)
        return counts / counts.sum()

    def scored_values(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return true_class_probability(target, predictions)

    def __call__(self, target: np.ndarray, values: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(values, TINY))

    def nonconformity(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return -true_class_probability(target, predictions)

    def temperature(self, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        return fit_temperature(predictions, target, weights)

    def to_scores(self, predictions: np.ndarray) -> np.ndarray:
        return class_scores(predictions)

    def to_predictions(self, scores: np.ndarray) -> np.ndarray:
        return probabilities(scores)

    def scaling(self, target: np.ndarray, weights: np.ndarray, offset: np.ndarray | None = None) -> Scaling:
        if offset is not None:
            return Scaling(np.zeros(self.score_width), 1.0, offset)
        centre = self.to_scores(self.best_constant(target, weights)[None])[0]
        return Scaling(centre, 1.0, centre)

    def standardised(self, target: np.ndarray, scaling: Scaling) -> np.ndarray:
        return self.target_matrix(target)[:, -self.score_width :]

    def unstandardised(self, estimates: np.ndarray, scaling: Scaling) -> np.ndarray:
        return estimates

    def loss_and_gradient(self, scores: np.ndarray, standardised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifted = scores - scores.max(axis=1, keepdims=True)
        powers = np.exp(np.maximum(shifted, -40))
        total = powers.sum(axis=1, keepdims=True)
        losses = np.log(total[:, 0]) - np.einsum("ij,ij->i", shifted, standardised)
        return losses, powers / total - standardised

    def gradient(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        return probabilities(scores) - standardised

    def hessian(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        shares = probabilities(scores)[:, -self.score_width :]
        return shares * (1 - shares)

    def lightgbm_settings(self) -> dict[str, Any]:
        # Without a cap, a rare class's tiny second derivatives give huge steps.
        return {"objective": "multiclass", "num_class": self.classes, "max_delta_step": 4}

    def labels(self, target: np.ndarray, scaling: Scaling) -> np.ndarray:
        return target

    @property
    def for_least_squares(self) -> Loss:
        return self

    def residuals_and_hessians(
        self, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shares = predictions[:, -self.score_width :]
        residuals = self.target_matrix(target)[:, -self.score_width :] - shares.astype(float)
        return np.nan_to_num(residuals), np.nan_to_num(shares * (1 - shares) + _LEAST_HESSIAN)

    def single_outputs(
        self, target: np.ndarray, weights: np.ndarray, most: int
    ) -> list[tuple[int, Loss, np.ndarray]]:
        commonest = np.argsort(-self.best_constant(target, weights), kind="stable")[:most]
        return [(code, BinaryLogLoss(), (target == code).astype(int)) for code in commonest.tolist()]

    def per_row_of_single_outputs(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        right_side = 1 - np.abs(self.target_matrix(target) - predictions)
        return np.nansum(self(target, right_side), axis=1)

    def scored_classes(self, positive: int) -> list[int]:
        """Return the classes over which a score of one class against the rest, such as AUC, is averaged."""
        return list(range(self.classes))

    def decision_factors(self, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return candidate decision rules, one in each row: factors that multiply the probabilities before
        argmax.

        The factors are increasing powers of the inverse of each class's mean probability.
        """
        shares = np.maximum(np.average(predictions, axis=0, weights=weights), 1e-9)
        return shares ** -np.linspace(0, 1.25, _RARITY_POWERS)[:, None]


@dataclass(frozen=True)
class BinaryLogLoss(LogLoss):
    """Log loss for two classes. The only raw score is the log odds of the second class."""

    classes: int = 2

    kind = "binary"

    @property
    def score_width(self) -> int:
        return 1

    def unstandardised(self, estimates: np.ndarray, scaling: Scaling) -> np.ndarray:
        return np.hstack([1 - estimates, estimates])

    def loss_and_gradient(self, scores: np.ndarray, standardised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lesser_odds = np.exp(-np.minimum(np.abs(scores), 40))  # Unlike the odds, these cannot overflow.
        losses = np.log1p(lesser_odds) + np.maximum(scores, 0) - scores * standardised
        return losses[:, 0], np.where(scores > 0, 1, lesser_odds) / (1 + lesser_odds) - standardised

    def gradient(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        return sigmoid(scores) - standardised

    def lightgbm_settings(self) -> dict[str, Any]:
        return {"objective": "binary"}

    def single_outputs(
        self, target: np.ndarray, weights: np.ndarray, most: int
    ) -> list[tuple[int, Loss, np.ndarray]]:
        return [(1, self, target)]

    def scored_classes(self, positive: int) -> list[int]:
        return [positive]

    def decision_factors(self, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the factors that amount to thresholds, evenly spaced over the predicted log odds."""
        log_odds = logit(np.clip(predictions[:, 1], 1e-9, 1 - 1e-9))
        low, high = np.quantile(log_odds, [0.001, 0.999]).clip(-8, 8)
        thresholds = expit(np.linspace(low, high, _THRESHOLDS))
        return np.column_stack([thresholds, 1 - thresholds])
