"""Ensembles worked out from error products alone, so that no row of a table has to be kept.

If `products[i, j]` is the mean product of the errors of models i and j, then weights w that sum to one have the
squared error w·products·w. Model 0 is the constant. Leading axes are independent problems.
"""

import numpy as np


def error_products(errors: np.ndarray) -> np.ndarray:
    """Return the products of errors (by model, row and output) on even and odd rows, over the constant's."""
    halves = [errors[:, start::2].reshape(len(errors), -1).astype(float) for start in (0, 1)]
    products = np.array([half @ half.T for half in halves])
    return products / (products[:, :1, :1] + 1e-300)


def squared_error(products: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...ij,...j->...", weights, products, weights)


def best_shares(products: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return for each model the share that it should get beside the ensemble."""
    own, cross, other = _terms(products, weights)
    return np.clip((own - cross) / np.maximum(own - 2 * cross + other, 1e-12), 0, 1)


def errors_with(products: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return for each model the ensemble's squared error if that model gets its share."""
    own, cross, other = _terms(products, weights)
    return (1 - shares) ** 2 * own + 2 * shares * (1 - shares) * cross + shares**2 * other


def best_weights(products: np.ndarray, allowed: np.ndarray, steps: int = 15) -> np.ndarray:
    """Return the weights of a forward selection among the allowed models, with the best share at each step."""
    identity = np.eye(products.shape[-1])
    weights = identity[np.where(allowed, np.diagonal(products, 0, -2, -1), np.inf).argmin(axis=-1)]
    for _ in range(steps):
        shares = best_shares(products, weights)
        chosen = identity[np.where(allowed, errors_with(products, weights, shares), np.inf).argmin(axis=-1)]
        weights = weights + (shares * chosen).sum(axis=-1, keepdims=True) * (chosen - weights)
    return weights


def _terms(products: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cross = (products @ weights[..., None])[..., 0]
    return (cross * weights).sum(axis=-1, keepdims=True), cross, np.diagonal(products, 0, -2, -1)
