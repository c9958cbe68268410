"""The tables of a DuckDB or SQLite file, which is opened read-only, with the keys that it declares."""

import sqlite3
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow

from automl.related.sources import Rows, Sampled, Source, batch_length, thinned
from automl.tables.files.duck import connect
from automl.tables.files.parquet import decimals_as_numbers
from automl.tables.files.sampling import Block
from automl.tables.frames import from_arrow, with_usual_dtypes
from automl.tables.names import found_as
from automl.tables.reading import Reading
from game.errors import InputError

_SQLITE_ROWS = 100_000
"""The rows in a batch from SQLite, whose cells arrive as Python objects."""


def tables_in_sql_file(path: Path) -> dict[str, Source] | None:
    """Return the tables of a DuckDB or SQLite file by name, or None if the file is neither."""
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"SQLite format 3"):
        return _sqlite_tables(path)
    return _duckdb_tables(path) if start[8:12] == b"DUCK" else None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class _SqlTable(Source):
    """A table that is read by a query. No connection stays open, so the file stays free for its writers."""

    def __init__(self, file: Path, quoted_name: str, names: list[str]) -> None:
        self._file = file
        self._quoted_name = quoted_name
        self._names = names

    @abstractmethod
    def _blocks(self, query: str, rows: int) -> Iterator[Block]:
        """Yield the result of a query in at least one block of up to `rows` rows."""

    def _select(self, columns: Collection[str]) -> Iterator[Block]:
        query = f"SELECT {', '.join(map(_quoted, columns))} FROM {self._quoted_name}"
        return self._blocks(query, batch_length(len(columns)))

    def names(self, reading: Reading) -> list[str]:
        return self._names

    def batches(self, columns: Collection[str], reading: Reading) -> Iterator[Rows]:
        for block in self._select(columns):
            yield Rows(with_usual_dtypes(block.frame(None)))

    def sample(self, rows: int, columns: Collection[str], reading: Reading) -> Sampled:
        count = int(thinned(self._blocks(f"SELECT count(*) FROM {self._quoted_name}", 1), 1).iloc[0, 0])
        return Sampled(Rows(thinned(self._select(columns), rows / max(1, count))), count)


@contextmanager
def _duckdb(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a connection to which the file is attached under the name `source`."""
    literal = str(path.absolute()).replace("'", "''")
    try:
        with connect() as connection:
            connection.execute(f"ATTACH '{literal}' AS source (READ_ONLY, TYPE DUCKDB)")
            connection.execute("SET enable_external_access = false")
            yield connection
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read ({cause}); close any program that writes to it.") from None


class _DuckdbTable(_SqlTable):
    def _blocks(self, query: str, rows: int) -> Iterator[Block]:
        with _duckdb(self._file) as connection:
            reader = connection.sql(query).arrow(rows)
            first = 0
            for batch in reader:
                yield Block(first, batch.num_rows, partial(_arrow_frame, pyarrow.table(batch)))
                first += batch.num_rows
            if not first:
                yield Block(0, 0, partial(_arrow_frame, reader.schema.empty_table()))


def _arrow_frame(table: pyarrow.Table, places: np.ndarray | None) -> pd.DataFrame:
    table = table if places is None else table.take(places)
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pyarrow.types.is_decimal(column.type):
            column = decimals_as_numbers(column)
        elif pyarrow.types.is_timestamp(column.type) and column.type.tz:
            # DuckDB stores instants, and labels them with the zone of the machine that reads them.
            column = column.cast(pyarrow.timestamp(column.type.unit, "UTC"))
        columns[name] = column
    return from_arrow(pyarrow.table(columns))


def _duckdb_tables(path: Path) -> dict[str, Source]:
    with _duckdb(path) as connection:
        listed = connection.execute(
            """SELECT schema_name, table_name, list(column_name ORDER BY column_index)
            FROM duckdb_columns() WHERE database_name = 'source'
            AND table_oid IN (SELECT table_oid FROM duckdb_tables() WHERE database_name = 'source')
            GROUP BY ALL ORDER BY ALL"""
        ).fetchall()
        constraints = connection.execute(
            """SELECT schema_name, table_name, constraint_type, constraint_column_names, referenced_table,
            referenced_column_names FROM duckdb_constraints() WHERE database_name = 'source'"""
        ).fetchall()
    uses = Counter(table for _, table, _ in listed)
    names = {(schema, table): table if uses[table] == 1 else f"{schema}_{table}" for schema, table, _ in listed}
    tables: dict[str, Source] = {
        names[schema, table]: _DuckdbTable(path, f"source.{_quoted(schema)}.{_quoted(table)}", columns)
        for schema, table, columns in listed
    }
    for schema, table, kind, columns, parent, parent_columns in constraints:
        source = tables[names[schema, table]]
        if kind == "PRIMARY KEY":
            source.primary_key = tuple(columns)
        elif kind == "FOREIGN KEY" and len(columns) == 1 and (schema, parent) in names:
            source.foreign_keys += ((columns[0], names[schema, parent], parent_columns[0]),)
    return tables


@contextmanager
def _sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read ({error}); copy or write it again.") from None


class _SqliteTable(_SqlTable):
    def _blocks(self, query: str, rows: int) -> Iterator[Block]:
        with _sqlite(self._file) as connection:
            cursor = connection.execute(query)
            names = [described[0] for described in cursor.description]
            first = 0
            while records := cursor.fetchmany(min(rows, _SQLITE_ROWS)):
                yield Block(first, len(records), partial(_records_frame, records, names))
                first += len(records)
            if not first:
                yield Block(0, 0, partial(_records_frame, [], names))


def _records_frame(records: list[tuple[Any, ...]], names: list[str], places: np.ndarray | None) -> pd.DataFrame:
    chosen = records if places is None else [records[place] for place in places]
    columns = {}
    for position, name in enumerate(names):
        cells = [record[position] for record in chosen]
        try:
            columns[name] = from_arrow(pyarrow.table({name: cells}))[name]
        except (pyarrow.ArrowInvalid, pyarrow.ArrowTypeError):  # SQLite lets a column mix numbers and text.
            columns[name] = pd.Series(cells, dtype=object)
    return pd.DataFrame(columns)


def _sqlite_tables(path: Path) -> dict[str, Source]:
    tables: dict[str, Source] = {}
    with _sqlite(path) as connection:
        listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%'"
        names = [name for (name,) in connection.execute(listed) if not name.startswith("sqlite_")]
        for name in names:
            columns = connection.execute("SELECT name, pk FROM pragma_table_info(?)", [name]).fetchall()
            source = _SqliteTable(path, _quoted(name), [column for column, _ in columns])
            source.primary_key = tuple(column for column, in_key in columns if in_key)
            single_columns = """SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)
                GROUP BY id HAVING count(*) = 1"""
            for column, parent, parent_column in connection.execute(single_columns, [name]):
                if found := found_as([parent], names):
                    source.foreign_keys += ((column, found[parent], parent_column),)
            tables[name] = source
    return tables
