"""A database's structure as text to read, and as a YAML file to correct."""

import os
from pathlib import Path
from typing import Any

import yaml

from automl.printing import counted, printable
from automl.related.catalog import Catalog
from automl.related.formats import Format, clock_of
from automl.related.inference import Findings
from automl.related.naming import is_rewritten
from automl.saving import replacing
from game.related.schema import Schema, TableSchema
from game.related.timing import dated_links

_HEADING = """\
# key: the column that identifies a row, or null. time: the column that says when a row became known, or null.
# links: for each column that holds another table's keys, that table.
# A table may also list dates that are known_ahead, columns to ignore, column_types and read_options.
"""


def described(findings: Findings) -> str:
    """Return a table of each table's key, time and links, and then what the user should check."""
    structure = findings.structure
    schema = Schema(structure, TableSchema({}))
    rows = [["table", "rows", "key", "time", "links"]]
    for name, table in structure.items():
        links = ", ".join(f"{column} -> {parent}" for column, parent in table.links.items())
        size = f"{findings.rows[name]:,}" if name in findings.rows else ""
        rows.append([name, size, table.key or "-", _time_of(schema, name), links or "-"])
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = [f"A database of {counted(len(structure), 'table')}:"]
    for name, size, key, time, links in rows:
        lines.append(
            f"  {name:<{widths[0]}}  {size:>{widths[1]}}  {key:<{widths[2]}}  {time:<{widths[3]}}  {links}"
        )
    return "\n".join(
        [*lines, *map(printable, _notes_on_dates(structure) + _cautions(schema) + findings.remarks)]
    )


def _time_of(schema: Schema, name: str) -> str:
    table = schema[name]
    if table.time:
        return table.time
    parents = dict.fromkeys(table.links[link] for link in dated_links(schema, name))
    return f"(from {' and '.join(parents)})" if parents else "-"


def _notes_on_dates(structure: dict[str, TableSchema]) -> list[str]:
    late: list[str] = []
    ahead: list[str] = []
    numeric: list[str] = []
    for name, table in structure.items():
        for column, kind in table.columns.items():
            if kind == "date" and column != table.time:
                (ahead if column in table.known_ahead else late).append(f"{name}.{column}")
            if unit := Format.of(table, column).numeric_time:
                numeric.append(f"{name}.{column} ({unit})")
    notes = {
        "Dates that are hidden until they have passed": late,
        "Dates that are known ahead": ahead,
        "Numbers that are read as times": numeric,
    }
    lines = [f"{title}: {', '.join(columns)}." for title, columns in notes.items() if columns]
    if zone := clock_of(structure).zone:
        lines.append(f"Times and cut-offs without a time zone are taken to be in {zone}.")
    return lines


def _cautions(schema: Schema) -> list[str]:
    """Return what may leak the future, or go unused, although the structure is as it was meant."""
    lines = []
    for name, table in schema.tables.items():
        for column, kind in table.columns.items():
            if kind == "date" and column != table.time and is_rewritten(column):
                lines.append(f"{name}.{column} shows that rows change later; ignore what is overwritten.")
        if dated_links(schema, name):
            lines.append(f"The rows of {name} count as known when their parents are; date any later ones.")
        elif (
            table.links and not (table.time or table.key) and any(each.time for each in schema.tables.values())
        ):
            lines.append(
                f"The rows of {name} have no time, and count as always known; date any that came later."
            )
        if len(schema.tables) > 1 and not (table.links or schema.children(name)):
            lines.append(f"No link joins {name} to another table.")
    return lines


def save_schema(path: Path, catalog: Catalog, findings: Findings) -> None:
    """Write a YAML file from which the same database is opened, with no key, time or link left to infer."""
    content: dict[str, Any] = {}
    if catalog.home:
        content["database"] = _relative(catalog.home, path)
    if zone := clock_of(findings.structure).zone:
        content["zone"] = zone
    if catalog.home and findings.ignored:
        content["ignore"] = findings.ignored
    elif columns := [name for name in findings.ignored if name not in catalog.sources]:
        content["ignore"] = columns
    content["tables"] = {
        name: _entries(name, table, catalog, path) for name, table in findings.structure.items()
    }
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
    with replacing(path) as temporary:
        temporary.write_text(_HEADING + text, encoding="utf-8")


def _entries(name: str, table: TableSchema, catalog: Catalog, path: Path) -> dict[str, Any]:
    file = catalog.source(name).path
    entries: dict[str, Any] = {}
    if file and (file.is_dir() or file.parent != catalog.home or file.name.partition(".")[0] != name):
        entries["path"] = _relative(file, path)
    entries |= {"key": table.key, "time": table.time, "links": dict(table.links)}
    optional = {
        "known_ahead": list(table.known_ahead),
        "column_types": catalog.column_types(name),
        "read_options": catalog.read_options(name),
    }
    return entries | {entry: value for entry, value in optional.items() if value}


def _relative(target: Path, schema_file: Path) -> str:
    """Return a path as the schema file should hold it, so that the two can be moved together."""
    try:
        return Path(os.path.relpath(target.resolve(), schema_file.resolve().parent)).as_posix()
    except ValueError:  # On Windows, they are on different drives.
        return str(target)
