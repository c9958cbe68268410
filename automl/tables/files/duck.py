"""DuckDB, as every reader uses it."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pandas as pd

from game.errors import InputError

_CELLS_PER_BATCH = 2_000_000
_VECTOR_ROWS = 2048


def connect() -> duckdb.DuckDBPyConnection:
    """On one thread, and never on the network."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    )
    connection.execute("SET enable_external_file_cache = false")
    # In a notebook without ipywidgets the bar is off, and DuckDB refuses any setting of it.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall()[0][0]:
        connection.execute("SET enable_progress_bar = false")
    return connection


def pattern_for(path: Path) -> str:
    """DuckDB reads *, ? and [ in a path as a pattern."""
    return glob.escape(str(path.absolute()))


def frames_of(result: duckdb.DuckDBPyConnection) -> Iterator[pd.DataFrame]:
    """At least one, even of no rows."""
    vectors = max(1, min(32, _CELLS_PER_BATCH // _VECTOR_ROWS // len(result.description)))
    yield (batch := result.fetch_df_chunk(vectors))
    while len(batch) and len(batch := result.fetch_df_chunk(vectors)):
        yield batch


def undecodable(source: object, encoding: str | None) -> InputError:
    return InputError(
        f"{source} is not {encoding or 'UTF-8'} text; give its --encoding, such as cp1252 or utf-16."
    )


@contextmanager
def naming(source: object, cure: str) -> Iterator[None]:
    """Keeps DuckDB's message, without its advice on options that the user cannot set."""
    try:
        yield
    except duckdb.Error as error:
        if "not utf-8 encoded" in str(error):
            raise undecodable(source, None) from None
        told = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file =)", str(error))[0]
        lines = [
            line.strip(" .") for line in told.splitlines() if line.strip() and not line.startswith("Original")
        ]
        cause = ", ".join(lines[:3]).split("Error: ", 1)[-1].replace(". ", ", ")
        raise InputError(f"{source} cannot be read ({cause[:300]}); {cure}.") from None
