"""Bayesian variable selection: the mean of many sparse linear models, each weighted by how probable it is.

Under the prior, a coefficient is either zero (the spike) or normal (the slab). Unlike the lasso, the posterior
mean hardly shrinks a clear effect, counts a doubtful one by its probability, and needs no cross-validation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.learners.wide_linear import SCALING, LinearTask, Solution
from game.least_squares import TINY, LeastSquares, row_squares
from game.node import Node
from game.parameters import Integer, Real
from game.shape import Shape
from game.template import Template

SIZE_ODDS = 0.9
"""Under the prior, a model with one more input is this many times as probable, whichever inputs they are."""
_MOST_INPUTS = 80
_CACHED_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class _Conditionals:
    """What is known of each input, given which of the others are in the model."""

    log_odds: np.ndarray
    """The posterior log odds that the input is in the model."""
    coefficients: np.ndarray
    """The posterior mean of its coefficients if it is."""
    error_covariance: np.ndarray
    """The posterior mean of the noise's covariance in the present model."""


class _Posterior:
    """The posterior over sets of inputs, with the coefficients and the noise variance integrated out."""

    def __init__(self, problem: LeastSquares, slab: float) -> None:
        self._problem = problem
        self._slab = slab
        self._target_products = (problem.targets.T @ problem.targets).astype(float)
        # The same few inputs come and go, and each one's products take a pass over the whole table.
        size = max(2 * _MOST_INPUTS, _CACHED_CELLS // problem.inputs.shape[1])
        self._overlaps = lru_cache(size)(lambda place: problem.products_with(problem.inputs[:, place]))

    def conditionals(self, included: list[int]) -> _Conditionals:
        problem, ridge = self._problem, 1 / self._slab
        width, count = problem.inputs.shape[1], len(included)
        overlaps = np.array([self._overlaps(place) for place in included], np.float32).reshape(count, width)
        gram = overlaps[:, included].astype(float)
        # The second term outweighs the rounding errors of single precision.
        gram[np.diag_indices(count)] += ridge + 1e-5 * problem.rows
        root = np.linalg.inv(np.linalg.cholesky(gram))
        whitened_products = root @ problem.products[included]
        own = root.T @ whitened_products
        errors = self._target_products - whitened_products.T @ whitened_products
        left = max(errors.trace(), TINY)

        # An input that is out is judged by the part of it that the model's inputs do not explain.
        whitened = root.astype(np.float32) @ overlaps
        precisions = np.maximum(problem.input_squares - np.einsum("ij,ij->j", whitened, whitened), 0) + ridge
        coefficients = (problem.products - (own.T.astype(np.float32) @ overlaps).T) / precisions[:, None]
        precisions[included] = 1 / np.square(root).sum(axis=0)
        coefficients[included] = own
        # The share of the squared errors without an input that it removes.
        gains = row_squares(coefficients) * precisions / np.float32(left)
        gains[included] /= 1 + gains[included]

        log_odds = (problem.rows - 1) * np.log1p(-np.minimum(gains, 1 - 1e-6)) + np.log(self._slab * precisions)
        log_odds *= -problem.outputs / 2
        prior = self._prior_log_odds(count)
        log_odds += prior
        log_odds[included] += self._prior_log_odds(max(0, count - 1)) - prior
        return _Conditionals(log_odds, coefficients, errors / max(problem.rows - 1, 1))

    def _prior_log_odds(self, others: int) -> float:
        """Return the prior log odds that an input is in the model, if so many of the others are."""
        return float(np.log(SIZE_ODDS * (others + 1) / max(1, self._problem.inputs.shape[1] - others)))


def posterior_mean(problem: LeastSquares, slab: float, steps: int, context: FitContext) -> Solution:
    """Return the posterior mean of the coefficients, by tempered Gibbs sampling (Zanella and Roberts, 2019).

    Each step adds an input or drops one. Any input in the model is dropped at the rate 1, and any other is
    added at the rate of its odds. So no step is spent on the thousands of hopeless inputs, and correlated
    inputs take each other's place. A model counts for as long as it would last at those rates.

    `slab` is the prior variance of a coefficient that is not zero, as a multiple of the noise variance.
    """
    posterior = _Posterior(problem, slab)
    most = min(_MOST_INPUTS, max(1, problem.rows / 2))
    included: list[int] = []
    coefficients = np.zeros(problem.products.shape)
    covariance = np.zeros((problem.targets.shape[1],) * 2)
    total = 0.0
    for step in range(steps):
        known = posterior.conditionals(included)
        odds = np.exp(np.clip(known.log_odds, -60, 60))
        rates = odds.astype(float) if len(included) < most else np.zeros(len(odds))
        rates[included] = 1
        cumulative = rates.cumsum()
        # Late models count for more, which forgets the start wherever the deadline ends the chain.
        weight = (step + 1) / cumulative[-1]
        coefficients += weight * ((odds / (1 + odds))[:, None] * known.coefficients).astype(float)
        covariance += weight * known.error_covariance
        total += weight
        if context.out_of_time:
            break
        flipped = int(cumulative.searchsorted(context.rng.random() * cumulative[-1], side="right"))
        if flipped in included:
            included.remove(flipped)
        else:
            included.append(flipped)
    return Solution(coefficients / total, covariance / total)


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    task = LinearTask.of(template, data)
    problem = task.problem()
    return task.model(problem, posterior_mean(problem, template["slab"], template["steps"], context))


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    step = 1.5e-4 + shape.width * (1e-8 + 6e-9 * shape.scores + 6e-11 * shape.rows)
    return 2e-8 * shape.rows * shape.width + template["steps"] * step


SPIKE_SLAB = Node(
    "SpikeSlab",
    "A Bayesian mean of sparse linear models for wide tables, from `steps` of Gibbs sampling. `slab` is the "
    "expected square of an effect, as a share of the noise variance.",
    _fit,
    parameters=(
        Real("slab", 0.25, 0.02, 4, log=True, limits=(1e-4, 1e4)),
        Integer("steps", 500, 300, 3000, log=True, limits=(1, 1e6), effort=1, influence=0.5),
        SCALING,
    ),
    cost=_cost,
    useful=lambda shape: shape.is_wide,
)
