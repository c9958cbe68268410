"""Fits a linear model that learns how much to shrink each group of its coefficients.

A group's coefficients are random effects with a variance of their own, which MacKay's evidence update estimates
between Newton steps (performance iteration; Wood, Generalized Additive Models, 2017). So a group without signal
is shrunk away and a strong one is left free, with no cross-validation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from game.context import FitContext
from game.fitted.links import respond
from game.losses import Loss

_MOST_HALVINGS = 20
_ENOUGH_GAIN = 0.1
"""The fit ends when a Newton step adds less than this to the log likelihood, in nats."""
_FIRST_VARIANCE = 0.05
_LEAST_VARIANCE = 1e-8
_LEAST_DISPERSION = 1e-6
_BLOCK_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Prior:
    """A normal prior on the coefficients, with one variance for each term: a slope, a curve or a category."""

    terms: np.ndarray
    """The term that each coefficient belongs to."""
    precision: np.ndarray
    """The inverse of the coefficients' correlation matrix, which is zero between different terms."""
    pooling: float
    """The degrees of freedom with which each term's variance is drawn towards that of all terms."""

    def penalty(self, variances: np.ndarray) -> np.ndarray:
        """Return the matrix of the quadratic penalty. Its first row and column are the free intercept's."""
        return np.pad(self.precision / variances[self.terms], (1, 0))

    def likeliest_variances(
        self, variances: np.ndarray, information: np.ndarray, pull: np.ndarray
    ) -> np.ndarray:
        """Update the terms' variances, given the log likelihood `pull @ b - b @ information @ b / 2`."""
        covariance = np.linalg.inv(information + self.penalty(variances))
        coefficients = (covariance @ pull)[1:]
        freedom = np.bincount(self.terms, (covariance * information).sum(axis=1)[1:].clip(1e-9, 1))
        squares = np.bincount(self.terms, coefficients * (self.precision @ coefficients))
        usual = np.exp(np.average(np.log(variances), weights=freedom))
        return np.maximum((squares + self.pooling * usual) / (freedom + self.pooling), _LEAST_VARIANCE)


def curve_precision(ramps: int, smoothness: float) -> np.ndarray:
    """Return the prior precision of a piecewise linear curve, whose coefficients are its rises over each piece.

    `smoothness` is the correlation between neighbouring rises. Correlated rises make a smooth curve.
    """
    places = np.arange(ramps)
    return np.linalg.inv(smoothness ** np.abs(places[:, None] - places))


class Posterior(NamedTuple):
    """The fitted coefficients, and the inverse of their covariance."""

    coefficients: np.ndarray
    precision: np.ndarray


@dataclass(frozen=True, eq=False)
class ShrunkRegression:
    """The problem of predicting a standardised target by the raw score `offsets + design @ coefficients`."""

    design: np.ndarray
    """The inputs, of which the first is the intercept's column of ones."""
    target: np.ndarray
    weights: np.ndarray
    loss: Loss
    prior: Prior
    offsets: np.ndarray | float = 0.0
    signs: np.ndarray | float = 0.0
    """The sign that each coefficient must have, or zero for one that is free."""

    def fit(self, updates: Sequence[int], context: FitContext) -> Posterior:
        """Take up to one Newton step for each entry of `updates`, after so many updates of the variances."""
        loss, weights = self.loss, self.weights
        coefficients = np.zeros(self.design.shape[1])
        variances = np.full(self.prior.terms.max() + 1, _FIRST_VARIANCE)
        scores = self._scores(coefficients)
        losses, gradients = loss.loss_and_gradient(scores, self.target)
        for step, count in enumerate(updates):
            if step == 0 or not loss.is_quadratic:
                hessians = weights * self._fisher_information(scores)
                products = _weighted_products(self.design, hessians)
            row_pulls = -weights * gradients[:, 0]
            dispersion = max(float(row_pulls @ row_pulls / hessians.sum()), _LEAST_DISPERSION)
            information = products / dispersion
            pull = row_pulls.astype(self.design.dtype) @ self.design / dispersion + information @ coefficients
            for _ in range(count):
                variances = self.prior.likeliest_variances(variances, information, pull)
            penalty = self.prior.penalty(variances)

            before = weights @ losses / dispersion + coefficients @ penalty @ coefficients / 2
            proposed = _solved(information + penalty, pull, self.signs)
            for _ in range(_MOST_HALVINGS):
                scores = self._scores(proposed)
                losses, gradients = loss.loss_and_gradient(scores, self.target)
                gain = before - weights @ losses / dispersion - proposed @ penalty @ proposed / 2
                if gain > 0:
                    break
                proposed = (proposed + coefficients) / 2
            coefficients = proposed
            if gain < _ENOUGH_GAIN or context.out_of_time:
                break
        return Posterior(coefficients, information + penalty)

    def _scores(self, coefficients: np.ndarray) -> np.ndarray:
        return (self.offsets + self.design @ coefficients.astype(self.design.dtype))[:, None]

    def _fisher_information(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's hessian at its expected target, which a single large claim does not move."""
        # Only under a log link does the hessian depend on the target.
        expected = respond(scores, "log") if self.loss.link == "log" else self.target
        return self.loss.hessian(scores, expected)[:, 0]


def _solved(matrix: np.ndarray, pull: np.ndarray, signs: np.ndarray | float) -> np.ndarray:
    """Solve `matrix @ b = pull`, holding at zero each coefficient that would have the opposite of its sign."""
    is_free = np.ones(len(pull), dtype=bool)
    while True:
        coefficients = np.zeros(len(pull))
        coefficients[is_free] = np.linalg.solve(matrix[np.ix_(is_free, is_free)], pull[is_free])
        is_wrong = coefficients * signs < 0
        if not is_wrong.any():
            return coefficients
        is_free &= ~is_wrong


def _weighted_products(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `design.T @ diag(weights) @ design` in double precision, without a copy of the whole design."""
    products = np.zeros((design.shape[1], design.shape[1]))
    for first in range(0, len(design), _BLOCK_ROWS):
        rows = slice(first, first + _BLOCK_ROWS)
        block = design[rows] * np.sqrt(weights[rows])[:, None]
        products += block.T @ block
    return products
