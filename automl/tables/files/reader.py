"""The one reader of files, folders and standard input. It yields batches, so they need not fit in memory."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from automl.tables.files import parquet
from automl.tables.files.delimited import TextFile, TextFiles
from automl.tables.files.workbook import copy_sheet
from automl.tables.reading import Reading
from automl.tables.spelling.evidence import spelling_of
from automl.tables.spelling.styles import Spelling
from game.errors import InputError

STANDARD_INPUT = Path("-")
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".json", ".feather", ".bz2", ".xz")
_IN_FOLDERS = (*_PARQUET, ".csv", ".tsv", ".csv.gz", ".tsv.gz")


@dataclass(frozen=True)
class TableFile:
    files: TextFiles | parquet.ParquetFiles
    reading: Reading

    def whole(self) -> tuple[pd.DataFrame, Spelling]:
        frame = pd.concat(self.files.batches(), ignore_index=True)
        return frame, spelling_of([frame], self.reading, self.files.decimal)

    def batches(self) -> Iterator[tuple[pd.DataFrame, Spelling]]:
        """At least one frame, even of no rows, as it is written, and what makes it plain."""
        batches = self.files.batches()
        first = next(batches)
        ahead = chain([first], islice(self.files.batches(), 1, None))
        spelling = spelling_of(ahead, self.reading, self.files.decimal)
        return ((batch, spelling) for batch in chain([first], batches))


def source_of(path: Path) -> str:
    return "The standard input" if path == STANDARD_INPUT else str(path)


def is_stream(path: Path) -> bool:
    """It can be read only once."""
    return path == STANDARD_INPUT or path.is_fifo()


@contextmanager
def opened_table(path: Path, reading: Reading) -> Iterator[TableFile]:
    with tempfile.TemporaryDirectory(prefix="automl-", ignore_cleanup_errors=True) as scratch:
        yield TableFile(_opened(path, reading, Path(scratch)), reading)


def _opened(path: Path, reading: Reading, scratch: Path) -> TextFiles | parquet.ParquetFiles:
    copy = scratch / "copy.csv"
    if is_stream(path):
        with (
            nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as stream,
            copy.open("wb") as file,
        ):
            shutil.copyfileobj(stream, file)
        return TextFiles([TextFile.of(copy, source_of(path), reading, scratch)], reading)
    files = _files(path)
    if files[0].suffix.lower() in _WORKBOOKS:
        copy_sheet(path, reading.sheet, copy)
        return TextFiles(
            [TextFile.of(copy, path, replace(reading, sep=",", encoding=None), scratch)], reading, ""
        )
    if _is_parquet(files[0]):
        _require_same_columns(files, list(map(parquet.names_in, files)))
        return parquet.ParquetFiles(path, files)
    texts = [TextFile.of(file, file, reading, scratch) for file in files]
    _require_same_columns(files, [text.names for text in texts])
    return TextFiles(texts, reading)


def estimated_cells(path: Path) -> float:
    """Without reading the rows: exact for Parquet, and from the size for the rest."""
    if is_stream(path):
        return 0
    files = _files(path)
    if _is_parquet(files[0]):
        return sum(map(parquet.cells_in, files))
    return sum(file.stat().st_size * (4 if file.suffix == ".gz" else 1) for file in files) / 5


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() in _PARQUET


def _files(path: Path) -> list[Path]:
    """In a folder, names that begin with . or _ are the writer's own notes."""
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
