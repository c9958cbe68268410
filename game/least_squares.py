"""A weighted least-squares problem, prepared for methods that score every column by one matrix product."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

TINY = 1e-6
"""A sum of squares below this counts as zero. Encoded inputs and standardised targets are of order one."""


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Inputs and targets that are centred and multiplied by the roots of the rows' weights.

    So a plain sum of squares over these rows is the weighted one, and no intercept is needed.
    """

    inputs: np.ndarray
    targets: np.ndarray
    """A column for each output, such as a class."""
    input_means: np.ndarray
    target_means: np.ndarray
    rows: float
    """The effective number of rows under the weights (Kish), which the weights are scaled to add up to."""

    @staticmethod
    def of(inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> "LeastSquares":
        shares = (weights / weights.sum()).astype(np.float32)
        rows = 1 / float(shares @ shares)
        input_means, target_means = shares @ inputs, shares @ targets
        roots = np.sqrt(rows * shares)[:, None]
        centred = inputs - input_means
        if np.ptp(weights):
            centred *= roots
        centred_targets = ((targets - target_means) * roots).astype(np.float32)
        return LeastSquares(centred, centred_targets, input_means, target_means, rows)

    @cached_property
    def input_squares(self) -> np.ndarray:
        """Each input's sum of squares."""
        return np.einsum("ij,ij->j", self.inputs, self.inputs)

    @cached_property
    def target_squares(self) -> float:
        """The sum of squares of all targets together."""
        return squared_norm(self.targets)

    @cached_property
    def products(self) -> np.ndarray:
        """The inner product of each input (in rows) with each target (in columns)."""
        return self.products_with(self.targets)

    @cached_property
    def outputs(self) -> float:
        """The effective number of independent targets, which is K - 1 for K classes of equal size."""
        return max(1.0, self.target_squares**2 / max(squared_norm(self.targets.T @ self.targets), TINY))

    def products_with(self, vectors: np.ndarray) -> np.ndarray:
        """Return the inner product of each input (in rows) with each column of `vectors`."""
        return (vectors.astype(np.float32).T @ self.inputs).T

    def marginal_gains(self) -> np.ndarray:
        """Return the share of the targets' sum of squares that each input explains by itself."""
        explained = row_squares(self.products) / np.maximum(self.input_squares, TINY)
        return explained / max(self.target_squares, TINY)


def squared_norm(array: np.ndarray) -> float:
    return float(np.square(array, dtype=float).sum())


def row_squares(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", matrix, matrix)
