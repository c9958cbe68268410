"""A sparse matrix that stays sparse in memory, and of which one range of buckets is made dense at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from automl.tables.frames import as_frame
from automl.tables.inputs import FitInputs
from automl.tables.schema import Schema
from automl.tables.survey import Survey
from automl.tables.target import Target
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
    """The answers, weights, groups and times of the matrix's rows, without their values."""
    buckets: np.ndarray

    def between(self, buckets: range) -> Dataset:
        rows = np.flatnonzero((self.buckets >= buckets.start) & (self.buckets < buckets.stop))
        frame, _ = as_frame(self.matrix[rows])
        values = self.schema.encode(self.schema.matched(frame, frame.shape[1] != len(self.schema.names), "X"))
        return replace(self.roles.take(rows), values=values, columns=self.schema.columns, row_key=b"")


def partitioned_sparse(
    given: FitInputs, seed: int
) -> tuple[Schema, Target, Shape, SparseRows, tuple[float, float]]:
    """Return the schema, the target, the shape, the rows and the target's range.

    Exact copies become groups.
    """
    survey, parts = Survey(), []
    for examples in given.in_batches():
        survey.add(examples)
        parts.append(
            (examples.answers, examples.weighed, examples.keys, examples.row_weights, examples.moments)
        )
    schema, target, extremes = survey.conclude(given.target_for)
    answers, *others = zip(*parts, strict=True)
    codes = np.concatenate([target.encode(each) for each in answers])
    weighed, keys, weights, times = (None if each[0] is None else np.concatenate(each) for each in others)
    assert weighed is not None and keys is not None
    kept = weighed & (codes >= (0 if target.classes else -np.inf))
    matrix = given.table.tocsr()[kept]
    roles = Dataset(
        np.empty((kept.sum(), 0)),
        (),
        codes[kept].astype(int if target.classes else float),
        target.classes,
        weights=None if weights is None else weights[kept],
        groups=None if given.groups is None else keys[kept],
        times=None if times is None else times[kept],
    )
    if (originals := _originals(matrix, roles)) is not None:
        warn_of_copies(originals)
        roles = replace(roles, groups=merged_groups(roles.groups, originals))
    keys = keys[kept] if roles.groups is None else roles.groups
    rows = SparseRows(matrix, schema, roles, buckets_of(keys, seed))
    return (
        schema,
        target,
        replace(rows.between(range(0)).shape, rows=len(roles), lowest_target=extremes[0]),
        rows,
        extremes,
    )


def _originals(matrix: Any, roles: Dataset) -> np.ndarray | None:
    """Return each row's first copy, from a few random sums of columns, which are equal where those are."""
    columns, count = np.arange(matrix.shape[1]), min(_DIGEST_COLUMNS, matrix.shape[1])
    sums = sparse.csr_array((np.random.default_rng(0).random(len(columns)), (columns, columns % count)))
    digest = replace(roles, values=(matrix @ sums).toarray(), columns=number_columns("sum", count))
    return repeated_rows(digest, np.zeros(count, dtype=bool))
