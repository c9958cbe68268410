"""Local polynomial regression (LOESS), which fits a polynomial to the neighbours of each row to predict."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from game.fitted.base import form
from game.fitted.kernel import Points, in_order_of_points
from game.program.operations import in_blocks


@form("local_fit")
class LocalFit:
    is_opaque: ClassVar[bool] = True
    """Marks the model as one that cannot be traced into a graph, since it solves a linear system for each row.
    """
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    k: int
    degree: int
    ridge: float
    holds_rows: bool

    @cached_property
    def _points(self) -> Points:
        return Points(self.rows)

    def predict(self, values: np.ndarray) -> np.ndarray:
        size = self.degree * values.shape[1] + 1
        return in_blocks(self._fitted_at, values, max(len(self.rows), size * max(size, self.k)))

    def _fitted_at(self, values: np.ndarray) -> np.ndarray:
        """Predict each row as the intercept of a polynomial fitted to its k neighbours, with
        tricube weights.
        """
        to_all = in_order_of_points(self._points.squared_distances(values))
        near = np.argpartition(to_all, self.k - 1, axis=1)[:, : self.k]
        ways = np.clip(self.rows[near] - values[:, None].astype(float), -30, 30)
        distances = np.linalg.norm(ways, axis=2)
        weights = (1 - (distances / (1.05 * distances.max(axis=1, keepdims=True) + 1e-9)) ** 3) ** 3
        weights *= self.weights[near]
        powers = [ways**power for power in range(1, self.degree + 1)]
        design = np.concatenate([np.ones((*near.shape, 1)), *powers], axis=2)
        weighted = design.mT * weights[:, None]
        system = weighted @ design
        slopes = np.arange(1, design.shape[2])
        system[:, slopes, slopes] += self.ridge + 1e-10 * system[:, slopes, slopes]
        return np.linalg.solve(system, weighted @ self.targets[near][..., None])[:, 0]
