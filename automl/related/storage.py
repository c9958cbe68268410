"""Columns that move to a temporary file once they are long, and an index from a key to its rows."""

import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from automl.saving import reporting_full_disk

MOST_BYTES_IN_MEMORY = 64 << 20
"""The size beyond which a column is kept on disk."""
CHUNK_ROWS = 1 << 22
_ROW_BITS = 32


class StoredArray:
    """A one-dimensional array that is built in parts, and kept on disk if it grows long.

    The file has no name, so the system removes it however the process ends.
    """

    def __init__(self, dtype: type) -> None:
        self._dtype: np.dtype = np.dtype(dtype)
        self._parts: list[np.ndarray] = [np.empty(0, dtype)]
        self._file: IO[bytes] | None = None
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, values: np.ndarray) -> None:
        self._parts.append(np.ascontiguousarray(values, self._dtype))
        self._length += len(values)
        if self._length * self._dtype.itemsize <= MOST_BYTES_IN_MEMORY:
            return
        with reporting_full_disk(Path(tempfile.gettempdir())):
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.writelines(part.data for part in self._parts)
            self._file.flush()
        self._parts = []

    def view(self) -> np.ndarray:
        """Return all values. A file is mapped only while the result lives, so that it takes no memory after."""
        if self._file is not None:
            return np.asarray(np.memmap(self._file, self._dtype, "r+", shape=self._length))
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield consecutive parts of the array, each after the position of its first value."""
        for first in range(0, self._length, CHUNK_ROWS):
            yield first, self.view()[first : first + CHUNK_ROWS]


class RowIndex:
    """Finds the rows in which a column of codes has given values, in time proportional to their number."""

    def __init__(self, codes: StoredArray, levels: int) -> None:
        # With the code in the high bits and the row in the low ones, a sort in place does an argsort's work.
        self._entries = StoredArray(np.int64)
        for first, chunk in codes.chunks():
            self._entries.append((chunk.astype(np.int64) << _ROW_BITS) | np.arange(first, first + len(chunk)))
        entries = self._entries.view()
        entries.sort()
        self._starts = np.searchsorted(entries, np.arange(levels + 1, dtype=np.int64) << _ROW_BITS)

    def counts(self, codes: np.ndarray) -> np.ndarray:
        """Return each code's number of rows. It is zero for a missing or an unknown code."""
        is_known = (codes >= 0) & (codes < len(self._starts) - 1)
        counts = np.zeros(len(codes), np.int64)
        counts[is_known] = self._starts[codes[is_known] + 1] - self._starts[codes[is_known]]
        return counts

    def rows(self, codes: np.ndarray) -> np.ndarray:
        """Return the rows of the first code, then those of the second, and so on."""
        counts = self.counts(codes)
        codes, counts = codes[counts > 0], counts[counts > 0]
        shifts = self._starts[codes] - (np.cumsum(counts) - counts)
        places = np.arange(counts.sum()) + np.repeat(shifts, counts)
        return self._entries.view()[places] & ((1 << _ROW_BITS) - 1)
