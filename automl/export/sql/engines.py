"""Runs a query on a table in memory, with the engines that need no server."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import duckdb
import pandas as pd
import pyarrow

from automl.export.sql.dialects import Dialect, DuckDB, Postgres, SQLite

ENGINE_ERRORS = (duckdb.Error, sqlite3.Error)


class PostgresOnDuckDB(DuckDB):
    """PostgreSQL's arithmetic, with its guards and its rounded weights, in functions that DuckDB has."""

    most_columns = Postgres.most_columns
    raises_on_overflow = True
    has_inner_product = False

    def identifier(self, name: str) -> str:
        """PostgreSQL tells names apart by their letter case, and DuckDB does not."""
        return super().identifier(name.encode().hex())

    def weight(self, value: float, is_single: bool) -> str:
        return self._typed(Postgres().weight(value, is_single))


def local_dialect(dialect: Dialect) -> Dialect:
    """Return the dialect itself if it runs without a server, and otherwise the nearest that does."""
    return PostgresOnDuckDB() if isinstance(dialect, Postgres) else dialect


def rows_of(query: str, dialect: Dialect, table: str, columns: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """Return the result of a query on one table, whose columns are arrays of floats, or of texts and None."""
    arrays = {
        name: pyarrow.array(cells, pyarrow.string() if cells.dtype == object else None, from_pandas=True)
        for name, cells in columns.items()
    }
    names = ", ".join(map(dialect.identifier, arrays))
    if isinstance(dialect, SQLite):
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"CREATE TABLE {table} ({names})")
            rows = zip(*(cells.to_pylist() for cells in arrays.values()), strict=True)
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(arrays))})", rows)
            return database.execute(query).fetchall()
    with duckdb.connect(config={"threads": 1, "enable_external_access": False}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.register(
            "given", pyarrow.table({f"c{place}": each for place, each in enumerate(arrays.values())})
        )
        connection.execute(f"CREATE TABLE {table} AS SELECT * FROM given AS renamed({names})")
        return connection.execute(query).fetchall()


def as_texts(cells: pd.Series) -> Any:
    """Return cells as an array of texts and None."""
    return cells.astype(object).where(cells.notna(), None).to_numpy()
