"""Fitting a sparse matrix in chunks: the matrix stays sparse, and only one chunk at a time is made dense."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from automl.tables.frames import as_frame
from automl.tables.inputs import FitInputs
from automl.tables.reading import Reading
from automl.tables.schema import Schema
from automl.tables.survey import Survey
from automl.tables.target import Target
from automl.tables.target_inference import target_for
from automl.validation.copies import merged_groups, warn_of_copies
from automl.validation.repeats import repeated_rows
from game.chunks import buckets_of
from game.dataset import Dataset, number_columns
from game.shape import Shape

_DIGEST_COLUMNS = 12


@dataclass(frozen=True, eq=False)
class SparseRows:
    matrix: Any
    schema: Schema
    roles: Dataset
    """A dataset without input columns, which holds the targets, weights, groups and times of the matrix's rows.
    """
    buckets: np.ndarray

    def between(self, buckets: range) -> Dataset:
        rows = np.flatnonzero((self.buckets >= buckets.start) & (self.buckets < buckets.stop))
        values = self._encoded(self.matrix[rows])
        return replace(self.roles.take(rows), values=values, columns=self.schema.columns, row_key=b"")

    def _encoded(self, matrix: Any) -> np.ndarray:
        schema = self.schema
        is_whole = matrix.shape[1] == len(schema.names)
        if is_whole and all(field.kind == "number" for field in schema.fields):
            # A frame of thousands of columns takes seconds to encode, however few its rows.
            matrix = matrix[:, [column.place[0] for column in schema.columns if column.place]].astype(float)
            matrix.data[np.isinf(matrix.data)] = np.nan
            return matrix.toarray(order="C")
        return schema.encode(schema.matched(as_frame(matrix)[0], not is_whole, "X"))


def partitioned_sparse(
    given: FitInputs, seed: int
) -> tuple[Schema, Target, Shape, SparseRows, tuple[float, float]]:
    """Assign the rows of a sparse matrix to hash buckets, so that it can be fitted in chunks.

    Returns the schema, the target, the shape, the partitioned rows and the range of the target's values. Exact
    duplicates of a row are put in one group, and so in one bucket.
    """
    survey = Survey()
    parts = []
    # Surveying every column of every batch is slow. So the targets, weights and groups are read beside a dummy
    # matrix of one column, unless they are columns of the real matrix.
    named = (given.answers, given.weights, given.groups, given.target)
    has_roles = given.time_column is not None or given.exposure is not None
    is_apart = not has_roles and not any(isinstance(each, str) for each in named)
    counter = sparse.csr_array(np.arange(given.table.shape[0])[:, None] % 2.0)
    narrow = replace(given, table=counter, ignore=(), like=None, reading=Reading())
    for examples in (narrow if is_apart else given).in_batches():
        survey.add(examples)
        parts.append(
            (examples.answers, examples.weighed, examples.keys, examples.row_weights, examples.moments)
        )
    schema, target, extremes = survey.conclude(given.target_for)
    schema = _schema(given) if is_apart else schema
    answers, *others = zip(*parts, strict=True)
    codes = np.concatenate([target.encode(each) for each in answers])
    weighed, keys, weights, times = (None if each[0] is None else np.concatenate(each) for each in others)
    assert weighed is not None and keys is not None
    kept = weighed & target.loss.is_known(codes)
    matrix = given.table.tocsr()[kept]
    roles = Dataset(
        np.empty((kept.sum(), 0)),
        (),
        codes[kept].astype(target.loss.target_dtype),
        target.classes,
        weights=None if weights is None else weights[kept],
        groups=None if given.groups is None else keys[kept],
        times=None if times is None else times[kept],
    )
    originals = _originals(matrix, roles, given.version.earlier_cells_and_checks)
    if originals is not None:
        warn_of_copies(originals)
        roles = replace(roles, groups=merged_groups(roles.groups, originals))
    keys = keys[kept] if roles.groups is None else roles.groups
    rows = SparseRows(matrix, schema, roles, buckets_of(keys, seed))
    return schema, target, replace(roles, columns=schema.columns).shape, rows, extremes


def _schema(given: FitInputs) -> Schema:
    """Infer the schema of a sparse matrix quickly, from a summary of only three rows.

    The rows hold each column's maximum, its minimum, and a missing value if the column has one.
    """
    matrix = sparse.csc_array(given.table, dtype=float, copy=True)
    nan_if_missing = (matrix * 0).sum(axis=0)
    matrix.data[~np.isfinite(matrix.data)] = 0
    greatest, least = (each.toarray().ravel() for each in (matrix.max(axis=0), matrix.min(axis=0)))
    rows = sparse.csr_array(np.array([greatest, least, least + nan_if_missing]))
    survey = Survey()
    survey.add(replace(given, table=rows, answers=np.array([2.5, 1.5, 0.5]), weights=None, groups=None).whole())
    return survey.conclude(target_for("regression"))[0]


def _originals(matrix: Any, roles: Dataset, as_version_2: bool) -> np.ndarray | None:
    """Return for each row the position of its first duplicate, or None if chance explains the repeated rows.

    Rows are compared by a few random weighted sums of their columns, which are equal for equal rows.
    """
    columns = np.arange(matrix.shape[1])
    count = min(_DIGEST_COLUMNS, matrix.shape[1])
    sums = sparse.csr_array((np.random.default_rng(0).random(len(columns)), (columns, columns % count)))
    digest = replace(roles, values=(matrix @ sums).toarray(), columns=number_columns("sum", count))
    return repeated_rows(digest, np.zeros(count, dtype=bool), as_version_2)
