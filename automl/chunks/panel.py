"""Cuts a large panel into chunks of whole series, by a hash of each series' key.

The search runs on a sample of the chunks. Its model is then given the history of every chunk in turn.
"""

import math
import pickle
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from automl.notes import taking_notes, warn
from automl.saving import reporting_full_disk
from automl.tables.cells import Cells, numbers_in
from automl.tables.examples import Examples
from automl.tables.inputs import FitInputs, is_path
from automl.tables.series_keys import codes_of, crossed
from automl.tables.timeline_inference import TimedRows, series_of
from game.chunks import BUCKETS, buckets_of

_BATCH_ROWS = 1_000_000
"""A file is dealt into chunks in batches of so many rows, since each batch pays for every key that it has."""
_HEAD_ROWS = 500_000
"""The first rows of a table, which decide whether it is a panel."""
_LEAST_FILLED = 0.4
"""Unless a forecast is asked for, a panel's series must have a row at this share of the times."""
_LARGEST_CHUNK = 3
"""A chunk of a few long series keeps only its latest rows, up to this many times the usual number."""


class _Store(Protocol):
    def add(self, batch: Examples, numbers: np.ndarray) -> None:
        """Keep each row of the batch in the chunk of its number. A negative number leaves the row out."""

    def rows_of(self, chunks: Sequence[int]) -> Examples:
        """Return the rows of these chunks, of which some must have any."""


class _InMemory:
    """A table that is whole in memory, and so comes as one batch."""

    def add(self, batch: Examples, numbers: np.ndarray) -> None:
        self._table, self._numbers = batch, numbers

    def rows_of(self, chunks: Sequence[int]) -> Examples:
        return self._table.take(np.flatnonzero(np.isin(self._numbers, chunks)))


@dataclass
class _OnDisk:
    """A temporary file for each chunk, to which its parsed rows are appended with their dtypes."""

    folder: Path
    _pieces: Counter[int] = field(default_factory=Counter)

    def add(self, batch: Examples, numbers: np.ndarray) -> None:
        self._first_row = batch.take(np.arange(1))
        order = np.argsort(numbers, kind="stable")
        starts = numbers[order].searchsorted(np.arange(numbers.max() + 2))
        for chunk in np.flatnonzero(np.diff(starts)).tolist():
            piece = batch.take(order[starts[chunk] : starts[chunk + 1]])
            with reporting_full_disk(self.folder.parent), (self.folder / str(chunk)).open("ab") as file:
                pickle.dump(piece.columns, file, pickle.HIGHEST_PROTOCOL)
            self._pieces[chunk] += 1

    def rows_of(self, chunks: Sequence[int]) -> Examples:
        pieces = []
        for chunk in (each for each in chunks if self._pieces[each]):
            with (self.folder / str(chunk)).open("rb") as file:  # This fit wrote it, in a private folder.
                pieces += [pickle.load(file) for _ in range(self._pieces[chunk])]
        return self._first_row.with_columns(pieces)


@dataclass
class _Census:
    """What has to be known of all rows before any is encoded: every key, and the range of the target."""

    key_counts: dict[str, Counter[str]]
    lowest: float = math.inf
    highest: float = -math.inf

    @staticmethod
    def of(keys: Iterable[str]) -> "_Census":
        return _Census({name: Counter() for name in keys})

    def add(self, batch: Examples, cells: Mapping[str, Cells]) -> None:
        for name, counts in self.key_counts.items():
            counts.update(dict(zip(cells[name].keys, cells[name].counts.tolist(), strict=True)))
        answers = numbers_in(batch.answers if batch.passed_over is None else batch.answers[~batch.passed_over])
        self.lowest = float(np.fmin.reduce(answers, initial=self.lowest))
        self.highest = float(np.fmax.reduce(answers, initial=self.highest))


@dataclass(frozen=True, eq=False)
class PanelChunks:
    """A panel whose series are dealt into chunks."""

    store: _Store
    hashed: tuple[str, ...]
    """The keys that decide a row's chunk. They may be only some of those that identify a series."""
    seed: int
    sizes: np.ndarray
    """The rows of each chunk."""
    usual_rows: int
    sampled: tuple[int, ...] = ()
    target_range: tuple[float, float] = (-math.inf, math.inf)

    @property
    def filled(self) -> list[int]:
        return np.flatnonzero(self.sizes).tolist()

    def in_groups(self, rows: int) -> list[list[int]]:
        """Return the chunks that have rows in groups of up to about `rows` rows, the sampled chunks apart."""
        groups = []
        for chunks in (list(self.sampled), self.filled[len(self.sampled) :]):
            size = max(1, min(rows, _LARGEST_CHUNK * self.usual_rows) // int(self.sizes.max()))
            groups += [chunks[first : first + size] for first in range(0, len(chunks), size)]
        return groups

    def rows_of(self, chunks: Sequence[int]) -> Examples:
        """Return the rows of these chunks, or the latest of them if they are far too many."""
        rows = self.store.rows_of(chunks)
        most = _LARGEST_CHUNK * self.usual_rows
        if len(rows.frame) > most and rows.moments is not None:
            rows = rows.take(np.flatnonzero(rows.moments >= np.partition(rows.moments, -most)[-most]))
        return replace(rows, answers=rows.rules.typed(rows.answers, rows.from_file))

    def of_sampled_series(self, rows: Examples) -> Examples:
        """Return those of some other rows, such as validation rows, whose series are in the sample."""
        numbers = _chunk_numbers(_cells(rows, self.hashed), len(rows.frame), len(self.sizes), self.seed)
        return rows.take(np.flatnonzero(np.isin(numbers, self.sampled) & rows.weighed))


def panel_chunks(
    given: FitInputs, count: int, usual_rows: int, seed: int, folder: Path, needs_keys: bool
) -> tuple[PanelChunks, Examples] | None:
    """Deal the table's series into `count` chunks, and return them with a sample of about `usual_rows` rows.

    Return None, having read only the table's start, if it is no panel of numbers. Unless `needs_keys`, a
    forecast of one series counts as a panel, whose one chunk keeps its latest rows.
    """
    is_streamed = given.streams and is_path(given.table)
    batches = _enlarged(given.in_batches()) if is_streamed else iter([given.whole()])
    first = next(batches)
    keys = _keys_in(first.take(np.arange(min(len(first.frame), _HEAD_ROWS))), given)
    if keys is None or (not keys and (needs_keys or not given.is_forecast)):
        return None

    store: _Store = _OnDisk(folder) if is_streamed else _InMemory()
    census = _Census.of(keys)
    sizes = np.zeros(count, dtype=int)
    for batch in chain([first], batches):
        cells = _cells(batch, keys)
        numbers = _chunk_numbers(cells, len(batch.frame), count, seed)
        if batch.passed_over is not None:
            numbers[batch.passed_over] = -1
        store.add(batch, numbers)
        census.add(batch, cells)
        sizes += np.bincount(numbers + 1, minlength=count + 1)[1:]
    chunks = PanelChunks(store, keys, seed, sizes, usual_rows, target_range=(census.lowest, census.highest))
    return _with_sample(chunks, census, given)


def _enlarged(batches: Iterator[Examples]) -> Iterator[Examples]:
    """Yield the rows that are data, without headers and totals, in batches of `_BATCH_ROWS` or more."""
    waiting: list[Examples] = []
    for batch in batches:
        waiting.append(batch if batch.passed_over is None else batch.take(np.flatnonzero(~batch.passed_over)))
        if sum(len(each.frame) for each in waiting) >= _BATCH_ROWS:
            joined, waiting = batch.with_columns([each.columns for each in waiting]), []
            yield joined
    if waiting:
        yield waiting[0].with_columns([each.columns for each in waiting])


def _keys_in(head: Examples, given: FitInputs) -> tuple[str, ...] | None:
    """Return the keys of the series in a table's first rows, or None if these are no series of numbers."""
    timed = TimedRows.of(head)
    if not given.numeric_target:
        # The whole sample gives the warnings about its target in its turn.
        with warnings.catch_warnings(action="ignore"), taking_notes():
            answers = head.rules.typed(head.answers[head.weighed], head.from_file)
            if given.target_for(head.rules.tidied(answers)).classes:
                return None
    if timed is None:
        return None
    keys = series_of(head, timed, given)
    series = crossed((codes_of(head.frame[name]) for name in keys), len(head.frame)).max() + 1
    is_filled = len(head.frame) >= _LEAST_FILLED * series * len(np.unique(timed.times))
    return keys if given.is_forecast or is_filled else None


def _cells(rows: Examples, keys: Iterable[str]) -> dict[str, Cells]:
    return {name: Cells.of(rows.frame[name]) for name in keys}


def _chunk_numbers(cells: Mapping[str, Cells], rows: int, count: int, seed: int) -> np.ndarray:
    """Return each row's chunk, which depends only on the text of its keys."""
    hashes = np.zeros(rows, dtype=np.uint32)
    for own in cells.values():
        of_keys = buckets_of(pd.util.hash_array(np.array([*own.keys, ""], dtype=object)), seed)
        hashes = hashes * np.uint32(0x9E3779B1) + of_keys.astype(np.uint32)[own.places]
    return (hashes // np.uint32(min(BUCKETS - 1, BUCKETS // count + 1))).clip(max=count - 1).astype(np.int16)


def _with_sample(chunks: PanelChunks, census: _Census, given: FitInputs) -> tuple[PanelChunks, Examples]:
    """Choose the chunks to search on, and return their rows, which know the keys of all other chunks too."""
    filled = chunks.filled
    size = max(1, int(chunks.sizes[filled].cumsum().searchsorted(1.2 * chunks.usual_rows)))
    sample = chunks.rows_of(filled[:size])

    def hides_a_key(rows: Examples) -> bool:
        counts = census.key_counts
        return any(len(counts[name]) > 1 and rows.frame[name].nunique() < 2 for name in counts)

    while size < len(filled) and hides_a_key(sample):  # A constant column would be left out.
        size += 1
        sample = chunks.rows_of(filled[:size])
    chunks = replace(chunks, sampled=tuple(filled[:size]))
    if len(sample.frame) < chunks.sizes[filled[:size]].sum():
        warn("The series are too long to be held in memory, so only their latest rows are used.")

    # The start of a sorted table may show only one store, so that its items seem to be the series.
    timed = TimedRows.of(sample)
    keys = series_of(sample, timed, given) if timed else ()
    if set(keys) > set(chunks.hashed):
        census = _Census.of(keys)
        for chunk in filled:
            rows = chunks.store.rows_of([chunk])
            census.add(rows, _cells(rows, keys))
    return chunks, replace(sample, key_counts=census.key_counts)
