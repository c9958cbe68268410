"""Models that keep training rows, or centres of them, and answer by the distance to them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from game.fitted.base import form

_CELLS_AT_ONCE = 120_000
"""So many distances stay in the processor's cache."""
_FEWEST_ROWS = 16


class Points:
    """Points are stored rows, laid out so that one product gives all squared distances to them."""

    def __init__(self, points: np.ndarray) -> None:
        self._matrix = np.ones((points.shape[1] + 2, len(points)))
        self._matrix[:-2] = points.T
        self._matrix[-2] = np.einsum("ij,ij->j", self._matrix[:-2], self._matrix[:-2])

    def squared_distances(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's squared distance to each point. Rounding may leave one just below zero."""
        padded = np.ones((len(rows), len(self._matrix)))
        padded[:, :-2] = rows
        padded[:, -1] = np.einsum("ij,ij->i", padded[:, :-2], padded[:, :-2])
        padded[:, :-2] *= -2
        return padded @ self._matrix


def in_blocks(answer: Callable[[np.ndarray], np.ndarray], values: np.ndarray, width: int) -> np.ndarray:
    step = max(_FEWEST_ROWS, _CELLS_AT_ONCE // width)
    if len(values) <= step:
        return answer(values)
    return np.vstack([answer(values[first : first + step]) for first in range(0, len(values), step)])


def nearest(rows: np.ndarray, points: Points, k: int) -> np.ndarray:
    """Return the places of each row's k nearest points. Ties go to the earlier, whatever the rounding."""
    distances = points.squared_distances(rows)
    distances += 1e-11 * np.arange(distances.shape[1])
    return distances.argmin(axis=1)[:, None] if k == 1 else np.argpartition(distances, k - 1, axis=1)[:, :k]


def similarities(rows: np.ndarray, landmarks: Points, gamma: float, kernel: str) -> np.ndarray:
    exponent = landmarks.squared_distances(rows)
    if kernel == "laplace":
        np.sqrt(np.maximum(exponent, 0, out=exponent), out=exponent)
    exponent *= -(gamma**0.5 if kernel == "laplace" else gamma)
    # The floor keeps subnormal numbers, which are very slow, out of later products.
    return np.exp(np.clip(exponent, -40, 0, out=exponent), out=exponent)


@form("kernel")
class Kernel:
    """This step gives weighted sums of each row's similarity to the landmarks."""

    landmarks: np.ndarray
    gamma: float
    kernel: str
    weights: np.ndarray
    holds_rows: bool

    @cached_property
    def _points(self) -> Points:
        return Points(self.landmarks)

    def transform(self, values: np.ndarray) -> np.ndarray:
        def scores(rows: np.ndarray) -> np.ndarray:
            return similarities(rows, self._points, self.gamma, self.kernel) @ self.weights

        return in_blocks(scores, values, len(self.landmarks))


@form("neighbours")
class Neighbours:
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    k: int
    by_distance: bool
    prior: np.ndarray
    holds_rows: bool

    @cached_property
    def _points(self) -> Points:
        return Points(self.rows)

    def predict(self, values: np.ndarray) -> np.ndarray:
        return in_blocks(lambda rows: self._vote(self._points.squared_distances(rows)), values, len(self.rows))

    def _vote(self, distances: np.ndarray) -> np.ndarray:
        # All rows that tie with the k-th vote, so neither row order nor rounding decides among them.
        reach = np.partition(distances, self.k - 1, axis=1)[:, self.k - 1 : self.k]
        asking, voter = np.divmod(
            np.flatnonzero(distances <= np.abs(reach) * (1 + 1e-9) + 1e-9), len(self.rows)
        )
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
