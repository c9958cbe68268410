"""Ensemble selection from the mean products of models' residuals, so that no row of a table has to be stored.

If `products[i, j]` is the mean product of the residuals of models i and j, then an ensemble with weights w that
sum to one has the squared error w·products·w. Model 0 is the constant. Leading axes are independent problems.
"""

import numpy as np

_WILDEST = 1e3
"""Residuals are clipped to this many times the root mean squared error of the constant model."""


def error_products(errors: np.ndarray) -> np.ndarray:
    """Return the mean product of the residuals of each pair of models, relative to the constant model's squared
    error.

    `errors` is indexed by model, row and output, and model 0 is the constant.
    """
    flat = errors.reshape(len(errors), -1).astype(float)
    flat = np.clip(flat / (np.sqrt(np.mean(np.square(flat[0]))) or 1), -_WILDEST, _WILDEST)
    return flat @ flat.T / flat.shape[1]


class Blend:
    """A weighted average of models that grows by forward selection, computed from the products of their
    residuals.
    """

    def __init__(self, products: np.ndarray) -> None:
        self._products = products
        self._squares = np.diagonal(products, 0, -2, -1)
        self.weights: np.ndarray = np.zeros(self._squares.shape)
        self.weights[..., 0] = 1
        self._cross = products[..., 0, :].astype(float)

    @property
    def error(self) -> np.ndarray:
        return (self.weights * self._cross).sum(axis=-1, keepdims=True)

    def best_shares(self) -> np.ndarray:
        """Return for each model the weight, from 0 to 1, at which mixing it into the ensemble minimises the
        squared error.
        """
        error = self.error
        return np.clip((error - self._cross) / np.maximum(error - 2 * self._cross + self._squares, 1e-12), 0, 1)

    def errors_with(self, shares: np.ndarray) -> np.ndarray:
        """Return for each model the ensemble's squared error if that model alone is mixed in with its weight in
        `shares`.
        """
        rest = 1 - shares
        return rest**2 * self.error + 2 * shares * rest * self._cross + shares**2 * self._squares

    def best_step(self, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index of the allowed model that lowers the ensemble's error most, and the weight to give
        it.
        """
        shares = self.best_shares()
        model = np.where(allowed, self.errors_with(shares), np.inf).argmin(axis=-1, keepdims=True)
        return model, np.take_along_axis(shares, model, axis=-1)

    def add(self, model: np.ndarray, share: np.ndarray) -> None:
        """Mix a model into the ensemble with the weight `share`, and scale the other weights down to match."""
        self.weights += share * ((np.arange(self.weights.shape[-1]) == model) - self.weights)
        own = np.take_along_axis(self._products, model[..., None], axis=-2)[..., 0, :]
        self._cross += share * (own - self._cross)


def best_weights(products: np.ndarray, allowed: np.ndarray, steps: int = 15) -> np.ndarray:
    """Return ensemble weights from `steps` steps of greedy forward selection among the allowed models."""
    blend = Blend(products)
    for _ in range(steps):
        blend.add(*blend.best_step(allowed))
    return blend.weights
