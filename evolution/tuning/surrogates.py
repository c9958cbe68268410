"""Surrogate models for Bayesian optimisation, which predict the mean and standard deviation of the loss at any
point.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Belief = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
Surrogate = Callable[[np.ndarray, np.ndarray], Belief]
_TREES = 10
_LENGTH, _NOISE = 0.5, 0.01
_GROWTH = 1.2


class GaussianProcess:
    """A Gaussian process surrogate with a Matérn 5/2 kernel and one length scale for each input.

    The kernel's parameters are optimised again only when the number of points has grown by a fifth.
    """

    def __init__(self) -> None:
        self._kernel: Any = None
        self._fitted_rows = 0

    def __call__(self, inputs: np.ndarray, losses: np.ndarray) -> Belief:
        from scipy.optimize import minimize  # Both are slow to import.
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        lengths = np.full(inputs.shape[1], _LENGTH * max(1, inputs.shape[1] / 4) ** 0.5)
        prior = kernels.ConstantKernel(1, (0.05, 20)) * kernels.Matern(lengths, (0.03, 30), nu=2.5)
        prior += kernels.WhiteKernel(_NOISE, (1e-6, 1))

        def fitted() -> Any:
            kernel = prior if self._kernel is None else self._kernel
            return GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True).fit(inputs, losses)

        model = fitted()
        if len(losses) >= _GROWTH * self._fitted_rows:

            def surprise(theta: np.ndarray) -> tuple[float, np.ndarray]:
                # A pull towards the prior, since there are often fewer points than lengths.
                pull = (theta - prior.theta) * np.append(np.ones(len(theta) - 1), 0.1)
                likelihood, gradient = model.log_marginal_likelihood(theta, eval_gradient=True)
                return pull @ (theta - prior.theta) / 2 - likelihood, pull - gradient

            best = minimize(
                surprise, model.kernel_.theta, jac=True, bounds=prior.bounds, options={"maxfun": 12}
            )
            self._kernel, self._fitted_rows = prior.clone_with_theta(best.x), len(losses)
            model = fitted()
        return lambda points: model.predict(points, return_std=True)


def forest(rng: np.random.Generator) -> Surrogate:
    """Return an extra-trees surrogate, whose uncertainty is the standard deviation of its trees'
    predictions."""

    def fit(inputs: np.ndarray, losses: np.ndarray) -> Belief:
        from sklearn.ensemble import ExtraTreesRegressor  # Slow to import.

        model = ExtraTreesRegressor(_TREES, max_features=5 / 6, random_state=int(rng.integers(2**31)))
        trees = model.fit(inputs, losses).estimators_

        def belief(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            guesses = [tree.predict(points.astype(np.float32), check_input=False) for tree in trees]
            return np.mean(guesses, axis=0), np.std(guesses, axis=0)

        return belief

    return fit
