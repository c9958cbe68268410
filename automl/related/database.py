"""`Database`: related tables, with their keys, times and links."""

import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.cores import cores_for
from automl.notes import taking_notes
from automl.related.catalog import Catalog, open_catalog
from automl.related.computing import Computations
from automl.related.declarations import Declarations, table_named
from automl.related.description import described, save_schema
from automl.related.formats import clock_of, times_as_given
from automl.related.implied import column_meant, with_implied_table
from automl.related.inference import Findings, infer_structure
from automl.related.periods import present_of
from automl.related.questions import Entities, seconds_of_cutoffs
from automl.related.sources import Rows
from automl.related.store import Store
from game.errors import InputError
from game.related.schema import TableSchema
from game.related.tables import Table

_MOST_VIEWS = 4
"""How many models' views of a database keep what they have read, for another call."""


class Database:
    """Related tables, such as customers, orders and events, to learn from with `fit(X, y, related=database)`.

    The keys, times and links that you do not give are inferred and printed. Where a table's time is in doubt,
    an error asks for it, since a wrong guess would let a model read the future. A column is read when it is
    first needed and then kept, so open the database again to see newer rows.

    Parameters
    ----------
    tables : dict or path
        A dict of frames (pandas, Polars or Arrow) or paths, by the tables' names. Or a folder of CSV, Parquet
        and xlsx files, a workbook, a DuckDB or SQLite file, or a YAML file such as `save` writes. A file called
        schema.yaml in the folder is read too.
    keys : dict, optional
        For a table, the column that identifies its rows, or None if it has none: `{"orders": "order_id"}`.
    times : dict, optional
        For a table, the column that says when a row became known, or None: `{"orders": "placed"}`.
    links : dict, optional
        For a column, the table whose keys it holds: `{"orders.customer_id": "customers"}`. A table that is
        named here gets no other links. None only rules out that column, or after a table's name, all its links.
    known_ahead : list of str, optional
        Dates that are known before they come, such as `"orders.due"`. Others are missing until they have
        passed.
    ignore : list of str, optional
        Tables and columns to leave out, such as `"customers.status"` if it is overwritten as time passes.
    zone : str, optional
        The time zone of the times and cut-offs that have none, if others have one: `"Europe/Paris"`.
    column_types : dict, optional
        As for an estimator, by `table.column`. A time that is a number may also be `unix-s`, `unix-ms`,
        `unix-us`, `unix-ns`, `yyyymmdd`, `excel`, `year` or `days`.
    read_options : dict, optional
        As for an estimator. Under a table's name it may hold the options for that table alone.
    schema : path, optional
        A YAML file with any of the above, for tables that are given apart from it, such as frames.
    verbose : bool, default=True
        Whether to print to standard error what was inferred.

    Examples
    --------
    >>> import pandas as pd
    >>> from automl import Database
    >>> customers = pd.DataFrame({"customer_id": [1, 2]})
    >>> orders = pd.DataFrame({"customer_id": [1, 2, 1], "placed": ["2024-01-05", "2024-01-20", "2024-03-01"]})
    >>> database = Database({"customers": customers, "orders": orders}, verbose=False)
    >>> database.links
    {'orders.customer_id': 'customers'}
    >>> database.examples("customers", "count(orders[next 28D]) == 0")
       customer_id     cutoff  target
    0            1 2024-02-03       0
    1            2 2024-02-03       1
    """

    def __init__(
        self,
        tables: Mapping[str, Any] | str | os.PathLike[str],
        keys: Mapping[str, str | None] | None = None,
        times: Mapping[str, str | None] | None = None,
        links: Mapping[str, str | None] | None = None,
        *,
        known_ahead: Collection[str] | None = None,
        ignore: Collection[str] | None = None,
        zone: str | None = None,
        column_types: Mapping[str, str] | None = None,
        read_options: Mapping[str, Any] | None = None,
        schema: str | os.PathLike[str] | None = None,
        verbose: bool = True,
    ) -> None:
        declared = Declarations.of(
            keys=keys,
            times=times,
            links=links,
            known_ahead=known_ahead,
            ignore=ignore,
            zone=zone,
            column_types=column_types,
            read_options=read_options,
        )
        with taking_notes() as notes:
            catalog = open_catalog(tables, schema).declaring(declared)
            findings, parsed = infer_structure(catalog)
        self._open(catalog, replace(findings, warnings=notes), parsed)
        if verbose and self.findings.has_guesses:
            print(self, file=sys.stderr)

    def _open(self, catalog: Catalog, findings: Findings, parsed: Mapping[str, Rows] | None = None) -> None:
        self.findings = findings
        self.store = Store(catalog, findings.structure, parsed)
        self._views: list[Database] = []
        self.computations = Computations(self.store)

    def __getstate__(self) -> tuple[Catalog, Findings]:
        """Pickle where the tables are, and not what has been read of them."""
        return self.store.catalog, self.findings

    def __setstate__(self, state: tuple[Catalog, Findings]) -> None:
        self._open(*state)

    def __repr__(self) -> str:
        return described(self.findings)

    @property
    def structure(self) -> dict[str, TableSchema]:
        """Each table's columns and their roles, as a model stores them."""
        return self.findings.structure

    @property
    def keys(self) -> dict[str, str | None]:
        """Each table's key, or None."""
        return {name: table.key for name, table in self.structure.items()}

    @property
    def times(self) -> dict[str, str | None]:
        """Each table's time, or None."""
        return {name: table.time for name, table in self.structure.items()}

    @property
    def links(self) -> dict[str, str]:
        """For each `table.column` that is a link, the table that it leads to."""
        return {
            f"{name}.{column}": parent
            for name, table in self.structure.items()
            for column, parent in table.links.items()
        }

    @cached_property
    def now(self) -> Any:
        """The cut-off just after the last event, which stands for the present.

        The clock's time would make everyone look idle in an export from last month. It is a timestamp, a number
        if the database's times are plain numbers, or None if it has no times.
        """
        dated = [name for name, time in self.times.items() if time and self.store.has(name, [time])]
        # A table that no link joins, such as one of holidays, has no events and may run on past them.
        parents = set(self.links.values())
        linked = [name for name in dated if self.structure[name].links or name in parents]
        seconds = present_of(self.store, linked or dated)
        return None if seconds is None else times_as_given(np.array([seconds]), clock_of(self.structure))[0]

    def examples(self, table: str, target: str, where: str | None = None, cutoffs: Any = None) -> pd.DataFrame:
        """Return labelled rows for `fit`: a frame of the table's key, `cutoff` and `target`.

        A row of the table is an example at each cut-off at which it exists, meets `where` and has a target. A
        cut-off is used only if the data cover the whole of its target's window. The frame carries the question,
        so `fit(examples, target="target", related=database)` needs no further argument.

        Parameters
        ----------
        table : str
            The table to ask about, such as `"customers"`. If they have no table, name their column in the
            logs, such as `"customer_id"`.
        target : str
            An expression that looks ahead, such as `"count(orders[next 28D]) == 0"`.
        where : str, optional
            A condition on the past, such as `"count(orders[90D]) > 0"`.
        cutoffs : int, str or list of dates, optional
            How many of the latest cut-offs to use, their spacing such as `"7D"`, or the cut-offs themselves. By
            default they are one target's window apart, and a very long table is sampled.

        Returns
        -------
        DataFrame
            The examples, in the order of their cut-offs. A database without times gives no `cutoff`.
        """
        if column := column_meant(table, self.structure):
            return with_entities(self, [column]).examples(column, target, where, cutoffs)
        with self.store.lock, taking_notes() as notes:
            examples = Entities(self.store, table).examples(target, where, cutoffs, cores_for(-1))
        examples.attrs["warnings"] = notes  # For the report of a model that is fitted on them.
        return examples

    def current(self, table: str, where: str | None = None, cutoff: Any = None) -> pd.DataFrame:
        """Return rows to predict for: the key and `cutoff` of each row of the table that meets `where`.

        Parameters
        ----------
        table : str
            The table to predict for, such as `"customers"`.
        where : str, optional
            The condition that the model's examples met.
        cutoff : date, optional
            The time as of which to predict, if it is not `now`.

        Returns
        -------
        DataFrame
            A row for each entity that meets the condition, and exists at the cut-off as an example has to: by
            its own time, or else by its first event.
        """
        if column := column_meant(table, self.structure):
            return with_entities(self, [column]).current(column, where, cutoff)
        cutoff = self.now if cutoff is None else cutoff
        if cutoff is None and any(self.times.values()):
            raise InputError("The database has no dated rows, so it has no present; give a cut-off.")
        seconds = None if cutoff is None else float(seconds_of_cutoffs(cutoff, self.store)[0])
        with self.store.lock:
            return Entities(self.store, table).current(where, seconds, cores_for(-1))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the keys, times and links, and where the tables are, as a YAML file to correct and open.

        Parameters
        ----------
        path : path
            The file to write. As schema.yaml in the tables' folder, it is read whenever that folder is opened.
        """
        if Path(path).suffix.lower() not in (".yaml", ".yml"):
            raise InputError(f"{path} is not named like a YAML file; give a name such as schema.yaml.")
        save_schema(Path(path), self.store.catalog, self.findings)

    def table(self, name: str) -> Table:
        """Return a whole table as aggregates see it.

        Parameters
        ----------
        name : str
            The table's name.

        Returns
        -------
        game.related.tables.Table
            Its columns as arrays, with dates in seconds since 1970.
        """
        name = table_named(name, self.structure)
        columns = self.structure[name].columns
        with self.store.lock:
            self.store.load({name: columns})
            return self.store.take(name, columns)

    def table_at(self, path: str | os.PathLike[str]) -> str | None:
        """Return the name of the table that is read from a file.

        Parameters
        ----------
        path : path
            A file, or a folder of a table's parts.

        Returns
        -------
        str or None
            The table's name, or None if the file is no table of this database.
        """
        for name, source in self.store.catalog.sources.items():
            if name in self.structure and source.path and source.path.resolve() == Path(path).resolve():
                return name
        return None

    def _view(self, structure: Mapping[str, TableSchema]) -> "Database":
        """Return a database on the same tables with another structure, or this one if it reads them alike."""
        if all(_reads_alike(table, self.structure.get(name)) for name, table in structure.items()):
            return self
        with self.store.lock:
            for view in self._views:
                if view.structure == structure:
                    return view
            view = _without_inference(self.store.catalog, replace(self.findings, structure=dict(structure)))
            self._views = [view, *self._views[: _MOST_VIEWS - 1]]
            return view


def _reads_alike(part: TableSchema, whole: TableSchema | None) -> bool:
    """Return whether a table is read in the same way as another, which may have further columns."""
    if whole is None or (part.key, part.time, part.links) != (whole.key, whole.time, whole.links):
        return False
    return all(
        kind == whole.columns.get(name) and part.formats.get(name) == whole.formats.get(name)
        for name, kind in part.columns.items()
    )


def _without_inference(catalog: Catalog, findings: Findings) -> Database:
    database = Database.__new__(Database)
    database._open(catalog, findings)
    return database


def with_entities(database: Database, columns: Collection[str]) -> Database:
    """Return a database on the same tables, with an implied table for the values of each of these columns."""
    structure = database.structure
    for column in columns:
        structure = with_implied_table(structure, column)
    return database._view(structure)


def database_like(
    source: Any,
    structure: Mapping[str, TableSchema],
    read_options: Mapping[str, Any] | None = None,
    column_types: Mapping[str, str] | None = None,
) -> Database:
    """Open tables under the structure that a model has stored, without inferring, asking or reading anything.

    `source` is a `Database`, or whatever one is made from. A table or a column may be missing until it is
    needed.
    """
    if isinstance(source, Database):
        return source._view(structure)
    declared = Declarations.of(read_options=read_options, column_types=column_types)
    return _without_inference(open_catalog(source).declaring(declared), Findings(dict(structure)))
