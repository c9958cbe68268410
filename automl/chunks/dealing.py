"""Every row, or group, draws a lot by hash. A chunk, a holdout and a sample are each a range of lots."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.examples import Examples, TargetFor
from automl.tables.files.duck import connect, pattern_for
from automl.tables.given import Given
from automl.tables.schema import Schema
from automl.tables.survey import Survey
from automl.tables.target import Target
from game.chunks import LOTS, DealtRows, lots_of
from game.dataset import Dataset
from game.shape import Shape

_PILES = 32
"""Temporary folders, each for a range of lots, so that a chunk is read from few files."""
_CELLS_PER_WRITE = 8_000_000


@dataclass(frozen=True)
class Dealt:
    schema: Schema
    target: Target
    shape: Shape
    rows: DealtRows


def dealt(given: Given, target_for: TargetFor, seed: int, folder: Path, until: float) -> Dealt:
    """From files, in one pass that ends at `until` if it has not before."""
    if given.streams:
        return _dealt_to_files(given, target_for, seed, folder, until)
    examples = given.whole()
    prepared = examples.prepared(target_for)
    rows = _InMemory(prepared.data, lots_of(examples.keys[prepared.kept], seed))
    return Dealt(prepared.schema, prepared.target, prepared.data.shape, rows)


@dataclass(frozen=True, eq=False)
class _InMemory:
    data: Dataset
    lots: np.ndarray

    def between(self, lots: range) -> Dataset:
        return replace(
            self.data.take(np.flatnonzero((self.lots >= lots.start) & (self.lots < lots.stop))), row_key=b""
        )


@dataclass(frozen=True)
class _InFiles:
    folder: Path
    schema: Schema
    target: Target

    def between(self, lots: range) -> Dataset:
        piles = range(lots.start * _PILES // LOTS, (lots.stop - 1) * _PILES // LOTS + 1)
        files = [file for pile in piles for file in self.folder.glob(f"pile={pile}/*.parquet")]
        files = files or [next(self.folder.glob("*/*.parquet"))]  # Any file gives the columns, and no row.
        with connect() as connection:
            frame = connection.execute(
                "FROM read_parquet(?, union_by_name = true, hive_partitioning = false)"
                " WHERE lot >= ? AND lot < ?",
                [list(map(pattern_for, files)), lots.start, lots.stop],
            ).df()
        codes = self.target.encode(frame["answer"])
        order = np.argsort(frame["place"].to_numpy())
        order = order[codes[order] >= (0 if self.target.classes else -np.inf)]
        inputs = frame[[f"c{place}" for place in range(len(self.schema.names))]].set_axis(
            self.schema.names, axis=1
        )
        weights, groups, times = (
            frame[name].to_numpy()[order] if name in frame else None for name in ("weight", "family", "moment")
        )
        classes = self.target.classes
        target = codes[order].astype(int if classes else float)
        return Dataset(
            self.schema.encode(inputs)[order], self.schema.columns, target, classes, weights, groups, times
        )


def _dealt_to_files(given: Given, target_for: TargetFor, seed: int, folder: Path, until: float) -> Dealt:
    survey, waiting, places = Survey(), [], dict[str, int]()
    for number, examples in enumerate(given.in_batches()):
        if number and time.monotonic() > until:
            warn(f"Only the first {survey.rows:,} rows could be read in time; give more for all.")
            break
        kept, columns = survey.add(examples)
        if columns:
            numbered = {f"c{places.setdefault(name, len(places))}": column for name, column in columns.items()}
            waiting.append(pd.DataFrame(numbered | _bookkeeping(examples, kept, seed), copy=False))
        if sum(frame.size for frame in waiting) > _CELLS_PER_WRITE:
            _write(waiting, folder)
    _write(waiting, folder)
    schema, target, lowest = survey.conclude(target_for)
    empty = Dataset(np.empty((0, len(schema.columns))), schema.columns, np.empty(0), target.classes)
    return Dealt(
        schema,
        target,
        replace(empty.shape, rows=survey.rows, lowest_target=lowest),
        _InFiles(folder, schema, target),
    )


def _bookkeeping(examples: Examples, kept: np.ndarray, seed: int) -> dict[str, pd.Series | np.ndarray]:
    lots = lots_of(examples.keys[kept], seed)
    columns = {"answer": examples.answers[kept], "place": examples.frame.index[kept].to_numpy()}
    columns |= {} if examples.row_weights is None else {"weight": examples.row_weights[kept]}
    columns |= {} if examples.groups is None else {"family": examples.keys[kept]}
    columns |= {} if examples.moments is None else {"moment": examples.moments[kept]}
    return columns | {"lot": lots, "pile": lots * _PILES // LOTS}


def _write(waiting: list[pd.DataFrame], folder: Path) -> None:
    """Empties `waiting`."""
    if not waiting:
        return
    frame = pd.concat(waiting, ignore_index=True)
    waiting.clear()
    with connect() as connection:
        connection.register("waiting", frame)
        options = "FORMAT parquet, COMPRESSION uncompressed, PARTITION_BY pile, APPEND"
        connection.execute(f"COPY waiting TO ? ({options})", [str(folder)])
