"""What the linear learners for wide tables share.

Each fits the target by least squares, with classes as indicators, and chooses its own complexity. With more
columns than rows, a fit to the training rows says nothing of how sure a model may be. So each learner also
estimates the covariance of its errors on new rows, from which the probabilities of classes follow.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from game.context import FitContext
from game.dataset import Dataset, without_values
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.linear import Linear
from game.least_squares import TINY, LeastSquares
from game.parameters import Choice
from game.template import Template

SCALING = Choice("scaling", ("plain", "robust"))
INNER_FOLDS = 5
_TEMPERATURE = 4
"""Models are weighted by exp(-squared errors / (this * noise variance)), as in Leung and Barron (2006)."""
_LEAST_UNEXPLAINED = 0.03
"""At least this share of the classes' variance counts as noise, so that no few rows make a model certain."""
_SHRINKAGES = np.geomspace(1, 0.01, 16).tolist()


class HeldOut(NamedTuple):
    """Some rows, with what a solution that has not seen them adds to the targets' means."""

    rows: np.ndarray
    centred: np.ndarray


@dataclass(frozen=True, eq=False)
class Solution:
    coefficients: np.ndarray
    """A row for each input, and a column for each target."""
    error_covariance: np.ndarray
    """The covariance of the targets' errors that is expected on new rows."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Linear models that read the same inputs."""

    inputs: np.ndarray
    coefficients: np.ndarray
    """An array of the shape (inputs, models, targets)."""

    def predictions(self, centred: np.ndarray) -> np.ndarray:
        """Return an array of the shape (rows, models, targets)."""
        return np.tensordot(centred[:, self.inputs], self.coefficients, 1)


Path = Callable[[LeastSquares], Iterator[Candidates]]
"""A function that yields models of growing complexity. On any rows, the n-th model has the same settings."""


@dataclass(frozen=True, eq=False)
class LinearTask:
    """A learner's rows, encoded, with a standardised target or an indicator for each class."""

    data: Dataset
    scaling: str

    @staticmethod
    def of(template: Template, data: Dataset) -> "LinearTask":
        return LinearTask(data.with_loss(data.loss.for_least_squares), template["scaling"])

    @property
    def inputs(self) -> np.ndarray:
        return self.data.encoded(self.scaling)[1]

    @property
    def targets(self) -> np.ndarray:
        data = self.data
        return data.loss.standardised(data.target, data.loss.scaling(data.target, data.row_weights))

    def problem(self, rows: np.ndarray | slice = slice(None)) -> LeastSquares:
        return LeastSquares.of(self.inputs[rows], self.targets[rows], self.data.row_weights[rows])

    def model(self, problem: LeastSquares, solution: Solution, held_out: HeldOut | None = None) -> Fitted:
        """Return the fitted model for a solution of the problem of all rows.

        If there are `held_out` predictions, the probabilities of classes are no surer than those bear out.
        """
        data = self.data
        if data.classes:
            factors, constant = discriminant(problem, solution.error_covariance, data.prior)
            if held_out:
                factors, constant = self._softened(factors, constant, held_out)
        else:
            scaling = data.loss.scaling(data.target, data.row_weights)
            factors, constant = np.array([[scaling.spread]]), scaling.centre
        weights = solution.coefficients @ factors
        linear = Linear(weights, constant - problem.input_means @ weights, data.loss.link)
        return data.loss.finished(Piped(data.encoder(self.scaling), linear))

    def _softened(
        self, factors: np.ndarray, constant: np.ndarray, held_out: HeldOut
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a `discriminant` shrunk towards the prior, by the factor with the least held-out log loss.

        It assumes normal errors. On counts and spectra they have heavy tails, and it would be far too sure.
        """
        data, rows = self.data, held_out.rows
        of_prior = data.loss.to_scores(data.prior[None])[0]
        evidence = held_out.centred @ factors + constant - of_prior

        def loss(shrinkage: float) -> float:
            predictions = data.loss.to_predictions(of_prior + shrinkage * evidence)
            return data.loss.mean(data.target[rows], predictions, data.row_weights[rows])

        best = min(_SHRINKAGES, key=loss)
        return best * factors, of_prior + best * (constant - of_prior)


def discriminant(
    problem: LeastSquares, error_covariance: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and the constant that turn centred predictions of class indicators into raw scores.

    This is linear discriminant analysis by way of regression (Hastie, Tibshirani and Buja, 1994). It works in
    the directions in which the indicators are uncorrelated, and their errors too.
    """
    scores = problem.targets.shape[1]
    shares = prior[-scores:]
    variances, axes = np.linalg.eigh(np.diag(shares) - np.outer(shares, shares))
    varies = variances > TINY**2
    whitening = axes[:, varies] / np.sqrt(variances[varies])
    # By what is explained and not by what is left, a class with no rows counts as unpredictable.
    explained = problem.targets.T @ problem.targets / problem.rows - error_covariance
    explained_shares, rotation = np.linalg.eigh(whitening.T @ explained @ whitening)
    precisions = 1 / np.clip(1 - explained_shares, _LEAST_UNEXPLAINED, 1)
    directions = whitening @ rotation
    classes = (np.eye(len(prior))[:, -scores:] - shares) @ directions
    factors = directions @ (classes * precisions).T
    constant = np.log(prior) - np.square(classes) @ (precisions - 1) / 2
    if scores == 1:
        return np.diff(factors), np.diff(constant)
    return factors, constant


def fit_path(task: LinearTask, path: Path, context: FitContext) -> Fitted:
    """Return the mean of a path's models, each weighted by its error in an inner cross-validation.

    On a few hundred rows that error is noisy, and a weighted mean is safer than the one best model.
    """
    problem = task.problem()
    coefficients = np.zeros(problem.products.shape)
    rows, baseline, steps = _held_out_predictions(task, path, context.within(0.6))
    if not len(rows):
        return task.model(problem, Solution(coefficients, problem.targets.T @ problem.targets / problem.rows))
    weights = task.data.row_weights[rows] / task.data.row_weights[rows].sum()
    # The first model is the constant.
    predictions = np.concatenate([np.zeros_like(baseline)[:, None], *steps], axis=1)
    errors = (task.targets[rows] - baseline)[:, None] - predictions
    losses = np.maximum(weights @ np.square(errors).sum(axis=2), TINY**2)
    shares = (losses.min() / losses) ** (problem.outputs / (weights @ weights) / _TEMPERATURE)
    shares /= shares.sum()

    ends = np.cumsum([1, *(step.shape[1] for step in steps)])
    # The late steps cost most, and are not fitted if they have next to no weight.
    needed = len([first for first in ends[:-1] if shares[first:].sum() > 1e-3])
    for first, end, candidates in zip(ends, ends[1:], islice(path(problem), needed), strict=False):
        coefficients[candidates.inputs] += shares[first:end] @ candidates.coefficients
    mean_errors = shares @ errors
    solution = Solution(coefficients, (mean_errors.T * weights) @ mean_errors)
    return task.model(problem, solution, HeldOut(rows, shares @ predictions))


def _held_out_predictions(
    task: LinearTask, path: Path, context: FitContext
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return the held-out rows, their folds' constants, and what the models of each step add to those."""
    rows, baselines = [np.arange(0)], [task.targets[:0]]
    by_fold: list[list[np.ndarray]] = []
    weights = task.data.row_weights
    for train, scored in without_values(task.data).folds(INNER_FOLDS, context.rng):
        if by_fold and context.out_of_time:
            break
        if weights[train].any() and weights[scored].any():
            problem = task.problem(train)
            centred = task.inputs[scored] - problem.input_means
            rows.append(scored)
            baselines.append(np.tile(problem.target_means, (len(scored), 1)))
            by_fold.append([candidates.predictions(centred) for candidates in path(problem)])
    # Only the steps that every fold's path has reached can be compared.
    steps = [np.concatenate(step) for step in zip(*by_fold, strict=False)]
    return np.concatenate(rows), np.concatenate(baselines), steps
