"""A wide sparse matrix as a few dense columns: its fullest ones, its topics, and its scores."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from automl.tables.frames import as_frame
from automl.tables.text.parts import SCORE, TOPIC, numbered
from automl.tables.text.topics import MOST_TOPICS, main_axes
from game.anonymity import LEAST_SEEN
from game.errors import InputError
from game.fitted.base import form

_NARROW, _SMALL = 1000, 8_000_000
"""A matrix of so few columns, or cells, is made dense."""
_FEWEST_KEPT, _MOST_KEPT, _KEPT_CELLS, _MOST_READ = 16, 200, 3_000_000, 200_000
_TOPIC_ROWS, _TOPIC_COLUMNS = 5000, 5000
_WIDEST_UNIT = 3


def is_wide_and_sparse(table: Any) -> bool:
    return (
        sparse.issparse(table)
        and table.ndim == 2
        and table.shape[1] > max(_NARROW, _SMALL / (table.shape[0] or 1))
    )


def kept_count(rows: int) -> int:
    return int(np.clip(_KEPT_CELLS // max(1, rows), _FEWEST_KEPT, _MOST_KEPT))


def _columns(matrix: sparse.csr_array, wanted: np.ndarray) -> sparse.csr_array:
    """Return these columns. Indexing would take an array as long as the matrix is wide."""
    is_wanted = (places := pd.Index(wanted).get_indexer(pd.Index(matrix.indices.astype(np.int64)))) >= 0
    starts = np.append(0, is_wanted.cumsum())[matrix.indptr]
    return sparse.csr_array((matrix.data[is_wanted], places[is_wanted], starts), (matrix.shape[0], len(wanted)))


def _commonest(codes: np.ndarray, most: int) -> np.ndarray:
    distinct, counts = np.unique(codes, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[: min(most, int((counts >= LEAST_SEEN).sum()))]].astype(
        np.int64
    )


def _canonical(table: Any) -> sparse.csr_array:
    if isinstance(table, str | Path):
        raise InputError(
            f"The model has learned from a sparse matrix, unlike {table}; give a matrix in Python."
        )
    matrix = sparse.csr_array(table if sparse.issparse(table) else as_frame(table)[0], dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


@form("condenser")
class Condenser:
    width: int
    kept: np.ndarray
    """These columns are passed on as they are."""
    read: np.ndarray
    """Topics and scores read these columns, fullest first, each times its factor."""
    factors: np.ndarray
    axes: np.ndarray
    """The topics have a row for each of the first of those."""
    weights: np.ndarray
    bias: np.ndarray

    @staticmethod
    def of(table: Any) -> "Condenser":
        """Return a condenser without scores, which knows nothing of the target."""
        matrix = _canonical(table)
        (rows, width), read = matrix.shape, _commonest(matrix.indices[np.isfinite(matrix.data)], _MOST_READ)
        design = _columns(matrix, read)
        design.data[~np.isfinite(design.data)] = 0
        if not len(read):
            raise InputError("No column of the sparse matrix has a value in two rows; give more rows.")
        # Columns keep their sizes, such as a term's rarity, unless those are so unlike that they must be units.
        usual = (design.power(2).sum(axis=0) / (design != 0).sum(axis=0)) ** 0.5
        factors = usual.clip(np.median(usual) / _WIDEST_UNIT, np.median(usual) * _WIDEST_UNIT) / usual
        factors /= (design.power(2).sum(axis=0) @ factors**2 / rows) ** 0.5
        sample = design[np.random.default_rng(0).permutation(rows)[:_TOPIC_ROWS], :][:, :_TOPIC_COLUMNS]
        axes = main_axes(sparse.csr_array(sample * factors[:_TOPIC_COLUMNS], dtype=np.float32), MOST_TOPICS)
        kept = np.sort(read[: kept_count(rows)])
        return Condenser(width, kept, read, factors, axes, np.zeros((len(read), 0), np.float32), np.zeros(0))

    @property
    def unscored(self) -> "Condenser":
        return replace(self, weights=self.weights[:, :0], bias=self.bias[:0])

    @property
    def score_names(self) -> tuple[str, ...]:
        return numbered(SCORE, len(self.bias))

    def design(self, matrix: sparse.csr_array) -> sparse.csr_array:
        design = _columns(matrix, self.read)
        scaled = np.nan_to_num(design.data, posinf=0, neginf=0) * self.factors[design.indices]
        design.data = scaled.clip(-1e9, 1e9).astype(np.float32)
        return design

    def checked(self, table: Any, source: str, reader: str = "the model") -> sparse.csr_array:
        if (matrix := _canonical(table)).shape[-1] != self.width:
            expected = f"{reader} is expecting {self.width} features as input"
            raise InputError(
                f"{source} has {matrix.shape[-1]} features, but {expected}; give the same columns."
            )
        return matrix

    def frame(self, matrix: sparse.csr_array) -> pd.DataFrame:
        design, kept = self.design(matrix), _columns(matrix, self.kept)
        parts = kept.toarray(), design[:, : len(self.axes)] @ self.axes, design @ self.weights + self.bias
        names = [*(f"x{each}" for each in self.kept), *numbered(TOPIC, self.axes.shape[1]), *self.score_names]
        return pd.DataFrame(np.hstack(parts), columns=names, copy=False)
