"""The rows of a table as the cells of a sparse matrix, whose two axes are the levels of two keys."""

import numpy as np
from scipy.sparse import csr_array

_POWER_STEPS = 3


class Cells:
    """Lays out any value for each row as a sparse matrix. Rows with the same two levels add up."""

    def __init__(self, left: np.ndarray, right: np.ndarray, shape: tuple[int, int]) -> None:
        self._shape = shape
        # With each row's position in its low bits, a plain sort is stable, and faster than an argsort.
        shift = len(left).bit_length()
        self._order = np.sort((left.astype(np.int64) << shift) | np.arange(len(left))) & ((1 << shift) - 1)
        self._columns = right[self._order].astype(np.int32)
        self._starts = np.append(0, np.bincount(left, minlength=shape[0]).cumsum()).astype(np.int32)

    def matrix(self, values: np.ndarray) -> csr_array:
        return csr_array((values.astype(np.float32)[self._order], self._columns, self._starts), self._shape)

    def leading_vectors(
        self, values: np.ndarray, weights: np.ndarray, rank: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return coordinates for the levels of both keys, in which the matrix of `values` varies most.

        This is a truncated SVD by subspace iteration. As in correspondence analysis, each level is first
        divided by the root of its total weight, so that common levels do not decide alone. That total is raised
        by the mean one, which keeps rare levels from doing so. Each coordinate has a mean square of one.
        """
        matrix, masses = self.matrix(values), self.matrix(weights)
        left_scale, right_scale = (_inverse_root(masses.sum(axis=axis)) for axis in (1, 0))
        right = rng.standard_normal((self._shape[1], rank), np.float32)
        for _ in range(_POWER_STEPS):
            left = _orthonormal(left_scale * (matrix @ (right_scale * right)))
            right = _orthonormal(right_scale * (matrix.T @ (left_scale * left)))
        return _of_unit_size(left_scale * left), _of_unit_size(right_scale * right)


def _inverse_root(totals: np.ndarray) -> np.ndarray:
    return ((totals + (totals.mean() or 1)) ** -0.5).astype(np.float32)[:, None]


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.qr(vectors)[0]


def _of_unit_size(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.square(vectors).mean(axis=0))
