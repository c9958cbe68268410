"""The one reader of CSV and Parquet files and folders. It yields batches, so they need not fit in memory."""

import glob
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pandas as pd

from game.errors import InputError

_CELLS_PER_BATCH = 2_000_000
_VECTOR_ROWS = 2048
_PARQUET = (".parquet", ".pq")
_IN_FOLDERS = (*_PARQUET, ".csv", ".tsv", ".csv.gz")
# Types come from all rows, and dates stay text, since DuckDB would guess the order of day and month.
# A strict sniffer would explain a ragged row away, as a header or by another separator; the read refuses it.
_CSV_OPTIONS = (
    "header = true, sample_size = -1, comment = '', ignore_errors = true,"
    " auto_type_candidates = ['BIGINT', 'DOUBLE', 'VARCHAR']"
)
_WIDENING = ("BIGINT", "DOUBLE", "VARCHAR")


def connect() -> duckdb.DuckDBPyConnection:
    """On one thread, and never on the network."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    )
    connection.execute("SET enable_progress_bar = false; SET enable_external_file_cache = false")
    return connection


def pattern_for(path: Path) -> str:
    """DuckDB reads *, ? and [ in a path as a pattern."""
    return glob.escape(str(path.absolute()))


def batches(path: Path, as_text: Collection[str] = ()) -> Iterator[pd.DataFrame]:
    """At least one frame, even of no rows. A CSV file's `as_text` columns come as they are written."""
    files = _files(path)
    with connect() as connection, _naming(path):
        results = (
            _parquet(connection, path, files) if _is_parquet(files[0]) else _csv(connection, files, as_text)
        )
        for number, result in enumerate(results):
            vectors = max(1, min(32, _CELLS_PER_BATCH // _VECTOR_ROWS // len(result.description)))
            if len(batch := result.fetch_df_chunk(vectors)) or number == 0:
                yield batch
            while len(batch) and len(batch := result.fetch_df_chunk(vectors)):
                yield batch


def read_table(path: Path, as_text: Collection[str] = ()) -> pd.DataFrame:
    table = pd.concat(batches(path, as_text), ignore_index=True)
    if not len(table):
        raise InputError(f"{path} is empty below its header; give a table with rows.")
    return table


def estimated_cells(path: Path) -> float:
    """Without reading the rows: exact for Parquet, and from the size for CSV."""
    files = _files(path)
    if not _is_parquet(files[0]):
        return sum(file.stat().st_size * (4 if file.suffix == ".gz" else 1) for file in files) / 5
    with connect() as connection, _naming(path):
        patterns = [pattern_for(file) for file in files]
        [(rows,)] = connection.execute(
            "SELECT sum(num_rows) FROM parquet_file_metadata(?)", [patterns]
        ).fetchall()
        return rows * len(_parquet_names(connection, files[0]))


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() in _PARQUET


def _files(path: Path) -> list[Path]:
    """In a folder, names that begin with . or _ are the writer's own notes."""
    if not path.is_dir():
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}; give the path of a CSV or Parquet file.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty; give a table with a header and rows.")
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


def _parquet_names(connection: duckdb.DuckDBPyConnection, file: Path) -> list[str]:
    result = connection.execute("FROM read_parquet(?, hive_partitioning = false) LIMIT 0", [pattern_for(file)])
    return [column[0] for column in result.description]


def _parquet(
    connection: duckdb.DuckDBPyConnection, path: Path, files: list[Path]
) -> Iterator[duckdb.DuckDBPyConnection]:
    _require_same_columns(files, [_parquet_names(connection, file) for file in files])
    partitioned = path.is_dir() and "=" in str(files[0].parent.relative_to(path))
    patterns = [pattern_for(file) for file in files]
    yield connection.execute(
        "FROM read_parquet(?, union_by_name = true, hive_partitioning = ?)", [patterns, partitioned]
    )


def _csv(
    connection: duckdb.DuckDBPyConnection, files: list[Path], as_text: Collection[str]
) -> Iterator[duckdb.DuckDBPyConnection]:
    dialects, widest = [], dict.fromkeys(as_text, "VARCHAR")
    for file in files:
        with _naming(file):
            query = f"SELECT Delimiter, Quote, Escape, SkipRows, Columns FROM sniff_csv(?, {_CSV_OPTIONS})"
            *dialect, columns = connection.execute(query, [pattern_for(file)]).fetchall()[0]
        dialects.append((dialect, [column["name"] for column in columns]))
        for column in columns:
            widest[column["name"]] = max(
                widest.get(column["name"], "BIGINT"), column["type"], key=_WIDENING.index
            )
    _require_same_columns(files, [names for _, names in dialects])
    for file, (dialect, names) in zip(files, dialects, strict=True):
        yield connection.execute(
            "FROM read_csv(?, auto_detect = false, header = true, hive_partitioning = false,"
            " delim = ?, quote = ?, escape = ?, skip = ?, columns = ?)",
            [
                pattern_for(file),
                *("" if each == "(empty)" else each for each in dialect),
                {name: widest[name] for name in names},
            ],
        )


def _require_same_columns(files: list[Path], names: list[list[str]]) -> None:
    for file, own in zip(files, names, strict=True):
        if odd := sorted(set(own) ^ set(names[0])):
            raise InputError(
                f"Only one of {files[0]} and {file} has the column {odd[0]!r}; give all files the same."
            )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Keeps DuckDB's message, without its advice on options that the user cannot set."""
    try:
        yield
    except duckdb.Error as error:
        told = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file =)", str(error))[0]
        lines = [
            line.strip(" .") for line in told.splitlines() if line.strip() and not line.startswith("Original")
        ]
        cause = ", ".join(lines[:3]).split("Error: ", 1)[-1].replace(". ", ", ")
        raise InputError(
            f"{path} cannot be read ({cause}); correct it, or save it as UTF-8 CSV or Parquet."
        ) from None
