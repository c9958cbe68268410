"""Every row, or group, draws a bucket by hash. A chunk, a holdout and a sample are each a range of buckets."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from automl.chunks.screening import screened_shards
from automl.chunks.shards import Shards, write_shards
from automl.chunks.sparse_rows import partitioned_sparse
from automl.notes import warn
from automl.tables.examples import Examples
from automl.tables.inputs import FitInputs
from automl.tables.schema import Schema
from automl.tables.survey import Survey
from automl.tables.target import Target
from automl.tables.text_limit import readable_in
from automl.validation.folds import Divided
from automl.validation.screening import Screen, screened, warn_of_identifiers
from automl.validation.text_scores import with_text_scores
from game.chunks import PartitionedRows, buckets_of
from game.dataset import Dataset
from game.shape import Shape

_HEAD_ROWS = 1000
_CHECKING_SPAN = 1.3
"""Reading and grouping copies together may take this many times what reading alone may."""


@dataclass(frozen=True)
class Partitioned:
    schema: Schema
    target: Target
    shape: Shape
    rows: PartitionedRows
    target_range: tuple[float, float]


def partitioned(
    given: FitInputs, seed: int, folder: Path, until: float, text_seconds: float = math.inf
) -> Partitioned:
    """Return the table with its buckets. Files are read in one pass, which ends by `until`.

    Identifiers are left out and the copies of a row share a bucket.
    """
    if given.streams and sparse.issparse(given.table):
        return Partitioned(*partitioned_sparse(given, seed))
    if given.streams:
        return _partitioned_to_files(given, seed, folder, until, text_seconds)
    examples = given.whole() if given.as_version_1 else readable_in(text_seconds, given.whole())
    prepared = examples.prepared(given.target_for)
    if not given.as_version_1:
        prepared, _ = screened(examples, prepared, given.like)
        prepared = with_text_scores(Divided(prepared), examples, None, text_seconds).prepared
    data = prepared.data
    buckets = buckets_of(examples.keys[prepared.kept] if data.groups is None else data.groups, seed)
    return Partitioned(
        prepared.schema,
        prepared.target,
        data.shape,
        _InMemory(data, buckets),
        (data.target.min(), data.target.max()),
    )


@dataclass(frozen=True, eq=False)
class _InMemory:
    data: Dataset
    buckets: np.ndarray

    def between(self, buckets: range) -> Dataset:
        return replace(
            self.data.take(np.flatnonzero((self.buckets >= buckets.start) & (self.buckets < buckets.stop))),
            row_key=b"",
        )


def _partitioned_to_files(
    given: FitInputs, seed: int, folder: Path, until: float, text_seconds: float
) -> Partitioned:
    survey, places, heads = Survey(), dict[str, int](), list[Examples]()

    def frames() -> Iterator[pd.DataFrame]:
        for examples in given.in_batches():
            if heads and time.monotonic() > until:
                warn(f"Only the first {survey.rows:,} rows could be read in time; give more for all.")
                return
            heads[:] = heads or [replace(examples, frame=examples.frame.head(_HEAD_ROWS).copy())]
            kept, columns = survey.add(examples)
            if columns:
                numbered = {f"c{places.setdefault(name, len(places))}": each for name, each in columns.items()}
                yield pd.DataFrame(numbered | _bookkeeping(examples, kept, seed), copy=False)

    start = time.monotonic()
    write_shards(frames(), folder)
    schema, target, extremes = survey.conclude(given.target_for)
    shards, rows = Shards(folder, schema, target), survey.rows
    if not given.as_version_1:
        screen, end = Screen.of(heads[0], given.like), start + _CHECKING_SPAN * (until - start)
        shards, rows, names = screened_shards(shards, rows, screen, seed, time.monotonic() - start, end)
        warn_of_identifiers(names, heads[0], schema)
        shards = shards.with_text_scores(rows, text_seconds)
    schema = shards.text_scores.schema if shards.text_scores else shards.schema
    empty = Dataset(np.empty((0, len(schema.columns))), schema.columns, np.empty(0), target.classes)
    return Partitioned(
        schema,
        target,
        replace(empty.shape, rows=rows, lowest_target=extremes[0]),
        shards,
        extremes,
    )


def _bookkeeping(examples: Examples, kept: np.ndarray, seed: int) -> dict[str, pd.Series | np.ndarray]:
    columns = {"answer": examples.answers[kept], "place": examples.frame.index[kept].to_numpy()}
    columns |= {} if examples.row_weights is None else {"weight": examples.row_weights[kept]}
    columns |= {} if examples.groups is None else {"family": examples.keys[kept]}
    columns |= {} if examples.moments is None else {"moment": examples.moments[kept]}
    return columns | {"bucket": buckets_of(examples.keys[kept], seed)}
