"""The loss that a formula's numbers are fitted to, in the form that Newton's method needs."""

import copy
import math
from typing import Self

import numpy as np

from game.losses import Loss

_EXACT = 1e-13
"""A deviance below this share of the constant's is rounding error, since tables hold single precision."""
_LEAST_HESSIAN = 1e-7


class Objective:
    """A target with its row weights and its loss. A row of usual importance has a weight of about 1.

    The *deviance* of some raw scores is twice their summed training loss, less that of perfect predictions.
    """

    def __init__(self, target: np.ndarray, weights: np.ndarray, loss: Loss) -> None:
        self.target, self.weights, self.loss = target, weights, loss
        self.total_weight = float(weights.sum())
        self._scaling = scaling = loss.scaling(target, weights)
        self.constant_scores = scaling.centre
        """The raw scores of the best constant prediction."""
        self._origin = scaling.centre - scaling.spread * scaling.start
        self._wanted = loss.standardised(target, scaling).astype(float)
        self._perfect = 0.0
        if loss.classes:
            # As in Platt scaling, each class gives up one row. Otherwise weights grow without end if the
            # classes can be separated.
            doubt = 1 / (np.bincount(target, weights, loss.classes) + 2)[target, None]
            self._wanted += doubt * (1 / loss.classes - self._wanted)
        else:
            self._perfect = self._summed_loss(loss.to_scores(np.repeat(target[:, None], loss.width, axis=1)))
        self.constant_deviance = self.deviance(np.tile(self.constant_scores, (len(target), 1)))
        self.noise_floor = _EXACT * self.constant_deviance + 1e-300
        """The noise that a deviance does not show, and that is added to it to estimate the target's noise."""

    def imitating(self, scores: np.ndarray) -> Self:
        """Return a copy whose target is the predictions of some raw scores.

        Gains still count against the noise in the real target.
        """
        changed = copy.copy(self)
        predictions = self.loss.to_predictions(scores)
        if self.loss.classes:
            changed._wanted = predictions[:, -scores.shape[1] :]
        else:
            changed._wanted = self.loss.standardised(predictions[:, 0], self._scaling)
            changed.noise_floor += self.deviance(scores)
            changed._perfect = changed._summed_loss(scores)
        return changed

    @property
    def is_softmax(self) -> bool:
        return self.loss.classes > 2

    def _standardised(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self._origin) / self._scaling.spread

    def _summed_loss(self, scores: np.ndarray) -> float:
        losses = self.loss.loss_and_gradient(self._standardised(scores), self._wanted)[0]
        return 2 * float(self.weights @ losses)

    def deviance(self, scores: np.ndarray) -> float:
        """Return the deviance of these raw scores, which is infinite if any of them is not finite."""
        deviance = self._summed_loss(scores) - self._perfect
        return max(deviance, 0.0) if math.isfinite(deviance + scores.sum()) else math.inf

    def working(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row scales and the residuals of iteratively reweighted least squares, by raw score.

        If a score changes by `change`, the deviance changes about as `|residuals - scales * change|^2` does.
        """
        standardised = self._standardised(scores)
        gradients = self.loss.gradient(standardised, self._wanted)
        if self.loss.degree == 1:
            # A piecewise linear loss has no curvature. This is that of the parabola which touches it.
            errors = np.abs(standardised - self._wanted)
            hessians = 0.5 / np.maximum(errors, 0.3 * errors.mean() + 1e-9)
        else:
            hessians = np.maximum(self.loss.hessian(standardised, self._wanted), _LEAST_HESSIAN)
        roots = np.sqrt(hessians.T * self.weights)
        return roots / self._scaling.spread, -gradients.T * self.weights / roots

    def chance_gain(self, deviance: float) -> float:
        """Return the deviance that one needless weight is expected to remove."""
        return 1.0 if self.loss.classes else (deviance + self.noise_floor) / self.total_weight
