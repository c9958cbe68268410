"""The encoded columns of a database. Each is read when it is first needed, and then kept with its index."""

import threading
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from automl.related.catalog import Catalog
from automl.related.formats import Format, floats_in, naming_table, plain_batches
from automl.related.keys import Dictionary, keys_in, labels_in, refuse_duplicates
from automl.related.sources import Rows
from automl.related.storage import RowIndex, StoredArray
from automl.tables.names import found_as
from automl.tables.reading import Reading
from game.errors import InputError
from game.related.schema import TableSchema
from game.related.tables import Categories, Column, Table

Needed = Mapping[str, Collection[str]]
"""The names of some columns of each of some tables."""


@dataclass
class _Loaded:
    """The columns of a table that have been read, and the indexes that have been built on them."""

    columns: dict[str, StoredArray]
    size: int
    version: object
    """The source's version when it was read."""
    indexes: dict[str, RowIndex] = field(default_factory=dict)


class Store:
    """Reads the tables of a catalog by a given structure, and finds their rows by key."""

    def __init__(
        self, catalog: Catalog, structure: Mapping[str, TableSchema], parsed: Mapping[str, Rows] | None = None
    ) -> None:
        """`parsed` has the rows of the tables that inference has read whole."""
        self.catalog = catalog
        self.structure = structure
        self.lock = threading.RLock()
        """To be held from `load` until the last use of what it read, since a server has several threads."""
        self._parsed = {table: [rows] for table, rows in (parsed or {}).items()}
        self._tables: dict[str, _Loaded] = {}
        self._dictionaries: dict[tuple[str, str | None], Dictionary] = defaultdict(Dictionary)

    def load(self, needed: Needed) -> None:
        """Read the columns that have not been read yet, or raise an error that names a missing one."""
        with self.lock:
            implied = list(filter(self._is_implied, needed))
            wanted = {
                table: self._to_read(table, set(needed[table])) for table in needed if table not in implied
            }
            lacking = {
                table: self._names_in_source(table, columns) for table, columns in wanted.items() if columns
            }
            try:
                for table, names in lacking.items():
                    with naming_table(table):
                        read = self._read(table, names)
                    if earlier := self._tables.get(table):
                        read.columns = earlier.columns | read.columns
                        read.indexes = {name: own for name, own in earlier.indexes.items() if name not in names}
                    self._tables[table] = read
                self._check_keys(lacking)
            except InputError:
                for table in lacking:  # The next call must fail too, and not use what was refused.
                    self._tables.pop(table, None)
                raise
            for table in implied:
                if table not in self._tables:
                    self._tables[table] = self._distinct_links_to(table)

    def _is_implied(self, table: str) -> bool:
        """Return whether a table is only the keys that others hold, as `automl.related.implied` describes."""
        own = self.structure[table]
        return list(own.columns) == [own.key] == [table] and not self.has(table, [])

    def _distinct_links_to(self, table: str) -> _Loaded:
        links = [
            (child, link)
            for child, own in self.structure.items()
            for link, parent in own.links.items()
            if parent == table
        ]
        # If none is there, loading them raises the error that names a missing one.
        links = [(child, link) for child, link in links if self.has(child, [link])] or links
        self.load({child: [link] for child, link in links})
        codes = np.flatnonzero(np.any([self._occurring(child, link) for child, link in links], axis=0))
        keys = StoredArray(np.int32)
        keys.append(codes[np.argsort(self.dictionary(table, table).levels[codes])])
        return _Loaded({table: keys}, len(keys), None)

    def has(self, table: str, columns: Collection[str]) -> bool:
        """Return whether these columns are there. Those that a model does not read need not be."""
        if not found_as([table], self.catalog.sources):
            return False
        return len(found_as(columns, self.catalog.names(table))) == len(set(columns))

    def _to_read(self, table: str, needed: set[str]) -> list[str]:
        """Return the columns to read. They include the loaded ones, unless the rows are sure to line up."""
        if loaded := self._tables.get(table):
            if needed <= loaded.columns.keys():
                return []
            is_unchanged = loaded.version is not None and loaded.version == self.catalog.source(table).version()
            needed = needed - loaded.columns.keys() if is_unchanged else needed | loaded.columns.keys()
        return [name for name in self.structure[table].columns if name in needed]

    def _names_in_source(self, table: str, columns: list[str]) -> dict[str, str]:
        names = found_as(columns, self.catalog.names(table))
        if missing := [repr(name) for name in columns if name not in names]:
            raise InputError(
                f"The table {table!r} lacks {', '.join(missing)}, which the model needs; "
                "add every column that it learned from."
            )
        return names

    def _read(self, table: str, names: Mapping[str, str]) -> _Loaded:
        """Read and encode the columns of a table. `names` maps them to their names in the source."""
        formats = {column: Format.of(self.structure[table], column) for column in names}
        arrays = {
            column: StoredArray(np.int32 if self._is_coded(table, column) else np.float64) for column in names
        }
        own_names = list(names.values())
        reading = self._reading(table, names)
        source = self.catalog.source(table)
        if table not in self._parsed and source.is_worth_keeping:
            everything = found_as(self.structure[table].columns, self.catalog.names(table))
            self._parsed[table] = list(
                source.batches(list(everything.values()), self._reading(table, everything))
            )
        version = source.version()
        batches = self._parsed.get(table) or source.batches(own_names, reading)
        size = 0
        for frame, _ in plain_batches(table, batches, own_names, reading):
            size += len(frame)
            for column, own in names.items():
                arrays[column].append(self._encoded(table, column, frame[own], formats[column]))
        return _Loaded(arrays, size, version)

    def _reading(self, table: str, names: Mapping[str, str]) -> Reading:
        """Return the options by which these columns are read as they were when the structure was inferred."""
        schema = self.structure[table]
        formats = {column: Format.of(schema, column) for column in names}
        given = self.catalog.reading(table)
        return replace(
            given,
            known={own: formats[column].expected(schema.columns[column]) for column, own in names.items()},
            # As for a flat table, the user may change how a column is written, but not what it holds.
            types={
                name: said for name, said in given.types.items() if said.kind == "date" and said.format_hint
            },
            usual_decimal=next((each.decimal for each in formats.values() if each.decimal), ""),
            known_only=True,
        )

    def _is_coded(self, table: str, column: str) -> bool:
        return self.structure[table].columns[column] in ("category", "text")

    def _encoded(self, table: str, column: str, cells: pd.Series, written: Format) -> np.ndarray:
        schema = self.structure[table]
        if not self._is_coded(table, column):
            return floats_in(cells, schema.columns[column], written)
        is_key = column == schema.key or column in schema.links
        return self.dictionary(table, column).encode(keys_in(cells) if is_key else labels_in(cells))

    def _check_keys(self, read: Collection[str]) -> None:
        """Refuse duplicate keys, and links that are spelled unlike their keys, in the tables just `read`."""
        for table, loaded in self._tables.items():
            schema = self.structure[table]
            if table in read and schema.key in loaded.columns:
                codes = loaded.columns[schema.key].view()
                if self._occurring(table, schema.key).sum() < (codes >= 0).sum():
                    refuse_duplicates(
                        table, schema.key, Categories(codes, self.dictionary(table, schema.key).levels)
                    )
            for link, parent in schema.links.items():
                if link in loaded.columns and (table in read or parent in read):
                    self._check_link(table, link, parent)

    def _check_link(self, table: str, link: str, parent: str) -> None:
        key = self.structure[parent].key
        dictionary = self.dictionary(table, link)
        if not (dictionary.holds_texts and parent in self._tables and key in self._tables[parent].columns):
            return
        in_parent = self._occurring(parent, key)
        unknown = dictionary.levels[self._occurring(table, link) & ~in_parent]
        keys = Dictionary(dictionary.levels[in_parent])
        keys.refuse_other_spelling(unknown, f"The link {table}.{link}", f"{parent}.{key}")

    def _occurring(self, table: str, column: str) -> np.ndarray:
        """Return a mask of the codes of a column's dictionary that some row of the column has."""
        occurs = np.zeros(len(self.dictionary(table, column)) + 1, dtype=bool)
        for _, codes in self.array(table, column).chunks():
            occurs[codes] = True
        return occurs[:-1]

    def dictionary(self, table: str, column: str | None) -> Dictionary:
        """Return the dictionary of a column's codes. A key and all links to it share one."""
        passed = set()
        while column in self.structure[table].links and (table, column) not in passed:
            passed.add((table, column))
            table = self.structure[table].links[column]
            column = self.structure[table].key
        if (table, column) in passed:  # Keys that link to each other.
            table, column = min(passed)
        return self._dictionaries[table, column]

    def size(self, table: str) -> int:
        return self._tables[table].size

    def array(self, table: str, column: str) -> StoredArray:
        """Return a loaded column: its numbers, its seconds since 1970, or its dictionary's codes."""
        return self._tables[table].columns[column]

    def index(self, table: str, column: str) -> RowIndex:
        """Return the index of a loaded key or link."""
        loaded = self._tables[table]
        if column not in loaded.indexes:
            loaded.indexes[column] = RowIndex(loaded.columns[column], len(self.dictionary(table, column)))
        return loaded.indexes[column]

    def take(self, table: str, columns: Collection[str], rows: np.ndarray | None = None) -> Table:
        """Return some or all rows of loaded columns. Categories keep only the levels that those rows have."""
        taken: dict[str, Column] = {}
        for column in columns:
            whole = self.array(table, column).view()
            values = whole.copy() if rows is None else whole[rows]
            if self._is_coded(table, column):
                taken[column] = compact(values, self.dictionary(table, column).levels)
            else:
                taken[column] = values
        return Table(self.size(table) if rows is None else len(rows), taken)


def distinct(codes: np.ndarray, limit: int) -> np.ndarray:
    """Return the distinct codes, all below `limit`, in ascending order and without the -1 for missing."""
    if len(codes) * 16 < limit:  # Sorting a few is quicker than marking them among many.
        ordered = np.sort(codes)
        return ordered[np.diff(ordered, prepend=-1) > 0]
    occurs = np.zeros(limit + 1, dtype=bool)
    occurs[codes] = True
    return np.flatnonzero(occurs[:limit])


def compact(codes: np.ndarray, levels: np.ndarray) -> Categories:
    """Return a column of categories with only the levels that occur in it, in their old order."""
    used = distinct(codes, len(levels))
    renumbered = np.empty(len(levels) + 1, np.int32)  # Only the entries that are set get read.
    renumbered[used] = np.arange(len(used))
    renumbered[-1] = -1
    return Categories(renumbered[codes], levels[used])
