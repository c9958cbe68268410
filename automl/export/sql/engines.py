"""Runs a query on a table in memory, with the engines that need no server."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow

from automl.export.sql.dialects import Dialect, DuckDB, Postgres, SQLite

ENGINE_ERRORS = (duckdb.Error, sqlite3.Error)
Tables = Mapping[str, Mapping[str, np.ndarray]]
"""Tables by their quoted names. A column is an array of floats, or of texts and None."""


class _WithCodedNames(Dialect):
    """Spells names in hexadecimal, for columns that DuckDB and SQLite could not tell apart by letter case."""

    def identifier(self, name: str) -> str:
        return super().identifier(name.encode(errors="replace").hex())


class _CodedDuckDB(_WithCodedNames, DuckDB):
    pass


class _CodedSQLite(_WithCodedNames, SQLite):
    pass


class PostgresOnDuckDB(_CodedDuckDB):
    """PostgreSQL's arithmetic, with its guards and its rounded weights, in functions that DuckDB has."""

    most_columns = Postgres.most_columns
    raises_on_overflow = True
    has_inner_product = False

    def weight(self, value: float, is_single: bool) -> str:
        return self._typed(Postgres().weight(value, is_single))


def local_dialect(dialect: Dialect, has_aggregates: bool) -> Dialect:
    """Return the dialect in which a model is checked: its own, or the nearest that needs no server.

    The check takes aggregates as columns, and their names may differ only in the letter case of a filter.
    """
    if isinstance(dialect, Postgres):
        return PostgresOnDuckDB()
    if has_aggregates:
        return _CodedSQLite() if isinstance(dialect, SQLite) else _CodedDuckDB()
    return dialect


def rows_of(query: str, dialect: Dialect, tables: Tables) -> list[tuple[Any, ...]]:
    """Return the result of a query on the tables."""
    if isinstance(dialect, SQLite):
        with closing(sqlite3.connect(":memory:")) as database:
            for table, columns in tables.items():
                database.execute(f"CREATE TABLE {table} ({', '.join(map(dialect.identifier, columns))})")
                rows = zip(*(cells.to_pylist() for cells in _in_arrow(columns).columns), strict=True)
                database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
            return database.execute(query).fetchall()
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET enable_progress_bar = false")
        for table, columns in tables.items():
            names = ", ".join(map(dialect.identifier, columns))
            connection.register("automl_given", _in_arrow(columns))
            connection.execute(f"CREATE TABLE {table} AS SELECT * FROM automl_given AS renamed({names})")
        return connection.execute(query).fetchall()


def _in_arrow(columns: Mapping[str, np.ndarray]) -> Any:
    arrays = [
        pyarrow.array(cells, pyarrow.string() if cells.dtype == object else None, from_pandas=True)
        for cells in columns.values()
    ]
    return pyarrow.table(arrays, names=[f"c{place}" for place in range(len(arrays))])


def as_texts(cells: pd.Series) -> Any:
    """Return cells as an array of texts and None."""
    return cells.astype(object).where(cells.notna(), None).to_numpy()
