"""Deviances under a log link, for counts and amounts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from game.fitted.links import respond
from game.losses.base import TINY, Loss, Scaling
from game.losses.numbers import NumericLoss, SquaredError

_LEAST_MEAN = 1e-300
_MOST_EVENTS_FOR_ONE = 4
"""However much their sizes vary, this many events say as much as one event of a fixed size."""


@dataclass(frozen=True)
class TweedieDeviance(NumericLoss):
    """The deviance of a target whose variance grows with this `power` of its mean, from 1 to 2.

    A power of 1 is the Poisson deviance, and 2 is the gamma deviance. The standardised target is the target
    over its mean, so that penalties do not depend on its unit.
    """

    power: float

    link = "log"
    allows_second_layer = True
    least_gain = 1e-5  # With rare claims, the best model may gain under 1% on a constant.

    @property
    def name(self) -> str:
        return {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")

    @property
    def lowest_target(self) -> float:
        return math.ulp(0) if self.power == 2 else 0.0  # The gamma deviance of zero is infinite.

    def strata(self, target: np.ndarray) -> np.ndarray:
        return (target > 0).astype(int)

    def rows_per_event(self, target: np.ndarray, weights: np.ndarray) -> float:
        """Return the squared coefficient of variation of a sum of rows, times their number, and at least 1.

        For rare counts, that is the number of rows in which one event is expected. The variation may be signal
        and not noise, so it counts only up to a few times what the zeros explain.
        """
        mean = self.best_constant(target, weights)[0]
        if not mean > 0:
            return 1.0
        variation = np.mean(np.square(weights / weights.mean() * (target / mean - 1)))
        zeros_per_event = 1 / np.mean(target > 0) - 1
        return float(np.clip(variation, 1, 1 + _MOST_EVENTS_FOR_ONE * zeros_per_event))

    def variance(self, means: np.ndarray) -> np.ndarray:
        return means**self.power

    def __call__(self, target: np.ndarray, values: np.ndarray) -> np.ndarray:
        means, power = np.maximum(values, TINY), self.power
        if power == 1:
            return 2 * (xlogy(target, target) - target * np.log(means) - target + means)
        if power == 2:
            return 2 * (np.log(means / target) + target / means - 1)
        perfect = target ** (2 - power) / ((1 - power) * (2 - power))
        return 2 * (perfect + means ** (2 - power) * (1 / (2 - power) - target / means / (1 - power)))

    def to_scores(self, predictions: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(predictions, _LEAST_MEAN))

    def to_predictions(self, scores: np.ndarray) -> np.ndarray:
        return respond(scores, self.link)

    def scaling(self, target: np.ndarray, weights: np.ndarray, offset: np.ndarray | None = None) -> Scaling:
        return Scaling(self.to_scores(self.best_constant(target, weights)), 1.0, np.zeros(1))

    def standardised(self, target: np.ndarray, scaling: Scaling) -> np.ndarray:
        return target[:, None] / np.exp(scaling.centre)

    def unstandardised(self, estimates: np.ndarray, scaling: Scaling) -> np.ndarray:
        return np.exp(scaling.centre) * estimates

    def loss_and_gradient(self, scores: np.ndarray, standardised: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, power = np.clip(scores, -50, 50), self.power
        observed, expected = standardised * np.exp((1 - power) * scores), np.exp((2 - power) * scores)
        observed_integral = standardised * scores if power == 1 else observed / (1 - power)
        expected_integral = scores if power == 2 else expected / (2 - power)
        return (expected_integral - observed_integral)[:, 0], expected - observed

    def hessian(self, scores: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        scores, power = np.clip(scores, -50, 50), self.power
        observed, expected = standardised * np.exp((1 - power) * scores), np.exp((2 - power) * scores)
        return (2 - power) * expected + (power - 1) * observed

    def dispersion(self, scores: np.ndarray, standardised: np.ndarray, weights: np.ndarray) -> float:
        gradients = weights * self.gradient(scores, standardised)[:, 0]
        information = weights @ self.hessian(scores, np.exp(np.clip(scores, -50, 50)))[:, 0]
        return max(1e-6, float(gradients @ gradients / information))

    def lightgbm_settings(self) -> dict[str, Any]:
        if self.name == "tweedie":
            return {"objective": "tweedie", "tweedie_variance_power": self.power}
        return {"objective": self.name}

    @property
    def for_derived_target(self) -> Loss:
        return SquaredError()
