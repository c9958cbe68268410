"""Where the rows of a database's table come from: a frame, or files. Nothing is read until it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from automl.tables.files.parquet import ParquetFiles
from automl.tables.files.reader import opened_table
from automl.tables.files.sampling import WHOLE, Block
from automl.tables.frames import as_frame, with_usual_dtypes
from automl.tables.reading import Reading
from game.errors import InputError

BATCH_ROWS = 1 << 20
"""The most rows in a batch. Batches are large because each one's new keys are merged with all earlier keys."""
_BATCH_CELLS = 8_000_000
_MOST_KEPT_BYTES = 16 << 20


@dataclass(frozen=True)
class Rows:
    """Rows of a table as they are written."""

    frame: pd.DataFrame
    decimal: str = ""
    """The decimal marks of the columns that the file's reader has already parsed as numbers."""
    may_have_totals: bool = False
    """Whether people may have edited the table, so that it can have totals or a repeated header."""


class Sampled(NamedTuple):
    rows: Rows
    table_rows: int
    """The number of rows in the whole table."""


class Source(ABC):
    """The rows of one table, with the key and the links that its file declares, if it does."""

    path: Path | None = None
    """The file or folder that holds this table alone, if there is one."""
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[tuple[str, str, str | None], ...] = ()
    """Each declared link's column, its parent table, and the parent's column, or None for its primary key."""

    @property
    def is_worth_keeping(self) -> bool:
        """Whether the table is short but slow to open, so that all its columns are parsed once and kept."""
        return False

    def version(self) -> object:
        """Return something that stays equal while every read gives the same rows in the same order, or None."""
        return None

    @abstractmethod
    def names(self, reading: Reading) -> list[str]:
        """Return the names of the table's columns."""

    @abstractmethod
    def batches(self, columns: Collection[str], reading: Reading) -> Iterator[Rows]:
        """Yield all rows in at least one batch, which has these columns and perhaps others."""

    @abstractmethod
    def sample(self, rows: int, columns: Collection[str], reading: Reading) -> Sampled:
        """Return about `rows` rows drawn from all over the table, or the whole table if it is no longer."""


def batch_length(columns: int) -> int:
    """Return how many rows of so many columns make a batch."""
    return min(BATCH_ROWS, _BATCH_CELLS // max(1, columns))


def drawn_rows(count: int, share: float, random: np.random.Generator) -> np.ndarray:
    """Return the positions of a share of `count` rows, in order."""
    if share >= 1:
        return np.arange(count)
    return np.sort(random.choice(count, round(count * share), replace=False))


class FrameSource(Source):
    """A table in memory: a pandas or Polars frame, an Arrow table, or a dict of columns."""

    def __init__(self, name: str, table: Any) -> None:
        if hasattr(table, "collect"):  # A lazy frame of Polars.
            table = table.collect()
        if isinstance(table, pd.DataFrame):
            # A named index, such as the result of set_index("customer_id"), is one of the table's columns.
            levels = [level for level in table.index.names if level is not None and level not in table.columns]
            table = table.reset_index(levels) if levels else table
        try:
            frame, has_names = as_frame(table)
        except InputError as error:
            raise InputError(f"The table {name!r} cannot be read: {error}") from None
        if not has_names:
            raise InputError(f"The table {name!r} has no column names; give a data frame or a path.")
        self._frame = frame.reset_index(drop=True)

    def names(self, reading: Reading) -> list[str]:
        return list(self._frame.columns)

    def batches(self, columns: Collection[str], reading: Reading) -> Iterator[Rows]:
        # Totals are recognised by a whole row, so a table that is small enough to have any keeps all columns.
        is_small = len(self._frame) <= batch_length(self._frame.shape[1])
        frame = self._frame if is_small else self._frame[list(columns)]
        step = batch_length(frame.shape[1])
        for first in range(0, max(1, len(frame)), step):
            yield Rows(frame.iloc[first : first + step], may_have_totals=is_small)

    def sample(self, rows: int, columns: Collection[str], reading: Reading) -> Sampled:
        count = len(self._frame)
        places = drawn_rows(count, rows / max(1, count), np.random.default_rng(0))
        return Sampled(Rows(self._frame.iloc[places], may_have_totals=True), count)


class FileSource(Source):
    """A table in a CSV or Parquet file, a folder of them, or a sheet of a workbook."""

    def __init__(self, path: Path, sheet: str | None = None) -> None:
        self._path = path
        self._sheet = sheet
        self.path = None if sheet else path
        self._names: list[str] | None = None

    def _reading(self, given: Reading, columns: Collection[str] = ()) -> Reading:
        return replace(given, sheet=self._sheet or given.sheet, only=tuple(columns))

    @property
    def is_worth_keeping(self) -> bool:
        is_text = self._path.is_file() and self._path.suffix.lower() not in (".parquet", ".pq")
        return is_text and self._path.stat().st_size <= _MOST_KEPT_BYTES

    def version(self) -> object:
        # In other formats, whether a row counts as one of totals depends on the columns that are parsed.
        files = sorted(self._path.rglob("*.parquet")) if self._path.is_dir() else [self._path]
        statuses = [(file, file.stat()) for file in files if file.suffix == ".parquet" and file.exists()]
        return [(file, status.st_mtime_ns, status.st_size) for file, status in statuses] or None

    def names(self, reading: Reading) -> list[str]:
        if self._names is None:
            with opened_table(self._path, self._reading(reading)) as table:
                self._names = table.files.names
        return self._names

    def batches(self, columns: Collection[str], reading: Reading) -> Iterator[Rows]:
        with opened_table(self._path, self._reading(reading, columns)) as table:
            files = table.files
            for block in files.blocks(batch_length(len(files.names)), WHOLE):
                frame = with_usual_dtypes(block.frame(None))
                yield Rows(frame, files.decimal, not isinstance(files, ParquetFiles))

    def sample(self, rows: int, columns: Collection[str], reading: Reading) -> Sampled:
        with opened_table(self._path, self._reading(reading, columns)) as table:
            files = table.files
            count = files.rows_to_parse(WHOLE)
            frame = thinned(files.blocks(batch_length(len(files.names)), WHOLE), rows / max(1, count))
            return Sampled(Rows(frame, files.decimal, not isinstance(files, ParquetFiles)), count)


def thinned(blocks: Iterable[Block], share: float) -> pd.DataFrame:
    """Return one frame of a share of each block's rows."""
    random = np.random.default_rng(0)
    frames = [block.frame(None if share >= 1 else drawn_rows(block.rows, share, random)) for block in blocks]
    filled = [frame for frame in frames if len(frame)] or frames[:1]
    return with_usual_dtypes(pd.concat(filled, ignore_index=True))
