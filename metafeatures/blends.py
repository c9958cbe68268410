"""Ensembles worked out from error products alone, so that no row of a table has to be kept.

If `products[i, j]` is the mean product of the errors of models i and j, then weights w that sum to one have the
squared error w·products·w. Model 0 is the constant. Leading axes are independent problems.
"""

import numpy as np

_WILDEST = 1e3
"""A model's errors count for at most so many times the constant's spread."""


def error_products(errors: np.ndarray) -> np.ndarray:
    """Return the mean products of errors (by model, row and output), over the constant's."""
    flat = errors.reshape(len(errors), -1).astype(float)
    flat = np.clip(flat / (np.sqrt(np.mean(np.square(flat[0]))) or 1), -_WILDEST, _WILDEST)
    return flat @ flat.T / flat.shape[1]


class Blend:
    """An ensemble that grows by forward selection, with each model's products with it kept up to date."""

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
        """Return for each model the share that it should get beside the ensemble."""
        error = self.error
        return np.clip((error - self._cross) / np.maximum(error - 2 * self._cross + self._squares, 1e-12), 0, 1)

    def errors_with(self, shares: np.ndarray) -> np.ndarray:
        """Return for each model the ensemble's squared error if that model gets its share."""
        rest = 1 - shares
        return rest**2 * self.error + 2 * shares * rest * self._cross + shares**2 * self._squares

    def best_step(self, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the allowed model that lowers the error most, and its share."""
        shares = self.best_shares()
        model = np.where(allowed, self.errors_with(shares), np.inf).argmin(axis=-1, keepdims=True)
        return model, np.take_along_axis(shares, model, axis=-1)

    def add(self, model: np.ndarray, share: np.ndarray) -> None:
        self.weights += share * ((np.arange(self.weights.shape[-1]) == model) - self.weights)
        own = np.take_along_axis(self._products, model[..., None], axis=-2)[..., 0, :]
        self._cross += share * (own - self._cross)


def best_weights(products: np.ndarray, allowed: np.ndarray, steps: int = 15) -> np.ndarray:
    """Return the weights of a forward selection among the allowed models, with the best share at each step."""
    blend = Blend(products)
    for _ in range(steps):
        blend.add(*blend.best_step(allowed))
    return blend.weights
