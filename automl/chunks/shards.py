"""A temporary copy of a large table on disk, as Parquet files that are sharded by the rows' hash buckets."""

import errno
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from automl.saving import reporting_full_disk
from automl.tables.files.duck import batch_rows, connect, pattern_for
from automl.tables.schema import Schema
from automl.tables.scoring import TextScores, characters_in, learned_scores, row_characters, scorable
from automl.tables.target import Target
from game.chunks import BUCKETS
from game.dataset import Dataset

_SHARDS = 32
"""The number of shard folders. Each holds a range of hash buckets, so that a chunk is read from few files."""
_BYTES_PER_WRITE = 64_000_000
_VECTOR_ROWS = 2048
_PROBE_ROWS = 1000
_MOST_CHARACTERS = 10_000_000
"""The most characters of text that the text models of an on-disk table are trained on.

Training takes about 40 bytes for each character, and memory is short whenever a table is kept on disk.
"""
_ROWS = "FROM read_parquet($1, union_by_name = true, hive_partitioning = false)"


@dataclass(frozen=True)
class Shards:
    """A table on disk in Parquet shards, from which any range of hash buckets can be read as a dataset.

    The input columns are named c0, c1 and so on. The other columns are `answer` (the target), `place` (the
    row's position in the table), `bucket` and, if the table has them, `weight`, `family` (the group) and
    `moment` (the time).
    """

    folder: Path
    schema: Schema
    target: Target
    threads: int
    """The threads with which all rows are sorted or written. A worker reads its chunk with one."""
    text_scores: TextScores | None = None
    """The fitted text models, if any, whose predictions are added as columns when rows are read."""

    def with_text_scores(self, rows: int, seconds: float) -> "Shards":
        """Return the shards with text models, whose predictions from the text columns become extra columns.

        The models are trained on as large a sample as `seconds` allows. `rows` is the number of rows in the
        table.
        """
        if not scorable(self.schema):
            return self
        probe = self._frame(range(BUCKETS)[: math.ceil(BUCKETS * _PROBE_ROWS / rows)])
        if not len(probe):
            return self
        characters = min(characters_in(seconds, self.target.classes), _MOST_CHARACTERS)
        share = characters / row_characters(self.schema, self._inputs(probe)) / rows
        data, inputs, _ = self._unscored(self._frame(range(BUCKETS)[: math.ceil(BUCKETS * share)]))
        return replace(self, text_scores=learned_scores(self.schema, data, inputs, data.groups, characters))

    def between(self, buckets: range) -> Dataset:
        return self.encoded(self._frame(buckets))[0]

    def _frame(self, buckets: range) -> pd.DataFrame:
        shards = range(buckets.start * _SHARDS // BUCKETS, (buckets.stop - 1) * _SHARDS // BUCKETS + 1)
        files = [file for shard in shards for file in self.folder.glob(f"shard={shard}/*.parquet")]
        files = files or self.files[:1]  # Any file gives the columns, and no row.
        with connect() as connection:
            return connection.execute(
                f"{_ROWS} WHERE bucket >= $2 AND bucket < $3",
                [list(map(pattern_for, files)), buckets.start, buckets.stop],
            ).df()

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("shard=*/*.parquet"))

    def frames(self, share: float, order: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """Yield a random fraction `share` of the rows in batches, sorted by the columns named in `order`."""
        query = f"{_ROWS} WHERE bucket < {math.ceil(BUCKETS * share)}"
        query += f" ORDER BY {', '.join(self._keys(order))}" if order else ""
        vectors = batch_rows(len(self.schema.names) + len(self.schema.columns)) // _VECTOR_ROWS
        with _writing(self.folder, self.threads) as connection:
            result = connection.execute(query, [list(map(pattern_for, self.files))])
            while True:
                frame = result.fetch_df_chunk(vectors)
                if not len(frame):
                    break
                yield frame

    def first(self, order: Sequence[str], count: int, rows: int) -> Dataset:
        """Return up to `count` rows from the start of the table, when it is sorted by the columns in `order`.

        `rows` is the number of rows in the table.
        """
        keys = self._keys(order)
        share = min(1.0, count / rows)
        # A bound from a sample saves the sorting of most rows.
        bound = (
            f"SELECT quantile_disc({keys[0]}, {min(1.0, 1.5 * share)}) {_ROWS} WHERE bucket < {BUCKETS * share}"
        )
        query = f"{_ROWS} WHERE coalesce({keys[0]} <= ({bound}), {share == 1}) ORDER BY {', '.join(keys)}"
        with _writing(self.folder, self.threads) as connection:
            frame = connection.execute(f"{query} LIMIT {count}", [list(map(pattern_for, self.files))]).df()
        return self.encoded(frame)[0]

    def _keys(self, order: Sequence[str]) -> list[str]:
        return [*(f"c{self.schema.names.index(name)}" for name in order), "place"]

    def encoded(self, frame: pd.DataFrame) -> tuple[Dataset, np.ndarray]:
        """Encode rows read from the shards, and return them as a dataset with their positions in the table.

        Rows without a usable target are dropped, and the others are put in the table's original order.
        """
        data, inputs, places = self._unscored(frame)
        if self.text_scores:
            data = self.text_scores.added(data, inputs, data.groups)
        return data, places

    def _inputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = self.schema.names
        return frame[[f"c{place}" for place in range(len(names))]].set_axis(names, axis=1)

    def _unscored(self, frame: pd.DataFrame) -> tuple[Dataset, pd.DataFrame, np.ndarray]:
        """Return the rows encoded without text-model columns, their raw texts, and their positions."""
        codes = self.target.encode(frame["answer"])
        places = frame["place"].to_numpy()
        order = np.argsort(places)
        order = order[self.target.loss.is_known(codes[order])]
        inputs = self._inputs(frame)
        weights, groups, times = (
            frame[name].to_numpy()[order] if name in frame else None for name in ("weight", "family", "moment")
        )
        classes = self.target.classes
        target = codes[order].astype(self.target.loss.target_dtype)
        values = self.schema.encode(inputs)[order]
        data = Dataset(values, self.schema.columns, target, classes, weights, groups, times)
        return data, inputs[[field.name for field in scorable(self.schema)]].iloc[order], places[order]


def write_shards(frames: Iterator[pd.DataFrame], folder: Path, threads: int) -> None:
    """Write batches of rows to Parquet files in `folder`, sharded by their `bucket` column.

    Batches are buffered, so that the result is a few large files and not many small ones.
    """
    waiting: list[pd.DataFrame] = []

    def flush() -> None:
        frame = pd.concat(waiting, ignore_index=True)
        waiting.clear()
        frame["shard"] = frame["bucket"] * _SHARDS // BUCKETS
        with _writing(folder, threads) as connection:
            connection.register("waiting", frame)
            options = "FORMAT parquet, COMPRESSION uncompressed, PARTITION_BY shard, APPEND"
            # By default every column of floats gets a dictionary and a Bloom filter, for a third of the time.
            options += ", DICTIONARY_SIZE_LIMIT 512"
            connection.execute(f"COPY waiting TO ? ({options})", [str(folder)])

    size = 0
    for frame in frames:
        waiting.append(frame)
        size += frame.memory_usage(deep=True).sum()
        if size > _BYTES_PER_WRITE:
            flush()
            size = 0
    if waiting:
        flush()


@contextmanager
def _writing(folder: Path, threads: int) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a DuckDB connection that spills to `folder`, and that reports a full disk as a `NoRoomError`."""
    # The folder itself is gone by the time that the user reads the error.
    root = Path(tempfile.gettempdir())
    with reporting_full_disk(root if folder.is_relative_to(root) else folder), connect() as connection:
        connection.execute("SET temp_directory = ?", [str(folder / "spill")])
        connection.execute("SET threads = ?", [threads])
        try:
            yield connection
        except duckdb.IOException as error:  # It has the system's words for the cause, but not its number.
            for number in errno.errorcode:
                if os.strerror(number) in str(error):
                    raise OSError(number, str(error)) from error
            raise
