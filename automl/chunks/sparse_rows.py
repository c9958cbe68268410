"""A sparse matrix that stays sparse in memory, and of which one range of buckets is made dense at a time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from automl.tables.frames import as_frame
from automl.tables.inputs import FitInputs
from automl.tables.schema import Schema
from automl.tables.survey import Survey
from automl.tables.target import Target
from game.chunks import buckets_of
from game.dataset import Dataset
from game.shape import Shape

_LEAST_TELLING_CELLS = 3
"""Rows with fewer cells that are not zero may well be equal by chance."""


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

    Without groups, exact copies share a bucket.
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
    keys = keys[kept]
    if given.groups is None:
        hashes = matrix.astype(float) @ np.random.default_rng(0).random(matrix.shape[1])
        telling = (np.diff(matrix.indptr) >= _LEAST_TELLING_CELLS) & np.isfinite(hashes)
        keys = np.where(telling, hashes.view(np.int64), keys)
    rows = SparseRows(matrix, schema, roles, buckets_of(keys, seed))
    return (
        schema,
        target,
        replace(rows.between(range(0)).shape, rows=len(roles), lowest_target=extremes[0]),
        rows,
        extremes,
    )
