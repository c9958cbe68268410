"""What the user says about a database, as arguments or in a schema file. The rest is inferred."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from automl.tables.names import found_as
from game.errors import InputError, advice

SCHEMA_SUFFIXES = (".yaml", ".yml", ".json")
_NOTHING = ("", "null", "Null", "NULL", "~", "None")
_TABLE_ENTRIES = ("path", "key", "time", "links", "known_ahead", "ignore", "column_types", "read_options")
_MAPPINGS = ("keys", "times", "links", "column_types", "read_options")
_EXAMPLES = {
    "keys": "{'orders': 'order_id'}",
    "times": "{'orders': 'placed'}",
    "links": "{'orders.customer_id': 'customers'}",
    "known_ahead": "['orders.due']",
    "ignore": "['customers.status']",
    "column_types": "{'orders.placed': 'date-dmy'}",
    "read_options": "{'encoding': 'cp1252'}",
}


@dataclass
class Declarations:
    """The arguments of `Database`, which documents them, with the names as the user wrote them."""

    keys: dict[str, str | None] = field(default_factory=dict)
    times: dict[str, str | None] = field(default_factory=dict)
    links: dict[str, str | None] = field(default_factory=dict)
    known_ahead: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    column_types: dict[str, str] = field(default_factory=dict)
    read_options: dict[str, Any] = field(default_factory=dict)
    """Options for all files; and under a table's name, a dict of options for that table."""
    zone: str | None = None

    @staticmethod
    def of(**given: Any) -> "Declarations":
        """Check the types of the user's arguments. An argument that is None says nothing."""
        checked = {name: _checked(name, value) for name, value in given.items() if value is not None}
        return Declarations(**checked)

    def updated(self, later: "Declarations") -> "Declarations":
        """Return both sets of declarations together. Where they differ, the `later` one holds."""
        merged: dict[str, Any] = {name: getattr(self, name) | getattr(later, name) for name in _MAPPINGS}
        return Declarations(
            **merged,
            known_ahead=self.known_ahead + later.known_ahead,
            ignore=self.ignore + later.ignore,
            zone=later.zone or self.zone,
        )


def _checked(name: str, value: Any) -> Any:
    if name == "zone":
        return str(value)
    if name == "read_options" and isinstance(value, Mapping):
        return {str(option): given for option, given in value.items() if given is not None}
    if name in _MAPPINGS:
        if isinstance(value, Mapping) and all(isinstance(each, str | None) for each in value.values()):
            return {str(key): each for key, each in value.items()}
        if name == "keys" and isinstance(value, Mapping):
            raise InputError(
                "A key is one column's name; join a key of several columns into one, or give None."
            )
    elif isinstance(value, str):
        return [value]
    elif isinstance(value, Mapping):  # As in {"orders": ["due"]}.
        return [f"{table}.{column}" for table, columns in value.items() for column in _checked(name, columns)]
    elif isinstance(value, Collection) and all(isinstance(each, str) for each in value):
        return list(value)
    raise InputError(f"{name} cannot be {value!r}; give something like {_EXAMPLES[name]}.")


def table_named(name: str, tables: Collection[str]) -> str:
    """Return the name of the table that the user means, whatever its letter case."""
    found = found_as([name], tables)
    if not found:
        raise InputError(f"The database has no table {name!r}; {advice(name, tables)}")
    return found[name]


def split_name(name: str, tables: Collection[str]) -> tuple[str, str | None] | None:
    """Split `table.column` or a bare `table`, either of which may have dots. Return None if it is neither."""
    if found := found_as([name], tables):
        return found[name], None
    for place in reversed([place for place, character in enumerate(name) if character == "."]):
        if found := found_as([name[:place]], tables):
            return found[name[:place]], name[place + 1 :]
    return None


@dataclass(frozen=True)
class SchemaFile:
    """The content of a YAML or JSON file that describes a database."""

    declarations: Declarations
    paths: dict[str, Path | None]
    """The tables that the file lists, each with its path if the file gives one."""
    database: Path | None
    """The folder or file that holds the tables without a path."""


def read_schema_file(path: Path) -> SchemaFile:
    """Read a schema file, in which a table's entries stand under its name or in `keys`, `times` and so on."""
    content = _loaded(path)
    names = [each.name for each in fields(Declarations)]
    known = [*names, "tables", "database"]
    for entry in content.keys() - known:
        # Other entries, such as notes on where the data came from, are the user's own business.
        if get_close_matches(entry.lower(), known, cutoff=0.75):
            raise InputError(f"{path} has an unknown entry {entry!r}; {advice(entry, known)}")
    listed = content.get("tables") or {}
    if not isinstance(listed, dict):
        raise InputError(f"In {path}, tables must give each table's name and then its path or its entries.")
    declarations = Declarations()
    paths = {}
    for table, entries in listed.items():
        entries = entries if isinstance(entries, dict) else {"path": entries}
        if unknown := [entry for entry in entries if entry not in _TABLE_ENTRIES]:
            cure = advice(unknown[0], _TABLE_ENTRIES)
            raise InputError(f"In {path}, the table {table!r} has an unknown entry {unknown[0]!r}; {cure}")
        paths[table] = _beside(path, entries.get("path"))
        declarations = declarations.updated(_of_table(table, entries))
    declarations = declarations.updated(Declarations.of(**{name: content.get(name) for name in names}))
    return SchemaFile(declarations, paths, _beside(path, content.get("database")))


def describes_database(path: Path) -> bool:
    """Return whether a file found in a folder is a schema file of ours, and not one of another program."""
    if path.suffix != ".json":
        return True
    try:
        content = _loaded(path)
    except InputError:
        return False
    return any(isinstance(content.get(entry), dict) for entry in ("tables", "keys", "times", "links"))


def _loaded(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig")
        # The base loader makes only text, lists and dicts, so that a column called `on` or `2024` stays a name.
        content = json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, yaml.BaseLoader)
        content = _with_nones({} if content is None else content)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} cannot be read ({' '.join(str(error).split())}); correct it.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} does not describe a database; give entries such as tables, times and links.")
    return content


def _with_nones(content: Any) -> Any:
    if not isinstance(content, dict):
        return None if content in _NOTHING else content
    converted = {name: _with_nones(value) for name, value in content.items()}
    if converted.get("header") in ("true", "false"):
        converted["header"] = converted["header"] == "true"
    return converted


def _beside(file: Path, relative: Any) -> Path | None:
    if not isinstance(relative, str | None):
        raise InputError(f"In {file}, a path cannot be {relative!r}; give the name of one file or folder.")
    return None if relative is None else file.parent / Path(relative).expanduser()


def _of_table(table: str, entries: dict[str, Any]) -> Declarations:
    """Return the declarations that stand under a table's name in a schema file."""
    own = Declarations.of(**{name: entries.get(name) for name in _TABLE_ENTRIES[3:]})
    links = {f"{table}.{column}": parent for column, parent in own.links.items()}
    return Declarations.of(
        keys={table: entries["key"]} if "key" in entries else None,
        times={table: entries["time"]} if "time" in entries else None,
        links={table: None} | links if "links" in entries else None,
        known_ahead={table: own.known_ahead},
        ignore={table: own.ignore},
        column_types={f"{table}.{column}": kind for column, kind in own.column_types.items()},
        read_options={table: own.read_options} if own.read_options else None,
    )
