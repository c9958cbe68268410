"""Partitioning a large table by hashing each row, or each group of rows, to one of many buckets.

A chunk, a holdout or a random sample is then just a range of buckets.
"""

import math
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from automl.chunks.checks import checked_shards
from automl.chunks.shards import Shards, write_shards
from automl.chunks.sparse_rows import partitioned_sparse
from automl.notes import warn
from automl.tables.examples import Examples
from automl.tables.files.reader import TableFile
from automl.tables.files.sampling import WHOLE, Sample, TooSlowError
from automl.tables.inputs import FitInputs
from automl.tables.schema import Schema
from automl.tables.survey import Survey
from automl.tables.target import Target
from automl.validation.folds import SplitTable
from automl.validation.preparing import checked_rows
from automl.validation.table_checks import TableChecks, warn_of_identifiers
from automl.validation.text_scores import with_text_scores
from game.chunks import PartitionedRows, buckets_of
from game.dataset import Dataset
from game.shape import Shape

_HEAD_ROWS = 1000
_TIMED_ATTEMPTS = 2
_CHECKING_SPAN = 1.3
"""The time for reading a file and grouping its duplicate rows, as a multiple of the time allowed for reading.
"""


@dataclass(frozen=True)
class Partitioned:
    schema: Schema
    target: Target
    shape: Shape
    rows: PartitionedRows
    target_range: tuple[float, float]
    sample: Sample = WHOLE
    """The random sample of the file's rows that was read, which is the whole file if there was time for it."""


def partitioned(
    given: FitInputs,
    seed: int,
    folder: Path,
    until: float,
    text_seconds: float = math.inf,
    sample: Sample | None = None,
    most: Sample = WHOLE,
) -> Partitioned:
    """Read the table, and assign each row to a hash bucket, so that it can be fitted in chunks.

    A streamed file is copied to `folder`. If it cannot be read by the clock reading `until`, a random sample is
    read instead. No more than the sample `most` is read in any case. A resumed run passes the `sample` that it
    began with. Identifier columns are dropped, and duplicate rows go to the same bucket.
    """
    if given.streams and sparse.issparse(given.table):
        return Partitioned(*partitioned_sparse(given, seed))
    if given.streams and not given.sample:
        return _partitioned_to_files(given, seed, folder, until, text_seconds, sample, most)
    examples, prepared, _ = checked_rows(given, text_seconds)
    if given.version.checks_and_scores:
        prepared = with_text_scores(SplitTable(prepared), examples, None, text_seconds).prepared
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


@dataclass(frozen=True)
class _Read:
    """The result of one pass over a file: the sample, column statistics, the first rows and the time."""

    sample: Sample
    survey: Survey
    head: Examples
    seconds: float


def _read_once(
    given: FitInputs, file: TableFile, sample: Sample, seed: int, folder: Path, until: float
) -> _Read:
    """Copy a sample of the file's rows to Parquet shards in `folder`, and collect column statistics."""
    survey = Survey()
    places: dict[str, int] = {}
    heads: list[Examples] = []

    def frames() -> Iterator[pd.DataFrame]:
        for examples in given.sampled(file, sample, until):
            if not heads:
                heads.append(replace(examples, frame=examples.frame.head(_HEAD_ROWS).copy()))
            kept, columns = survey.add(examples)
            if columns:
                numbered = {f"c{places.setdefault(name, len(places))}": each for name, each in columns.items()}
                yield pd.DataFrame(numbered | _bookkeeping(examples, kept, seed), copy=False)

    start = time.monotonic()
    write_shards(frames(), folder, given.threads)
    return _Read(sample, survey, heads[0], time.monotonic() - start)


def _read_in_time(
    given: FitInputs, file: TableFile, seed: int, folder: Path, until: float, sample: Sample
) -> _Read:
    """Copy the sample's rows to shards; if that would not finish by `until`, start again with a smaller one.

    The rows of an abandoned attempt are discarded. They come from the start of the file, which may be sorted,
    so they are not a random sample.
    """
    for _ in range(_TIMED_ATTEMPTS):
        try:
            return _read_once(given, file, sample, seed, folder, until)
        except TooSlowError as error:
            sample = error.sample
            for shard in list(folder.glob("shard=*")):
                shutil.rmtree(shard)
    return _read_once(given, file, sample, seed, folder, math.inf)


def _partitioned_to_files(
    given: FitInputs,
    seed: int,
    folder: Path,
    until: float,
    text_seconds: float,
    sample: Sample | None,
    most: Sample,
) -> Partitioned:
    start = time.monotonic()
    with given.opened(may_sample=True) as file:
        if sample is None:
            read = _read_in_time(given, file, seed, folder, until, most)
        else:
            read = _read_once(given, file, sample, seed, folder, math.inf)
        if not read.sample.is_whole:
            found = f"{read.survey.rows:,} of {file.files.rows_to_parse(WHOLE):,} rows"
            warn(f"Only {found} could be read in time, drawn from the whole table; give more time for all.")
    schema, target, extremes = read.survey.conclude(given.target_for)
    shards = Shards(folder, schema, target, given.threads)
    rows = read.survey.rows
    if given.version.checks_and_scores:
        checks = TableChecks.of(read.head, given.like, given.version.earlier_cells_and_checks)
        end = start + _CHECKING_SPAN * (until - start)
        shards, rows, names = checked_shards(shards, rows, checks, seed, read.seconds, end)
        warn_of_identifiers(names, read.head, schema)
        shards = shards.with_text_scores(rows, text_seconds)
    schema = shards.text_scores.schema if shards.text_scores else shards.schema
    empty = Dataset(np.empty((0, len(schema.columns))), schema.columns, np.empty(0), target.classes)
    return Partitioned(
        schema,
        target,
        replace(empty.shape, rows=rows, lowest_target=extremes[0]),
        shards,
        extremes,
        read.sample,
    )


def _bookkeeping(examples: Examples, kept: np.ndarray, seed: int) -> dict[str, pd.Series | np.ndarray]:
    """Return what a shard file stores beside the inputs, for the rows that the mask `kept` selects.

    That is each row's target, position, weight, group and time, and its hash bucket under `seed`.
    """
    columns = {"answer": examples.answers[kept], "place": examples.frame.index[kept].to_numpy()}
    if examples.row_weights is not None:
        columns["weight"] = examples.row_weights[kept]
    if examples.groups is not None:
        columns["family"] = examples.keys[kept]
    if examples.moments is not None:
        columns["moment"] = examples.moments[kept]
    return columns | {"bucket": buckets_of(examples.keys[kept], seed)}
