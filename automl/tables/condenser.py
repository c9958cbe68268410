"""Reduces a wide sparse matrix to a few dense columns.

They are the columns with most non-zero values, truncated SVD components (topics), and ridge predictions of the
target (scores).
"""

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

_NARROW = 1000
"""A sparse matrix with at most this many columns is made dense instead of being reduced."""
_SMALL = 8_000_000
"""A sparse matrix with at most this many cells, zeros included, is made dense instead of being reduced."""
_FEWEST_KEPT = 16
_MOST_KEPT = 200
_KEPT_CELLS = 3_000_000
"""The number of cells, over all rows, that the sparse columns which are passed on unchanged should take."""
_MOST_READ = 200_000
"""The most columns of a sparse matrix that the ridge regressions use."""
_LEAST_SHARE_BEYOND = 0.02
"""Topics and scores are made only if this share of the rows has an entry in a column that is not passed on."""
_TOPIC_ROWS = 5000
_TOPIC_COLUMNS = 5000
_WIDEST_UNIT = 3
"""A sparse column is rescaled if its typical value differs from the median column's by over this factor."""


def is_wide_and_sparse(table: Any) -> bool:
    return (
        sparse.issparse(table)
        and table.ndim == 2
        and table.shape[1] > max(_NARROW, _SMALL / (table.shape[0] or 1))
    )


def kept_count(rows: int) -> int:
    """Return how many columns of a sparse matrix with this many rows are passed on unchanged."""
    return int(np.clip(_KEPT_CELLS // max(1, rows), _FEWEST_KEPT, _MOST_KEPT))


def has_little_beyond(design: sparse.csr_array, kept: int) -> bool:
    """Return whether hardly any row has an entry beyond the first `kept` columns, which learners see anyway.

    Topics and scores would then add nothing, and do harm. Topics would be sums of those columns, so a linear
    model's weights on both could cancel until a new row has an extreme value. And a learner could subtract a
    linear model of those columns from a score: what is left tells of the targets of the row's own fold.
    """
    rows_beyond = np.count_nonzero(np.diff(design[:, kept:].indptr))
    return rows_beyond < _LEAST_SHARE_BEYOND * design.shape[0]


def _columns(matrix: sparse.csr_array, wanted: np.ndarray) -> sparse.csr_array:
    """Return the `wanted` columns of a sparse matrix. SciPy's indexing would need memory for every column."""
    places = pd.Index(wanted).get_indexer(pd.Index(matrix.indices.astype(np.int64)))
    is_wanted = places >= 0
    starts = np.append(0, is_wanted.cumsum())[matrix.indptr]
    return sparse.csr_array((matrix.data[is_wanted], places[is_wanted], starts), (matrix.shape[0], len(wanted)))


def _commonest(codes: np.ndarray, most: int) -> np.ndarray:
    """Return up to `most` of the codes that occur at least twice, the most frequent first."""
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
    """A fitted reduction of a wide sparse matrix to a few dense columns that any learner can use.

    The output has the fullest columns unchanged, then truncated SVD components, and then ridge predictions of
    the target.
    """

    width: int
    kept: np.ndarray
    """The indices of the sparse matrix's columns that are passed on unchanged."""
    read: np.ndarray
    """The indices of the columns that the SVD and the ridge models use, by falling non-zero count."""
    factors: np.ndarray
    """The factor by which each of the columns in `read` is scaled before the SVD and the ridge models."""
    axes: np.ndarray
    """The SVD's projection matrix: a column for each component, and a row for each leading column of `read`."""
    weights: np.ndarray
    bias: np.ndarray

    @staticmethod
    def of(table: Any, always_has_topics: bool) -> "Condenser":
        """Fit a condenser to a sparse matrix without using the target, so that it has no ridge models yet.

        Unless `always_has_topics`, which an earlier run needs, there are none if the columns that are passed
        on unchanged hold nearly all of the matrix.
        """
        matrix = _canonical(table)
        rows, width = matrix.shape
        read = _commonest(matrix.indices[np.isfinite(matrix.data)], _MOST_READ)
        design = _columns(matrix, read)
        design.data[~np.isfinite(design.data)] = 0
        if not len(read):
            raise InputError("No column of the sparse matrix has a value in two rows; give more rows.")
        # Columns keep their relative scales, which may carry meaning as an IDF does. Only scales that differ
        # so much that they must come from different units are evened out.
        usual = (design.power(2).sum(axis=0) / (design != 0).sum(axis=0)) ** 0.5
        factors = usual.clip(np.median(usual) / _WIDEST_UNIT, np.median(usual) * _WIDEST_UNIT) / usual
        factors /= (design.power(2).sum(axis=0) @ factors**2 / rows) ** 0.5
        kept = np.sort(read[: kept_count(rows)])
        axes = np.zeros((len(kept), 0), np.float32)
        if always_has_topics or not has_little_beyond(design, len(kept)):
            sample = design[np.random.default_rng(0).permutation(rows)[:_TOPIC_ROWS], :][:, :_TOPIC_COLUMNS]
            scaled = sparse.csr_array(sample * factors[:_TOPIC_COLUMNS], dtype=np.float32)
            axes = main_axes(scaled, MOST_TOPICS)
        return Condenser(width, kept, read, factors, axes, np.zeros((len(read), 0), np.float32), np.zeros(0))

    @property
    def unscored(self) -> "Condenser":
        return replace(self, weights=self.weights[:, :0], bias=self.bias[:0])

    @property
    def score_names(self) -> tuple[str, ...]:
        return numbered(SCORE, len(self.bias))

    def design(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Return the scaled sparse columns that the SVD and the ridge models take, with NaN and inf as 0."""
        design = _columns(matrix, self.read)
        scaled = np.nan_to_num(design.data, posinf=0, neginf=0) * self.factors[design.indices]
        design.data = scaled.clip(-1e9, 1e9).astype(np.float32)
        return design

    def checked(self, table: Any, source: str, reader: str = "the model") -> sparse.csr_array:
        """Return the table as a CSR matrix, or raise an error if it has another width than in training."""
        matrix = _canonical(table)
        if matrix.shape[-1] != self.width:
            expected = f"{reader} is expecting {self.width} features as input"
            raise InputError(
                f"{source} has {matrix.shape[-1]} features, but {expected}; give the same columns."
            )
        return matrix

    def frame(self, matrix: sparse.csr_array) -> pd.DataFrame:
        design = self.design(matrix)
        kept = _columns(matrix, self.kept)
        parts = kept.toarray(), design[:, : len(self.axes)] @ self.axes, design @ self.weights + self.bias
        names = [*(f"x{each}" for each in self.kept), *numbered(TOPIC, self.axes.shape[1]), *self.score_names]
        return pd.DataFrame(np.hstack(parts), columns=names, copy=False)
