"""Models that keep training rows and answer by the distance to them."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from game.forms.base import form

_CELLS_AT_ONCE = 1_000_000


def squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    rows, others = rows.astype(float), others.astype(float, copy=False)
    distances = (-2 * rows) @ others.T
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.maximum(distances, 0, out=distances)


def in_blocks(answer: Callable[[np.ndarray], np.ndarray], values: np.ndarray, width: int) -> np.ndarray:
    step = max(1, _CELLS_AT_ONCE // width)
    return np.vstack([answer(values[first : first + step]) for first in range(0, len(values), step)])


def nearest(rows: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    """For each row, the places of its k nearest. Ties go to the earlier, so that rounding does not decide."""
    distances = squared_distances(rows, others)
    distances += 1e-11 * np.arange(len(others))
    return distances.argmin(axis=1)[:, None] if k == 1 else np.argpartition(distances, k - 1, axis=1)[:, :k]


def similarities(rows: np.ndarray, landmarks: np.ndarray, gamma: float, kernel: str) -> np.ndarray:
    exponent = squared_distances(rows, landmarks)
    exponent *= gamma
    if kernel == "laplace":
        np.sqrt(exponent, out=exponent)
    # The cap keeps subnormal numbers, which are very slow, out of later products.
    return np.exp(np.negative(np.minimum(exponent, 40, out=exponent), out=exponent), out=exponent)


@form("kernel")
class Kernel:
    """A step that gives weighted sums of each row's similarity to the landmarks."""

    holds_rows: ClassVar[bool] = True
    landmarks: np.ndarray
    gamma: float
    kernel: str
    weights: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        def scores(rows: np.ndarray) -> np.ndarray:
            return similarities(rows, self.landmarks, self.gamma, self.kernel) @ self.weights

        return in_blocks(scores, values, len(self.landmarks))


@form("neighbours")
class Neighbours:
    holds_rows: ClassVar[bool] = True
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    k: int
    by_distance: bool
    prior: np.ndarray

    def predict(self, values: np.ndarray) -> np.ndarray:
        known = self.rows.astype(float)
        return in_blocks(lambda rows: self._vote(squared_distances(rows, known)), values, len(known))

    def _vote(self, distances: np.ndarray) -> np.ndarray:
        # All rows that tie with the k-th vote, so neither row order nor rounding decides among them.
        reach = np.partition(distances, self.k - 1, axis=1)[:, self.k - 1 : self.k]
        asking, voter = np.nonzero(distances <= reach * (1 + 1e-9) + 1e-9)
        votes = self.weights[voter]
        if self.by_distance:
            votes = votes / np.sqrt(np.maximum(distances[asking, voter], 1e-8))
        votes = votes / np.bincount(asking, votes, len(distances))[asking]
        classes = len(self.prior)
        if classes == 1:
            return np.bincount(asking, votes * self.targets[voter], len(distances))[:, None]
        shares = np.bincount(asking * classes + self.targets[voter], votes, len(distances) * classes)
        # A tenth of a vote follows the prior, so that no class is ever called impossible.
        return (self.k * shares.reshape(-1, classes) + 0.1 * self.prior) / (self.k + 0.1)
