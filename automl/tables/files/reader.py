"""Reads a table from a file, a folder or standard input, in batches, so that it need not fit in memory."""

import math
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Protocol

import pandas as pd

from automl.saving import reporting_full_disk
from automl.tables.files.delimited import TextFiles
from automl.tables.files.duck import batch_rows
from automl.tables.files.parquet import ParquetFile, ParquetFiles
from automl.tables.files.sampling import WHOLE, Block, Sample, paced
from automl.tables.files.textfile import TextFile
from automl.tables.files.workbook import Sheet
from automl.tables.frames import with_usual_dtypes
from automl.tables.reading import Reading
from automl.tables.spelling.evidence import spelling_of
from automl.tables.spelling.styles import Spelling
from automl.tables.width import encoded_width
from automl.temporary import temporary_folder
from game.errors import InputError

STANDARD_INPUT = Path("-")
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".json", ".feather", ".bz2", ".xz")
_IN_FOLDERS = (*_PARQUET, ".csv", ".tsv", ".csv.gz", ".tsv.gz")
_WORKBOOK_BYTES_PER_CELL = 5
"""The assumed bytes on disk per cell of an xlsx file, used to estimate its number of cells from its size."""


class TableReader(Protocol):
    """The interface of a reader for one file format: CSV or TSV, Parquet, or xlsx."""

    names: list[str]

    @property
    def decimal(self) -> str:
        """The decimal marks of the columns that have been read as numbers."""

    def sample(self) -> tuple[pd.DataFrame, float]:
        """Return a sample of the table's rows, and an estimate of its total number of rows."""

    def rows_to_parse(self, sample: Sample) -> int:
        """Return how many rows have to be parsed to draw the sample, including those then discarded."""

    def blocks(self, rows: int, sample: Sample) -> Iterator[Block]:
        """Yield the table in consecutive blocks of up to `rows` rows, or one empty block if it has no rows.

        Only Parquet can skip the blocks that the sample leaves out; other formats parse everything.
        """

    def line_of(self, row: int) -> int | None:
        """Return the line on which the row at this position begins, if the table has lines."""


@dataclass(frozen=True)
class TableFile:
    """An opened table on disk, which can be read whole, in batches, or as a sample of its rows."""

    files: TableReader
    reading: Reading

    def whole(self, sample: Sample = WHOLE) -> tuple[pd.DataFrame, Spelling]:
        """Return all rows as they are written, and the `Spelling` that parses their numbers and dates.

        With a `sample`, only its rows are returned, indexed by their positions in the table.
        """
        rows = batch_rows(len(self.files.names), self.reading.batch_cells)
        frame = _joined(list(map(with_usual_dtypes, self._batches(rows, sample, math.inf))))
        if sample.is_whole:
            frame = frame.reset_index(drop=True)
        return frame, spelling_of([frame], self.reading, self.files.decimal)

    def batches(self) -> Iterator[tuple[pd.DataFrame, Spelling]]:
        """Yield each batch of rows as it is written, with the `Spelling` that parses its numbers and dates.

        There is always at least one batch. Columns that are to be copied to the output may have Arrow dtypes.
        """
        return ((batch.reset_index(drop=True), spelling) for batch, spelling in self.sampled(WHOLE, math.inf))

    def sampled(self, sample: Sample, until: float) -> Iterator[tuple[pd.DataFrame, Spelling]]:
        """Yield the sampled rows in batches, indexed by their positions in the table, each with its `Spelling`.

        Raises `TooSlowError` if the caller would not get through them by `until`, a time on the monotonic
        clock.
        """
        rows = batch_rows(encoded_width(*self.files.sample(), self.reading), self.reading.batch_cells)
        batches = self._batches(rows, sample, until)
        first = next(batches)
        second = next(batches, None)
        if second is None:
            return iter([(first, spelling_of([with_usual_dtypes(first)], self.reading, self.files.decimal))])
        # This pass ends as soon as no column is in doubt, which is mostly after one batch.
        ahead = map(with_usual_dtypes, chain([first, second], batches))
        spelling = spelling_of(ahead, self.reading, self.files.decimal)
        return ((batch, spelling) for batch in self._batches(rows, sample, until))

    def line_of(self, row: int) -> int | None:
        """Return the line of a text file, or the row of a sheet, on which a row begins. It is slow."""
        return self.files.line_of(row)

    def _batches(self, rows: int, sample: Sample, until: float) -> Iterator[pd.DataFrame]:
        """Yield the sample's non-empty batches of up to `rows` rows, or one empty batch if there are none."""
        blocks = self.files.blocks(rows, sample)
        if until < math.inf:
            blocks = paced(blocks, sample, self.files.rows_to_parse, rows, until)
        any_rows = False
        for batch in map(_whole_block, blocks) if sample.is_whole else self._thinned(blocks, rows, sample):
            if len(batch):
                any_rows = True
                yield batch
        if not any_rows:
            yield batch

    def _thinned(self, blocks: Iterator[Block], rows: int, sample: Sample) -> Iterator[pd.DataFrame]:
        """Yield the sampled rows of the blocks, joined into batches of up to `rows` rows.

        Joining pays because each batch has a fixed cost, however few rows it has.
        """
        table_rows = self.files.rows_to_parse(WHOLE)
        waiting: list[pd.DataFrame] = []
        for block in blocks:
            places = sample.rows_in(block, table_rows)
            if sum(map(len, waiting)) + len(places) > rows:
                yield _joined(waiting)
                waiting = []
            if len(places):
                waiting.append(block.frame(places).set_axis(block.first + places))
        yield _joined(waiting) if waiting else block.frame(places)


def _whole_block(block: Block) -> pd.DataFrame:
    return block.frame(None).set_axis(pd.RangeIndex(block.first, block.first + block.rows))


def _joined(batches: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the batches into one frame, in which categorical columns stay categorical."""
    categories = list(batches[0].select_dtypes("category")) if len(batches) > 1 else []
    # pandas would join categories that differ as text, or as floats that round long codes.
    for batch in batches:
        for name in categories:
            batch[name] = batch[name].astype(object)
    frame = pd.concat(batches)
    for name in categories:
        frame[name] = frame[name].astype("category")
    return frame


def source_of(path: Path) -> str:
    return "The standard input" if path == STANDARD_INPUT else str(path)


def is_stream(path: Path) -> bool:
    """Return whether the path is standard input or a named pipe, which can be read only once."""
    return path == STANDARD_INPUT or path.is_fifo()


@contextmanager
def opened_table(path: Path, reading: Reading) -> Iterator[TableFile]:
    with temporary_folder() as scratch:
        yield TableFile(_opened(path, reading, scratch), reading)


@contextmanager
def rereadable(path: Path) -> Iterator[Path]:
    """Yield a path that can be read several times: the given one, or a temporary copy of a stream."""
    with temporary_folder() as scratch:
        yield _copied(path, scratch) if is_stream(path) else path


def _copied(path: Path, scratch: Path) -> Path:
    copy = scratch / "stream.csv"
    with (
        reporting_full_disk(scratch.parent),
        nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as stream,
        copy.open("wb") as file,
    ):
        shutil.copyfileobj(stream, file)
    return copy


def _opened(path: Path, reading: Reading, scratch: Path) -> TableReader:
    """Return the reader for the path's format. A stream is first copied into the folder `scratch`."""
    if is_stream(path):
        copy = _copied(path, scratch)
        return TextFiles([TextFile.of(copy, source_of(path), reading, scratch)], reading, scratch)
    files = _files(path)
    if _is_workbook(files[0]):
        return Sheet(path, reading)
    if _is_parquet(files[0]):
        parts = [ParquetFile.of(file, path) for file in files]
        _require_same_columns(files, [part.names for part in parts])
        return ParquetFiles(parts, reading)
    texts = [TextFile.of(file, file, reading, scratch) for file in files]
    _require_same_columns(files, [text.names for text in texts])
    return TextFiles(texts, reading, scratch)


def estimated_cells(path: Path, reading: Reading | None = None) -> float:
    """Return about how many cells the table has once it is encoded, estimated from a sample of its rows."""
    if is_stream(path):
        return 0
    if _is_workbook(_files(path)[0]):  # A sample would cost as much as the whole.
        return path.stat().st_size / _WORKBOOK_BYTES_PER_CELL
    with opened_table(path, reading or Reading()) as table:
        sample, rows = table.files.sample()
    return rows * encoded_width(sample, rows, table.reading)


def estimated_rows(path: Path, reading: Reading) -> float:
    """Return about how many rows the table has, or 0 if only reading all of it could tell."""
    if is_stream(path) or _is_workbook(_files(path)[0]):
        return 0
    with opened_table(path, reading) as table:
        return table.files.sample()[1]


def _is_workbook(file: Path) -> bool:
    return file.suffix.lower() in _WORKBOOKS


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() in _PARQUET


def _files(path: Path) -> list[Path]:
    """Return the path itself if it is a file, or else the CSV and Parquet files in that folder.

    Files and subfolders whose names begin with . or _ hold metadata, and are skipped.
    """
    if not path.is_dir():
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}; give the path of a CSV, Parquet or xlsx file.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty; give a table with a header and rows.")
        if path.suffix.lower() in _UNREAD:
            raise InputError(f"{path} is in a format that cannot be read; save it as CSV, Parquet or xlsx.")
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.name.lower().endswith(_IN_FOLDERS) and file.is_file() and file.stat().st_size
        if not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"The folder {path} holds no CSV or Parquet file; give one that does.")
    if len(set(map(_is_parquet, files))) > 1:
        raise InputError(f"The folder {path} mixes CSV and Parquet files; keep one kind.")
    return files


def _require_same_columns(files: list[Path], names: list[list[str]]) -> None:
    for file, own in zip(files, names, strict=True):
        if odd := sorted(set(own) ^ set(names[0])):
            raise InputError(
                f"Only one of {files[0]} and {file} has the column {odd[0]!r}; give all files the same."
            )
