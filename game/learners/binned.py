"""Streams rows into LightGBM's binned table, which takes about a byte for a cell where a float takes eight."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import lightgbm
import numpy as np

from game.context import FitContext
from game.dataset import Dataset, without_values

_ROWS_FOR_BINS = (50_000, 200_000)
"""The least and the most rows from which the bins' edges are found."""
_SHARE_FOR_BINS = 0.05
_READING_SHARE = 0.4
"""The share of the time left after which no further block is read, so that there is time to grow trees."""


class _Batches(lightgbm.Sequence):
    """Hands LightGBM the rows of some matrices, which it asks for once and in order.

    LightGBM has to be told the number of rows beforehand. If the matrices end sooner, zeros make up the rest.
    """

    batch_size = 16_384

    def __init__(self, matrices: Iterator[np.ndarray], rows: int, columns: int) -> None:
        self._matrices = matrices
        self._rows = rows
        self._waiting = np.empty((0, columns))

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, rows: Any) -> np.ndarray:
        batch = np.zeros((rows.stop - rows.start, self._waiting.shape[1]))
        filled = 0
        while filled < len(batch):
            if not len(self._waiting):
                matrix = next(self._matrices, None)
                if matrix is None:
                    break
                self._waiting = matrix
            count = min(len(batch) - filled, len(self._waiting))
            batch[filled : filled + count] = self._waiting[:count]
            self._waiting = self._waiting[count:]
            filled += count
        return batch


def binned_with_stream(
    data: Dataset, values_of: Callable[[Dataset], np.ndarray], settings: dict[str, Any], context: FitContext
) -> tuple[lightgbm.Dataset, Dataset]:
    """Bin the rows of `data`, and as many blocks of its stream as there is time for.

    `values_of` gives the matrix to bin for a block. Returns LightGBM's table, which has no labels yet, and the
    same rows as a dataset with their targets and weights but no columns.
    """
    stream = data.stream
    assert stream
    capacity = len(data) + stream.most_rows
    reading = context.within(_READING_SHARE)
    parts = []

    def matrices() -> Iterator[np.ndarray]:
        for block in chain([data], stream):
            parts.append(without_values(block))
            yield values_of(block)
            if reading.out_of_time:
                return

    size = min(len(data), int(np.clip(_SHARE_FOR_BINS * capacity, *_ROWS_FOR_BINS)))
    sample = data.values[np.random.default_rng(0).choice(len(data), size, replace=False)]
    edges = lightgbm.Dataset(sample, params=settings, categorical_feature=np.flatnonzero(data.levels).tolist())
    batches = _Batches(matrices(), capacity, len(data.columns))
    table = lightgbm.Dataset(batches, reference=edges, params=settings).construct()
    rows = Dataset.joined(parts)
    if len(rows) > capacity:
        rows = rows.take(np.arange(capacity))
    elif len(rows) < capacity:
        table = table.subset([])
        # The method would sort the positions as a Python list, which takes seconds for millions of them.
        table.used_indices = np.arange(len(rows), dtype=np.int32)  # type: ignore[assignment]
        table.construct()
        table.reference = None  # This frees the longer table.
    return table, rows
