"""The one reader of CSV and Parquet files. It yields batches, so a file need not fit in memory."""

import glob
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import duckdb
import pandas as pd

from game.errors import InputError

_VECTORS_PER_BATCH = 32
"""Of DuckDB's 2,048 rows each."""
_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
# Types come from all rows, and dates stay text, since DuckDB would guess the order of day and month.
_CSV_OPTIONS = (
    "header = true, sample_size = -1, comment = '', auto_type_candidates = ['BIGINT', 'DOUBLE', 'VARCHAR']"
)


def batches(path: Path, as_text: Collection[str] = ()) -> Iterator[pd.DataFrame]:
    """At least one frame, even of no rows. A CSV file's `as_text` columns come as they are written."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}; give the path of a CSV or Parquet file.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty; give a table with a header and rows.")
    try:
        with duckdb.connect(config=_OFFLINE) as connection:
            connection.execute("SET enable_progress_bar = false")
            result = _opened(connection, path, as_text)
            yield result.fetch_df_chunk(_VECTORS_PER_BATCH)
            while len(batch := result.fetch_df_chunk(_VECTORS_PER_BATCH)):
                yield batch
    except duckdb.Error as error:
        raise InputError(f"{path} cannot be read ({_cause(error)}); save it as UTF-8 CSV or Parquet.") from None


def read_table(path: Path, as_text: Collection[str] = ()) -> pd.DataFrame:
    table = pd.concat(batches(path, as_text), ignore_index=True)
    if not len(table):
        raise InputError(f"{path} is empty below its header; give a table with rows.")
    return table


def _opened(
    connection: duckdb.DuckDBPyConnection, path: Path, as_text: Collection[str]
) -> duckdb.DuckDBPyConnection:
    pattern = glob.escape(str(path.absolute()))
    if path.suffix.lower() in (".parquet", ".pq"):
        return connection.execute("FROM read_parquet(?, hive_partitioning = false)", [pattern])
    sniffed = connection.execute(
        f"SELECT Delimiter, SkipRows, Columns FROM sniff_csv(?, {_CSV_OPTIONS})", [pattern]
    ).fetchall()
    delimiter, skipped, columns = sniffed[0]
    types = {each["name"]: "VARCHAR" if each["name"] in as_text else each["type"] for each in columns}
    return connection.execute(
        f"FROM read_csv(?, {_CSV_OPTIONS}, delim = ?, skip = ?, types = ?, hive_partitioning = false)",
        [pattern, delimiter, skipped, types],
    )


def _cause(error: duckdb.Error) -> str:
    """DuckDB's message, without its advice on options that the user cannot set."""
    told = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file =)", str(error))[0]
    lines = [line.strip(" .") for line in told.splitlines() if line.strip() and not line.startswith("Original")]
    return ", ".join(lines[:3]).split("Error: ", 1)[-1].replace(". ", ", ")
