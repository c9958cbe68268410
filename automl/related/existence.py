"""From when on the rows of a table exist, so that none is an example before it could have been known."""

import numpy as np

from automl.related.store import Store
from game.related.schema import Schema, TableSchema
from game.related.tables import DAY
from game.related.timing import dated_links, is_dated


def existing_since(store: Store, schema: Schema, table: str) -> np.ndarray:
    """Return for each row the earliest cut-off at which it can be an example, or NaN if there is none.

    A row without a time counts from its first event. Before that, its being in the table would give away that
    events are to come.
    """
    if not is_dated(schema, table):
        return _first_seen(store, schema, table)
    since = known_since(store, schema, table)
    if np.isnan(since).any() and dated_children(schema, table):
        return np.where(np.isnan(since), _first_seen(store, schema, table), since)
    return since


def known_since(store: Store, schema: Schema, table: str) -> np.ndarray:
    """Return the earliest cut-off at which each row of a dated table is known, or NaN if it has no time."""
    own = schema[table]
    if own.time:
        store.load({table: [own.time]})
        return _passed(store.array(table, own.time).view(), own)
    links = dated_links(schema, table)
    store.load({table: links})
    latest = np.full(store.size(table), -np.inf)
    for link in links:
        parent = own.links[link]
        key = str(schema[parent].key)
        store.load({parent: [key]})
        times = known_since(store, schema, parent)
        by_code = np.full(len(store.dictionary(parent, key)) + 1, np.nan)
        by_code[store.array(parent, key).view()] = times
        by_code[-1] = -np.inf  # An empty link says nothing about the time.
        latest = np.maximum(latest, by_code[store.array(table, link).view()])
    return np.where(latest == -np.inf, np.nan, latest)


def dated_children(schema: Schema, table: str) -> list[tuple[str, str]]:
    """Return the table and the column of every link to `table` from a table that has a time of its own."""
    return [(child, link) for child, link in schema.children(table) if schema[child].time]


def _first_seen(store: Store, schema: Schema, table: str) -> np.ndarray:
    children = dated_children(schema, table)
    if not children:
        return np.full(store.size(table), -np.inf)
    for child, link in children:
        store.load({child: [link, str(schema[child].time)]})
    key = str(schema[table].key)
    first = np.full(len(store.dictionary(table, key)) + 1, np.inf)
    for child, link in children:
        own = schema[child]
        times = store.array(child, str(own.time))
        for (_, codes), (_, chunk) in zip(store.array(child, link).chunks(), times.chunks(), strict=True):
            np.minimum.at(first, codes, np.where(np.isnan(chunk), np.inf, _passed(chunk, own)))
    return first[store.array(table, key).view()]


def _passed(times: np.ndarray, table: TableSchema) -> np.ndarray:
    """Return the earliest cut-offs at which rows with these times are known."""
    return times + DAY if table.time in table.whole_days else np.nextafter(times, np.inf)
