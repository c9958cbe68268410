"""The Gaussian posterior of one vector for each level of a key, under a prior that is learned from all levels.

The prior's mean is linear in features of the levels, as in Agarwal and Chen, "Regression-based Latent Factor
Models" (2009). Its covariance is a full matrix, so a dimension that the data do not support shrinks to nothing.
"""

import numpy as np

_LEVELS_AT_ONCE = 1024
_PRIOR_LEVELS = 0.05
"""The first covariance counts as this many levels, which keeps a learned one finite and above zero."""
_MOST_CHANGE = 3.0
"""A step of the evidence update multiplies or divides a variance by this factor at most."""
_JITTER = 1e-5
"""Sums in single precision may not be quite positive definite, so their diagonals are raised by this share."""


class Posterior:
    """The levels' vectors of `width` numbers, given a row of `features` for each level.

    A symmetric matrix is packed as its upper triangle, which halves the work of summing one over many rows.
    """

    def __init__(self, features: np.ndarray, width: int, variance: float) -> None:
        self._features = features
        self._coefficients = np.zeros((features.shape[1], width))
        self._first_covariance = self._covariance = variance * np.eye(width)
        self._upper = np.triu_indices(width)
        self._unpacking = np.empty((width, width), dtype=int)
        self._unpacking[self._upper] = self._unpacking.T[self._upper] = np.arange(len(self._upper[0]))
        self.start_from(np.zeros((len(features), width)))

    def start_from(self, means: np.ndarray) -> None:
        """Take these vectors as certain, until the next update."""
        self.means = means.astype(np.float32)
        self.squares = self.means[:, self._upper[0]] * self.means[:, self._upper[1]]
        """The expectation of each vector's outer product with itself, packed."""

    def update(self, grams: np.ndarray, moments: np.ndarray, reach: float = np.inf) -> None:
        """Solve each level's ridge regression, and then improve the prior.

        With X for the inputs of a level's rows, `grams` holds X'X, packed, and `moments` holds X'y. Both are
        divided by the variance of the noise. No vector moves further than `reach`. `means` is replaced and not
        changed, so a caller may keep it.
        """
        count, width = self.means.shape
        prior_means = self._features @ self._coefficients
        precision = np.linalg.inv(self._covariance)
        pulls = moments + prior_means @ precision
        means, freedom, spread = np.empty((count, width)), np.empty(count), np.zeros((width, width))
        for first in range(0, count, _LEVELS_AT_ONCE):
            block = slice(first, first + _LEVELS_AT_ONCE)
            matrices = grams[block].take(self._unpacking, axis=1) * (1 + _JITTER * np.eye(width))
            covariances = np.linalg.inv(matrices + precision)
            steps = np.einsum("lij,lj->li", covariances, pulls[block]) - self.means[block]
            steps /= np.maximum(1, np.linalg.norm(steps, axis=1, keepdims=True) / reach)
            means[block] = own = self.means[block] + steps
            flat = covariances.reshape(len(own), -1)
            packed = flat.take(self._upper[0] * width + self._upper[1], axis=1)
            self.squares[block] = packed + own.take(self._upper[0], axis=1) * own.take(self._upper[1], axis=1)
            freedom[block] = width - flat @ precision.ravel()
            spread += covariances.sum(axis=0)
        self.means = means.astype(np.float32)
        deviations = self._learn_mean(means - prior_means, freedom)
        self._learn_covariance(deviations, count * self._covariance - spread)

    def expected_square(self, grams: np.ndarray) -> float:
        """Return the expected sum of the squared predictions, over the rows that `grams` sums."""
        times_in_matrix = np.bincount(self._unpacking.ravel())
        return float((grams * self.squares).sum(axis=0, dtype=float) @ times_in_matrix)

    def _learn_mean(self, deviations: np.ndarray, freedom: np.ndarray) -> np.ndarray:
        """Take a Newton step on the evidence for the features' coefficients.

        A level's degrees of freedom bound its curvature, so a level of few rows counts for little. The result
        is all that the covariance has to explain: the levels' new deviations, and the scaled coefficients.
        """
        features = self._features
        ridge = features.shape[1]  # Together, the features may explain about as much as they leave.
        weighted = features * freedom.clip(0, 1)[:, None]
        curvature = weighted.T @ features + ridge * np.eye(features.shape[1])
        step = np.linalg.solve(curvature, features.T @ deviations - ridge * self._coefficients)
        self._coefficients = self._coefficients + step
        return np.vstack([deviations - weighted @ step, ridge**0.5 * self._coefficients])

    def _learn_covariance(self, deviations: np.ndarray, explained: np.ndarray) -> None:
        """Apply MacKay's evidence update, which converges in far fewer steps than EM does.

        For one number, the new variance is the sum of squared deviations over the degrees of freedom. For a
        vector, both are matrices. `explained` is by how much the rows have lowered the covariances, in total.
        """
        root = np.linalg.cholesky(self._covariance)
        whitening = np.linalg.inv(root)
        freedom = whitening @ explained @ whitening.T + _PRIOR_LEVELS * np.eye(len(root))
        scaled = _clipped_power(freedom, -0.5, _PRIOR_LEVELS, np.inf) @ whitening
        ratio = scaled @ (deviations.T @ deviations + _PRIOR_LEVELS * self._first_covariance) @ scaled.T
        # Half a step, since a whole one can remove a dimension before it has found its direction.
        self._covariance = root @ _clipped_power(ratio, 0.5, 1 / _MOST_CHANGE, _MOST_CHANGE) @ root.T


def _clipped_power(matrix: np.ndarray, power: float, low: float, high: float) -> np.ndarray:
    """Return a power of a symmetric matrix, whose eigenvalues are first clipped."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(low, high) ** power @ vectors.T
