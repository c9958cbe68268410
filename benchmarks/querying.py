"""Runs a user's SQL query on a results database, with read-only access."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pandas as pd

from benchmarks.experiments.results import DATABASE, check_version
from game.errors import InputError

MOST_ROWS = 1_000_000
_MOST_SECONDS = 20
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
EVERYTHING = "SELECT * FROM results"


def queried(results: Path, query: str = EVERYTHING) -> pd.DataFrame:
    """Return the rows of a read-only SQL query. `results` is a results folder or its database file."""
    path = results / DATABASE if results.is_dir() else results
    if not path.is_file():
        raise InputError(f"{path} does not exist; give the --out of an earlier `automl-bench run`.")
    late = time.monotonic() + _MOST_SECONDS
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            check_version(database, path)
            database.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY
            )
            database.set_progress_handler(lambda: time.monotonic() > late, 10_000)
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000_000)
            cursor = database.execute(query)
            rows = cursor.fetchmany(MOST_ROWS + 1)
    except sqlite3.Error as error:
        cause = f"over {_MOST_SECONDS} s" if time.monotonic() > late else error
        raise InputError(f"The query on {path} failed ({cause}); give one SELECT from results.") from None
    if not 0 < len(rows) <= MOST_ROWS:
        raise InputError(f"The query on {path} gives {'too many' if rows else 'no'} rows; change it.")
    return pd.DataFrame(rows, columns=[column[0] for column in cursor.description])
