"""Real DuckDB, SQLite and PostgreSQL behind one interface, for the tests and the study of exported SQL."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow

DIALECTS = ("duckdb", "sqlite", "postgres")
_POSTGRES_TYPES = {
    "bool": "boolean",
    "float": "real",
    "double": "double precision",
    "date32[day]": "date",
}


def postgres_folder() -> Path | None:
    """Return the folder of PostgreSQL's server programs: on the PATH, or where Debian keeps them."""
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


@contextmanager
def postgres_server(programs: Path) -> Iterator[Any]:
    """Start a throw-away server that listens only on a socket in a temporary folder, and yield a connection."""
    import psycopg

    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    # A socket's path may have only about a hundred bytes, so the folder is not under TMPDIR.
    with tempfile.TemporaryDirectory(prefix="pg", dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *arguments: str) -> None:
            command = [str(programs / program), "-D", f"{folder}/data", *arguments]
            done = subprocess.run(command, user=user, cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{program} failed: {done.stderr}")

        run("initdb", "--username=automl", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        options = f"-c listen_addresses='' -c unix_socket_directories={folder} -c port=5432 -c timezone=UTC"
        run("pg_ctl", "--wait", "--log", f"{folder}/log", "--options", options, "start")
        try:
            with psycopg.connect(
                host=folder, port=5432, user="automl", dbname="postgres", autocommit=True
            ) as own:
                yield own
        finally:
            run("pg_ctl", "--wait", "--mode=immediate", "stop")


class Engine:
    """A connection that stores data frames with the types that a user's tables would have there."""

    def __init__(self, dialect: str, connection: Any) -> None:
        self.dialect = dialect
        self.connection = connection

    def store(self, name: str, frame: pd.DataFrame) -> None:
        """Create the table `name` from a frame, in place of any table of that name."""
        table = pyarrow.Table.from_pandas(frame, preserve_index=False)
        self.connection.execute(f"DROP TABLE IF EXISTS {_quoted(name)}")
        if self.dialect == "duckdb":
            self.connection.register("stored_frame", table)
            self.connection.execute(f"CREATE TABLE {_quoted(name)} AS SELECT * FROM stored_frame")
            self.connection.unregister("stored_frame")
            return
        rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
        if self.dialect == "sqlite":
            self.connection.execute(f"CREATE TABLE {_quoted(name)} ({', '.join(map(_quoted, frame.columns))})")
            insertion = f"INSERT INTO {_quoted(name)} VALUES ({', '.join('?' * frame.shape[1])})"
            self.connection.executemany(insertion, [list(map(_for_sqlite, row)) for row in rows])
            return
        columns = ", ".join(f"{_quoted(each.name)} {_postgres_type(each.type)}" for each in table.schema)
        self.connection.execute(f"CREATE TABLE {_quoted(name)} ({columns})")
        with self.connection.cursor().copy(f"COPY {_quoted(name)} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        self.connection.execute(f"ANALYZE {_quoted(name)}")

    def result(self, query: str) -> pd.DataFrame:
        cursor = self.connection.execute(query)
        if self.dialect == "duckdb":
            return cursor.df()
        return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


@contextmanager
def engine_for(dialect: str) -> Iterator[Engine]:
    """Yield an empty database of this dialect."""
    if dialect == "postgres":
        programs = postgres_folder()
        if not programs:
            raise RuntimeError("PostgreSQL is not installed; install it, or put its initdb on the PATH.")
        with postgres_server(programs) as connection:
            yield Engine(dialect, connection)
    elif dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            yield Engine(dialect, connection)
    else:
        with duckdb.connect() as connection:
            connection.execute("SET enable_progress_bar = false")
            yield Engine(dialect, connection)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _for_sqlite(cell: Any) -> Any:
    """Return a date as ISO text, and a duration as seconds, since SQLite has no types for them."""
    if hasattr(cell, "total_seconds"):
        return cell.total_seconds()
    return str(cell) if hasattr(cell, "isoformat") else cell


def _postgres_type(arrow_type: Any) -> str:
    if pyarrow.types.is_timestamp(arrow_type):
        return "timestamptz" if arrow_type.tz else "timestamp"
    if pyarrow.types.is_duration(arrow_type):
        return "interval"
    if pyarrow.types.is_time(arrow_type):
        return "time"
    return "bigint" if pyarrow.types.is_integer(arrow_type) else _POSTGRES_TYPES.get(str(arrow_type), "text")
