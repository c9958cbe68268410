"""Kernel and nearest-neighbour models, which predict from distances to stored rows or cluster centres."""

from functools import cached_property

import numpy as np

from game.fitted.base import form
from game.program.operations import constant, in_blocks, joined, nearest_sums


class Points:
    """Stored points, laid out so that one matrix product gives the squared distances from rows to all
    of them.
    """

    def __init__(self, points: np.ndarray) -> None:
        self._matrix = np.ones((points.shape[1] + 2, len(points)))
        self._matrix[:-2] = points.T
        self._matrix[-2] = np.einsum("ij,ij->j", self._matrix[:-2], self._matrix[:-2])

    def squared_distances(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's squared distance to each point. Rounding may leave one just below zero."""
        rows = rows.astype(float, copy=False)
        squares = np.einsum("ij,ij->i", rows, rows)[:, None]
        return joined([-2 * rows, constant(rows, np.ones(1)), squares], float) @ self._matrix


def in_order_of_points(distances: np.ndarray) -> np.ndarray:
    """Return the distances plus a tiny increasing offset, which breaks ties in favour of the earlier point."""
    return distances + 1e-11 * np.arange(distances.shape[1])


def similarities(rows: np.ndarray, landmarks: Points, gamma: float, kernel: str) -> np.ndarray:
    exponent = landmarks.squared_distances(rows)
    if kernel == "laplace":
        exponent = np.sqrt(np.maximum(exponent, 0, out=exponent), out=exponent)
    exponent *= -(gamma**0.5 if kernel == "laplace" else gamma)
    # The floor keeps subnormal numbers, which are very slow, out of later products.
    return np.exp(np.clip(exponent, -40, 0, out=exponent), out=exponent)


@form("kernel")
class Kernel:
    """A step that returns weighted sums of each row's kernel similarities to stored points, the `landmarks`."""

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

    @cached_property
    def _ballots(self) -> np.ndarray:
        """What each stored row contributes as a neighbour.

        That is its weighted target, or its weighted one-hot class, followed by its weight in the last column.
        """
        classes = len(self.prior)
        answers = self.targets if classes == 1 else np.eye(classes)[self.targets]
        return np.column_stack([answers, np.ones(len(self.rows))]) * self.weights[:, None]

    def predict(self, values: np.ndarray) -> np.ndarray:
        return in_blocks(self._vote, values, len(self.rows))

    def _vote(self, values: np.ndarray) -> np.ndarray:
        # All rows that tie with the k-th vote, so neither row order nor rounding decides among them.
        distances = self._points.squared_distances(values)
        sums = nearest_sums(distances, self.k, self._ballots, self.by_distance, slack=1e-9)
        mean = sums[:, :-1] / sums[:, -1:]
        if len(self.prior) == 1:
            return mean
        # A tenth of a vote follows the prior, so that no class is ever called impossible.
        return (self.k * mean + 0.1 * self.prior) / (self.k + 0.1)
