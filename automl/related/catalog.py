"""Finds the tables of a database in a dict, a folder, a workbook, a DuckDB or SQLite file, or a schema file."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from automl.related.declarations import (
    SCHEMA_SUFFIXES,
    Declarations,
    SchemaFile,
    describes_database,
    read_schema_file,
    split_name,
    table_named,
)
from automl.related.formats import NUMERIC_TIMES
from automl.related.sources import FileSource, FrameSource, Source
from automl.related.sql_files import tables_in_sql_file
from automl.tables.files.workbook import filled_sheets
from automl.tables.names import found_as
from automl.tables.reading import FILE_OPTIONS, TYPES, Reading
from game.errors import InputError, advice

_TABLE_FILE = re.compile(r"(.+?)(\.(snappy|zstd))?\.(parquet|pq|csv|tsv|csv\.gz|tsv\.gz|xlsx|xlsm)", re.I)
_WORKBOOKS = (".xlsx", ".xlsm")
_HIDDEN = (".", "_", "~$")
_PART = re.compile(r".*=|(part|data|chunk|batch)\b|.*\d", re.IGNORECASE)
"""Matches the name of a part of a table, such as year=2024, part-0.parquet or 2024-01.csv."""


@dataclass(frozen=True)
class Catalog:
    """The tables of a database, none of which has been read, and what the user has declared about them."""

    sources: dict[str, Source]
    declarations: Declarations
    home: Path | None = None
    """The folder or file that holds the tables, unless each was given apart."""
    skipped: list[str] = field(default_factory=list)
    """The subfolders that hold files of tables, but do not look like one table in parts."""

    def source(self, table: str) -> Source:
        """Return the source of a table that a model needs."""
        found = found_as([table], self.sources)
        if not found:
            have = ", ".join(map(repr, self.sources))
            raise InputError(
                f"The database lacks the table {table!r}, which the model needs; it has {have}. Add that table."
            )
        return self.sources[found[table]]

    def names(self, table: str) -> list[str]:
        return self.source(table).names(self._file_reading(table))

    def read_options(self, table: str) -> dict[str, Any]:
        options = self.declarations.read_options
        shared = {name: value for name, value in options.items() if not isinstance(value, Mapping)}
        own = {name: value for name, value in options.items() if isinstance(value, Mapping)}
        found = found_as([table], own)
        return shared | dict(own[found[table]] if found else {})

    def _file_reading(self, table: str) -> Reading:
        return Reading.of(self.read_options(table), None)

    def column_types(self, table: str) -> dict[str, str]:
        """Return the types that the user gave for a table's columns, as `table.column` or a bare `column`."""
        bare, qualified = {}, {}
        for name, kind in self.declarations.column_types.items():
            own_table, column = split_name(name, [table]) or (None, None)
            if own_table and column:
                qualified[column] = kind
            else:
                bare[name] = kind
        names = self.names(table)
        return {own: said[name] for said in (bare, qualified) for name, own in found_as(said, names).items()}

    def reading(self, table: str) -> Reading:
        """Return the user's options for reading a table."""
        types = self.column_types(table)
        plain_types = {name: "number" if kind in NUMERIC_TIMES else kind for name, kind in types.items()}
        return Reading.of(self.read_options(table), plain_types)

    def declaring(self, later: Declarations) -> "Catalog":
        """Return the catalog with further declarations, and without the tables that they ignore."""
        declarations = self.declarations.updated(later)
        types = [*TYPES, *NUMERIC_TIMES]
        if unknown := [kind for kind in declarations.column_types.values() if kind not in types]:
            raise InputError(f"There is no column type {unknown[0]!r}; {advice(unknown[0], types)}")
        for name, value in later.read_options.items():
            if isinstance(value, Mapping) and name not in FILE_OPTIONS:
                table_named(name, self.sources)
        return replace(self, declarations=declarations)


def open_catalog(tables: Any, schema: str | os.PathLike[str] | None = None) -> Catalog:
    """Find the tables that the user gave. A `schema` file replaces the one that a folder may have."""
    described = None if schema is None else read_schema_file(_existing(schema))
    if isinstance(tables, Mapping):
        catalog = Catalog(
            {str(name): _source(str(name), table) for name, table in tables.items()}, Declarations()
        )
    elif not isinstance(tables, str | os.PathLike):
        raise InputError(
            f"Related tables cannot be a {type(tables).__name__}; give a dict of frames or paths by the "
            "tables' names, a folder, a DuckDB or SQLite file, or a YAML file."
        )
    else:
        path = _existing(tables)
        schema_path = _schema_file_at(path)
        if described is None and schema_path:
            described = read_schema_file(schema_path)
            catalog = _listed_in(described, schema_path.parent, path.is_dir())
        else:
            catalog = _found_at(path, described.paths if described else ())
    if not catalog.sources or "" in catalog.sources:
        raise InputError("The database has no table with a name; give CSV, Parquet or xlsx files, or frames.")
    return catalog.declaring(described.declarations) if described else catalog


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist; give a folder of tables, or a DuckDB, SQLite or YAML file.")
    return path.absolute()


def _source(name: str, table: Any) -> Source:
    if isinstance(table, str | os.PathLike):
        return FileSource(Path(table).expanduser().absolute())
    return FrameSource(name, table)


def _schema_file_at(path: Path) -> Path | None:
    """Return the path itself if it is a schema file, or the schema file in that folder if there is one."""
    if not path.is_dir():
        return path if path.suffix.lower() in SCHEMA_SUFFIXES else None
    files = (path / f"schema{suffix}" for suffix in SCHEMA_SUFFIXES)
    return next((file for file in files if file.is_file() and describes_database(file)), None)


def _listed_in(described: SchemaFile, folder: Path, folder_was_given: bool) -> Catalog:
    """Return the tables of a schema file: those with a path, and all that are where the others must be."""
    with_path = {name: path for name, path in described.paths.items() if path}
    sources: dict[str, Source] = {name: FileSource(path) for name, path in with_path.items()}
    is_complete = bool(with_path) and len(with_path) == len(described.paths)
    if is_complete and not (described.database or folder_was_given):
        return Catalog(sources, Declarations())
    found = _found_at(_existing(described.database or folder), described.paths, with_path)
    return replace(found, sources=found.sources | sources)


def _found_at(path: Path, listed: Collection[str], placed: Mapping[str, Path] | None = None) -> Catalog:
    """Return the tables in a folder or a file.

    A subfolder whose name is `listed` is a table whatever it holds. The tables in `placed` are known already.
    """
    if path.is_dir():
        return _in_folder(path, listed, placed or {})
    sources: dict[str, Source] | None
    if path.suffix.lower() in _WORKBOOKS:
        sources = {sheet: FileSource(path, sheet) for sheet in filled_sheets(path)}
    elif named := _TABLE_FILE.fullmatch(path.name):
        sources = {named[1]: FileSource(path)}
    else:
        sources = tables_in_sql_file(path)
    if sources is None:
        raise InputError(f"{path} is no DuckDB, SQLite, xlsx or YAML file; give one, or a folder of tables.")
    return Catalog(sources, Declarations(), path)


def _in_folder(folder: Path, listed: Collection[str], placed: Mapping[str, Path]) -> Catalog:
    taken = {path.resolve() for path in placed.values()}
    paths: dict[str, Path] = {}
    skipped = []
    for path in _visible_in(folder):
        named = _TABLE_FILE.fullmatch(path.name)
        name = named[1] if named else path.name
        if name in placed or path.resolve() in taken:
            continue
        if not named:
            files = [file for file in path.rglob("*") if _TABLE_FILE.fullmatch(file.name)]
            if not files:
                continue
            if name not in listed and not all(_is_part(file.relative_to(path), name) for file in files):
                skipped.append(name)
                continue
        if name in paths:
            raise InputError(f"Both {paths[name]} and {path} would be the table {name!r}; move or rename one.")
        paths[name] = path
    return Catalog({name: FileSource(path) for name, path in paths.items()}, Declarations(), folder, skipped)


def _visible_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not path.name.startswith(_HIDDEN)]


def _is_part(relative: Path, table: str) -> bool:
    first = relative.parts[0]
    return first.startswith((table, *_HIDDEN)) or bool(_PART.match(first))
