"""Helpers for reading files with DuckDB: a restricted connection, escaped paths, and batch sizes."""

import glob
from pathlib import Path

import duckdb

from automl.tables.reading import BATCH_CELLS

_FEWEST_ROWS = 2048
"""The fewest rows in a batch, which is the size of one of DuckDB's vectors."""
_MOST_ROWS = 65_536


def connect() -> duckdb.DuckDBPyConnection:
    """Return a connection that uses one thread, and never the network."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    )
    connection.execute("SET enable_external_file_cache = false")
    # In a notebook without ipywidgets the bar is off, and DuckDB refuses any setting of it.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
        connection.execute("SET enable_progress_bar = false")
    return connection


def pattern_for(path: Path) -> str:
    """Return the pattern that matches this path alone, since DuckDB expands *, ? and [."""
    return glob.escape(str(path.absolute()))


def batch_rows(width: float, cells: int = BATCH_CELLS) -> int:
    """Return how many rows of `width` columns make a batch of about `cells` cells, as a multiple of 2,048."""
    return min(_MOST_ROWS, _FEWEST_ROWS * max(1, int(cells / _FEWEST_ROWS / max(1, width))))
