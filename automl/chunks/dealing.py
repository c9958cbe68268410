"""Every row, or group, draws a lot by hash. A chunk, a holdout and a sample are each a range of lots."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from automl.chunks.piles import Piles, write_piles
from automl.chunks.screening import screened_piles
from automl.chunks.sparse_rows import dealt_sparse
from automl.notes import warn
from automl.tables.examples import Examples
from automl.tables.given import Given
from automl.tables.schema import Schema
from automl.tables.survey import Survey
from automl.tables.target import Target
from automl.validation.screening import Screen, screened, warn_of_identifiers
from game.chunks import DealtRows, lots_of
from game.dataset import Dataset
from game.shape import Shape

_HEAD_ROWS = 1000


@dataclass(frozen=True)
class Dealt:
    schema: Schema
    target: Target
    shape: Shape
    rows: DealtRows
    target_range: tuple[float, float]


def dealt(given: Given, seed: int, folder: Path, until: float) -> Dealt:
    """Return the table with its lots. Files are read in one pass, which ends at `until` if it has not before.

    Identifiers are left out and the copies of a row share a lot.
    """
    if screens and given.streams and sparse.issparse(given.table):
        return Dealt(*dealt_sparse(given, target_for, seed))
    if given.streams:
        return _dealt_to_files(given, seed, folder, until)
    examples = given.whole()
    prepared = examples.prepared(given.target_for)
    if not given.released:
        prepared, _ = screened(examples, prepared, given.like)
    data = prepared.data
    lots = lots_of(examples.keys[prepared.kept] if data.groups is None else data.groups, seed)
    return Dealt(
        prepared.schema,
        prepared.target,
        data.shape,
        _InMemory(data, lots),
        (data.target.min(), data.target.max()),
    )


@dataclass(frozen=True, eq=False)
class _InMemory:
    data: Dataset
    lots: np.ndarray

    def between(self, lots: range) -> Dataset:
        return replace(
            self.data.take(np.flatnonzero((self.lots >= lots.start) & (self.lots < lots.stop))), row_key=b""
        )


def _dealt_to_files(given: Given, seed: int, folder: Path, until: float) -> Dealt:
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

    write_piles(frames(), folder)
    schema, target, extremes = survey.conclude(given.target_for)
    piles = Piles(folder, schema, target)
    if not given.released:
        piles, names = screened_piles(piles, survey.rows, Screen.of(heads[0], given.like), seed)
        warn_of_identifiers(names, heads[0], schema)
    empty = Dataset(np.empty((0, len(piles.schema.columns))), piles.schema.columns, np.empty(0), target.classes)
    return Dealt(
        piles.schema, target, replace(empty.shape, rows=survey.rows, lowest_target=extremes[0]), piles, extremes
    )


def _bookkeeping(examples: Examples, kept: np.ndarray, seed: int) -> dict[str, pd.Series | np.ndarray]:
    columns = {"answer": examples.answers[kept], "place": examples.frame.index[kept].to_numpy()}
    columns |= {} if examples.row_weights is None else {"weight": examples.row_weights[kept]}
    columns |= {} if examples.groups is None else {"family": examples.keys[kept]}
    columns |= {} if examples.moments is None else {"moment": examples.moments[kept]}
    return columns | {"lot": lots_of(examples.keys[kept], seed)}
