"""What a fit and a fitted model ask of a database: a sample to search on, and the values of aggregates."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.related.computing import require_same_spelling
from automl.related.database import Database
from automl.related.formats import Format, clock_of, floats_in, times_in
from automl.related.keys import keys_in, labels_in
from automl.related.naming import suggests_a_period
from automl.related.overwritten import overwritten_in
from automl.related.reach import Path, Step, rows_reached, step_up
from automl.related.store import Store
from game.errors import InputError
from game.related.schema import Schema, TableSchema
from game.related.tables import Categories, Column, Table

SEARCH_ROWS = 2_000_000
"""About the most rows of related tables that the search for aggregates gets."""
_SHORT_TABLE_SHARE = 0.1
"""A table with less than this share of `SEARCH_ROWS` is given to the search whole."""
_FEWEST_ENTITIES = 10
_MOST_STEPS = 3
_COMPARED_ROWS = 2000


def example_table(
    database: Database, schema: Schema, frame: pd.DataFrame, columns: Collection[str] | None = None
) -> Table:
    """Encode the keys, the cut-offs and the other columns of parsed examples, or only the given `columns`."""
    own = schema.examples
    encoded: dict[str, Column] = {}
    for name in own.columns if columns is None else columns:
        kind = own.columns[name]
        if name in own.links:
            encoded[name] = keys_in(frame[name])
        elif name == own.time:
            encoded[name] = times_in(frame[name], _any_zone(database, clock_of(database.structure)))
        elif kind in ("category", "text"):
            encoded[name] = labels_in(frame[name])
        else:
            encoded[name] = floats_in(
                frame[name], kind, Format(zone=clock_of(database.structure).zone or "UTC")
            )
    return Table(len(frame), encoded)


def _any_zone(database: Database, clock: Format) -> Format:
    """Return the format of the cut-offs. Where no table has a time, they may be in any zone."""
    return clock if any(database.times.values()) else Format(zone="UTC")


def aggregate_values(
    database: Database, schema: Schema, texts: Sequence[str], frame: pd.DataFrame, threads: int = 1
) -> pd.DataFrame:
    """Return the value of each expression for each of the parsed examples, in a column named by its text.

    Only the tables and columns that the expressions need are read, and they are kept for the next call.
    """
    computation = database.computations.of(schema, texts)
    examples = example_table(database, schema, frame, computation.example_columns)
    results = dict(zip(texts, computation.values(examples, threads), strict=True))
    numbers = {text: column for text, column in results.items() if not isinstance(column, Categories)}
    # One matrix makes a frame far quicker than many columns do, which counts when serving one row.
    matrix = np.array(list(numbers.values())).reshape(len(numbers), len(frame)).T
    values = pd.DataFrame(matrix, frame.index, list(numbers), copy=False)
    for place, (text, column) in enumerate(results.items()):
        if isinstance(column, Categories):
            values.insert(place, text, pd.Series(column.decoded(), frame.index, object))
    return values


def search_sample(
    database: Database, schema: Schema, examples: Table
) -> tuple[np.ndarray, Schema, dict[str, Table]]:
    """Return what to search for aggregates on: the positions of some examples, a schema, and its tables.

    A database of moderate size is returned whole. Of a larger one, some entities are drawn with all their
    examples and their whole histories, with the parents of those rows and all rows of short tables. The
    schema lacks what was overwritten after the cut-offs.
    """
    store = database.store
    schema = replace(schema, tables=_connected(schema))
    with store.lock:
        long = set()
        if is_large(database, schema):
            long = {
                name for name in schema.tables if size_of(database, name) > _SHORT_TABLE_SHARE * SEARCH_ROWS
            }
        slimmed = {name: _slimmed(database, schema, name) for name in long}
        schema = replace(schema, tables=schema.tables | slimmed)
        store.load({name: table.columns for name, table in schema.tables.items()})
        require_same_spelling(store, schema, examples)
        _require_known_keys(store, schema, examples)
        places, rows = _drawn(store, schema, examples, long) if long else (np.arange(examples.size), {})
        tables = {
            name: store.take(name, table.columns, rows.get(name)) for name, table in schema.tables.items()
        }
    schema = _without_overwritten(schema, tables, examples).without(_period_numbers(schema, tables))
    return places, schema, {name: tables[name] for name in schema.tables}


def _without_overwritten(schema: Schema, tables: dict[str, Table], examples: Table) -> Schema:
    found = overwritten_in(schema, tables, examples)
    for (table, column), evidence in found.columns.items():
        warn(
            f"The column {table}.{column} {evidence}, so it would show the future, and no aggregate reads it. "
            "If its value was known at each cut-off, add it to the examples."
        )
    for table, evidence in found.tables.items():
        warn(
            f"The table {table!r} {evidence}, so it would show the future, and no aggregate reads it. Give it "
            "a column of times, or a link to the rows that have them."
        )
    kept = {name: table for name, table in schema.tables.items() if name not in found.tables}
    return replace(schema, tables=kept).without(found.columns)


def _period_numbers(schema: Schema, tables: dict[str, Table]) -> list[tuple[str, str]]:
    """Return the logs' columns such as `week` that count up with their times, and so do not carry forward."""
    found = []
    for name, table in schema.tables.items():
        if not (schema.examples.time and table.time) or schema.children(name):
            continue
        rows = tables[name].take(np.arange(0, tables[name].size, tables[name].size // _COMPARED_ROWS + 1))
        in_time = np.argsort(np.asarray(rows.columns[table.time]))
        for column, kind in table.columns.items():
            if kind == "number" and suggests_a_period(column):
                values = pd.Series(np.asarray(rows.columns[column])[in_time]).dropna()
                if not (values < values.cummax() - 1).any():  # A time zone may blur a period's edge by one.
                    found.append((name, column))
    return found


def is_large(database: Database, schema: Schema) -> bool:
    """Return whether the search gets only a sample, so that an aggregate must keep to its own entity's rows."""
    return sum(size_of(database, name) for name in _connected(schema)) > SEARCH_ROWS


def size_of(database: Database, name: str) -> int:
    """Return a table's number of rows, which inference has counted unless a model's structure replaced it."""
    if name in database.findings.rows:
        return database.findings.rows[name]
    table = database.structure[name]
    database.store.load({name: [table.time or next(iter(table.columns))]})
    return database.store.size(name)


def _connected(schema: Schema) -> dict[str, TableSchema]:
    """Return the tables that some chain of links, in either direction, joins to the examples."""
    found = set(schema.examples.links.values())
    waiting = list(found)
    while waiting:
        table = waiting.pop()
        neighbours = {*schema[table].links.values(), *(child for child, _ in schema.children(table))}
        waiting += neighbours - found
        found |= neighbours
    return {name: table for name, table in schema.tables.items() if name in found}


def _slimmed(database: Database, schema: Schema, name: str) -> TableSchema:
    """Return a long table without its texts and unlinked identifiers, whose values would fill memory."""
    table = schema[name]
    is_parent = bool(schema.children(name)) or name in schema.examples.links.values()
    key = table.key if is_parent else None
    columns = {
        column: kind
        for column, kind in table.columns.items()
        if column == key
        or column in table.links
        or not (kind == "text" or column == table.key or (name, column) in database.findings.mostly_distinct)
    }
    return replace(table, columns=columns, key=key)


def _require_known_keys(store: Store, schema: Schema, examples: Table) -> None:
    for column, table in schema.examples.links.items():
        levels = cast(Categories, examples.columns[column]).levels
        keys = store.dictionary(table, schema[table].key)
        if len(levels) and len(keys) and (keys.find(levels) < 0).all():
            raise InputError(
                f"The column {column!r} matches no key of {table!r}: it has {levels[:1].tolist()[0]!r}, and "
                f"that table has {keys.levels[:1].tolist()[0]!r}; write the keys alike in both."
            )


def _drawn(
    store: Store, schema: Schema, examples: Table, long: set[str]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Draw entities whose histories have about `SEARCH_ROWS` rows. Return their examples and those rows."""
    keys = {column: cast(Categories, examples.columns[column]) for column in schema.examples.links}
    # With two keys, such as users and items, the one with fewer values would bring in the whole log.
    entity = max(keys, key=lambda column: len(keys[column].levels))
    paths: set[Path] = set()
    for column, table in schema.examples.links.items():
        start = (Step(column, table, str(schema[table].key)),)
        for path in _down_from(schema, start) if column == entity else [start]:
            paths.update(_up_from(schema, path, _MOST_STEPS))
    paths = {path for path in paths if path[-1].table in long}
    entities = len(keys[entity].levels)
    turns = np.append(np.random.default_rng(0).permutation(entities), entities)[keys[entity].codes]

    def first(count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        places = np.flatnonzero(turns < count) if count < entities else np.arange(examples.size)
        return places, rows_reached(store, paths, examples.take(places))

    # This many surely fit, if they are typical; their rows show how many more do.
    trial = max(_FEWEST_ENTITIES, entities * SEARCH_ROWS // sum(map(store.size, long)))
    trial_rows = sum(map(len, first(trial)[1].values()))
    places, rows = first(max(_FEWEST_ENTITIES, trial * SEARCH_ROWS // max(1, trial_rows)))
    return places, {name: rows.get(name, np.empty(0, np.intp)) for name in long}


def _down_from(schema: Schema, path: Path) -> Iterator[Path]:
    """Yield the path, and those that go on from it to children, grandchildren and so on."""
    yield path
    table = path[-1].table
    for child, link in schema.children(table) if len(path) <= _MOST_STEPS else ():
        yield from _down_from(schema, (*path, Step(str(schema[table].key), child, link)))


def _up_from(schema: Schema, path: Path, steps: int) -> Iterator[Path]:
    """Yield the path, and those that go on from it to parents, grandparents and so on."""
    yield path
    last = path[-1]
    for link in schema[last.table].links if steps else ():
        if link != last.target or link == schema[last.table].key:
            yield from _up_from(schema, (*path, step_up(schema, last.table, link)), steps - 1)
