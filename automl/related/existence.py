"""From when on the rows of a table exist, so that none is an example before it could have been known."""

import numpy as np

from automl.related.store import Store
from game.related.schema import Schema, TableSchema
from game.related.tables import DAY
from game.related.timing import dated_links, is_dated


def existing_since(store: Store, schema: Schema, table: str, rows: np.ndarray) -> np.ndarray:
    """Return for these rows the earliest cut-off at which each can be an example, or NaN if there is none.

    A row without a time counts from its first event. Before that, its being in the table would give away that
    events are to come.
    """
    if not (is_dated(schema, table) and _has_times(store, schema, table)):
        first = _first_seen(store, schema, table)
        return np.full(len(rows), -np.inf) if first is None else first[rows]
    since = known_since(store, schema, table)[rows]
    first = _first_seen(store, schema, table) if np.isnan(since).any() else None
    return since if first is None else np.where(np.isnan(since), first[rows], since)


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


def _first_seen(store: Store, schema: Schema, table: str, passed: tuple[str, ...] = ()) -> np.ndarray | None:
    """Return when each row's first event was known, or None if no table has events of such rows.

    The events of an undated child count too, as those of a customer's accounts do. A row without any gets
    infinity. Tables that a model does not read may be absent, and are passed over.
    """
    seen: list[tuple[str, str, np.ndarray | None]] = []
    for child, link in schema.children(table):
        own = schema[child]
        if not (store.has(child, [link]) and _has_times(store, schema, child)):
            continue
        store.load({child: [link, *filter(None, [own.time])]})
        if own.time:
            seen.append((child, link, None))
        elif child == table or child in passed:
            continue
        elif set(dated_links(schema, child)) - {link}:
            seen.append((child, link, known_since(store, schema, child)))
        elif own.key and store.has(child, [own.key]):
            times = _first_seen(store, schema, child, (*passed, table))
            if times is not None:
                seen.append((child, link, times))
    if not seen:
        return None

    key = str(schema[table].key)
    store.load({table: [key]})
    first = np.full(len(store.dictionary(table, key)) + 1, np.inf)
    for child, link, times in seen:
        own = schema[child]
        for start, codes in store.array(child, link).chunks():
            part = slice(start, start + len(codes))
            known = (
                _passed(store.array(child, str(own.time)).view()[part], own) if times is None else times[part]
            )
            np.minimum.at(first, codes, np.where(np.isnan(known), np.inf, known))
    return first[store.array(table, key).view()]


def _has_times(store: Store, schema: Schema, table: str) -> bool:
    """Return whether the database has all the columns from which a table's rows get their times."""
    own = schema[table]
    if own.time:
        return store.has(table, [own.time])
    for link in dated_links(schema, table):
        parent = own.links[link]
        has_link = store.has(table, [link]) and store.has(parent, [str(schema[parent].key)])
        if not (has_link and _has_times(store, schema, parent)):
            return False
    return True


def _passed(times: np.ndarray, table: TableSchema) -> np.ndarray:
    """Return the earliest cut-offs at which rows with these times are known."""
    return times + DAY if table.time in table.whole_days else np.nextafter(times, np.inf)
