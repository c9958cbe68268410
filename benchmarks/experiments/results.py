"""Reads and writes an experiment's results folder, whose format docs/benchmarking.md describes.

Folders written by any released version have to open.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import joblib
import pandas as pd

from automl.archive import too_new
from automl.tables.files.output import write_table
from benchmarks.experiments.rows import PARTS
from benchmarks.experiments.scores import SCORES
from benchmarks.journal import Journal
from game.errors import InputError

VERSION = 1
DATABASE = "results.sqlite"
_KEY = {
    "name": "TEXT",
    "subset": "REAL",
    "model": "TEXT",
    "params": "TEXT",
    "repeat": "INTEGER",
    "tuner": "TEXT",
    "trial": "INTEGER",
}
_TIMES = ("initTime", "trainTime", "metricsTime", "totalTime", "predictTime", "elapsedTime")
COLUMNS = {
    "cluster_name": "TEXT",
    "nthreads": "INTEGER",
    **_KEY,
    **dict.fromkeys(_TIMES, "REAL"),
    **{f"{score}_{part}": "REAL" for part in PARTS for score in SCORES},
    "rows": "INTEGER",
    "template": "TEXT",
    "status": "TEXT",
    "cause": "TEXT",
    "runId": "INTEGER",
}
_TABLES = f"""
BEGIN;
CREATE TABLE results (
    resId INTEGER PRIMARY KEY, {", ".join(f'"{name}" {kind}' for name, kind in COLUMNS.items())},
    UNIQUE ({", ".join(_KEY)})
);
CREATE TABLE runs (
    runId INTEGER PRIMARY KEY, name TEXT, started TEXT, seed INTEGER, cores INTEGER, versions TEXT,
    data_hash TEXT, design TEXT
);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_LIBRARIES = ("game-automl", "numpy", "scipy", "pandas", "scikit-learn", "lightgbm", "hyperopt")


def _key_of(row: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(row[name] for name in _KEY)


class Results:
    """An experiment's results, stored both in SQLite and in a JSON-lines journal.

    On opening, rows that one of the two lacks after a crash are copied from the other.
    """

    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self._folder = folder
        self._database = database
        self._journal = Journal(folder / "journal.jsonl")
        self._run = 0
        database.row_factory = sqlite3.Row
        self._rows = {_key_of(row): dict(row) for row in database.execute("SELECT * FROM results")}
        written = set()
        for row in self._journal.rows:
            key = _key_of(row)
            written.add(key)
            if key not in self._rows:
                self._insert(row)
        for key in [key for key in self._rows if key not in written]:
            self._journal.add({name: self._rows[key][name] for name in COLUMNS})

    def begin(self, name: str, seed: int, data_hash: str, design: Mapping[str, Any]) -> None:
        """Record the start of a run, and refuse it if it conflicts with an earlier run of the same name.

        The seed, the data and the entries of `design` must be unchanged, but new entries may be added.
        """
        design = json.loads(json.dumps({"seed": seed, "data": data_hash, **design}))
        for (earlier,) in self._database.execute("SELECT design FROM runs WHERE name = ?", [name]):
            if changed := [
                key for key, value in json.loads(earlier).items() if design.get(key, value) != value
            ]:
                raise InputError(
                    f"{self._folder} holds results of {name!r} with a different {changed[0]}; "
                    "give another --out, or another name."
                )
        versions = {"python": python_version()} | {each: version(each) for each in _LIBRARIES}
        started = datetime.now(UTC).isoformat(timespec="seconds")
        run = (name, started, seed, joblib.cpu_count(), json.dumps(versions), data_hash, json.dumps(design))
        with self._database as database:
            self._run = (
                database.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", run).lastrowid or 0
            )

    def find(self, key: Mapping[str, Any]) -> dict[str, Any] | None:
        return self._rows.get(_key_of(key))

    def add(self, measured: Mapping[str, Any]) -> dict[str, Any]:
        row = dict.fromkeys(COLUMNS) | {"cluster_name": "local", "runId": self._run} | dict(measured)
        self._insert(row)
        self._journal.add(row)
        return row

    def _insert(self, row: dict[str, Any]) -> None:
        with self._database as database:
            values = [row.get(name) for name in COLUMNS]
            database.execute(f"INSERT INTO results VALUES (NULL{', ?' * len(values)})", values)
        self._rows[_key_of(row)] = row

    def finished(self) -> pd.DataFrame:
        """Write all results to results.csv, and return them as a frame."""
        self._database.row_factory = None
        frame = pd.read_sql("SELECT * FROM results ORDER BY resId", self._database)
        write_table([frame], self._folder / "results.csv", raw=False)
        return frame


def check_version(database: sqlite3.Connection, path: Path) -> int:
    if (found := database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise too_new(path, found, VERSION)
    return found


@contextmanager
def opened_results(folder: Path) -> Iterator[Results]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with (
            closing(sqlite3.connect(folder / "lock", timeout=0)) as lock,
            closing(sqlite3.connect(folder / DATABASE, timeout=60)) as database,
        ):
            lock.execute("BEGIN EXCLUSIVE")
            if not check_version(database, folder / DATABASE):
                database.executescript(_TABLES)
            yield Results(folder, database)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another run is using {folder}; wait for it, or give another --out.") from None
        raise InputError(f"{folder / DATABASE} cannot be used ({error}); give another --out.") from error
