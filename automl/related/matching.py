"""How a training table belongs to a database: its keys, cut-off and label window, and what it must not see."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from automl.notes import silently
from automl.printing import listed
from automl.tables.cells import Cells
from automl.tables.horizon import days_in
from automl.tables.kinds import kind_of_cells, kind_of_dtype
from automl.tables.names import folded, found_as
from automl.tables.reading import Expected
from game.errors import InputError
from game.expressions.notation import parse_related
from game.related.planning import plan_of
from game.related.reading import TableColumn, cells_read
from game.related.schema import Kind, Schema, TableSchema
from game.related.timing import dated_links

Tables = Mapping[str, TableSchema]

_CUTOFF_NAME = re.compile(r"(cut[ _-]?off|as[ _-]?of)([ _-]?(time|date|timestamp))?")
_ANY_TABLES_KEY = ("id", "key", "index")
"""Names that any table might give its key, and that therefore do not say which table is meant."""
_SAMPLE_ROWS = 5000
_LEAST_SHARE_OF_SPACING = 0.85
"""A gap between cut-offs counts as their spacing if it is this share of the median gap, as February does."""


def key_names(tables: Tables) -> set[str]:
    """Return every name under which a training table can hold keys of these tables."""
    keys = {table.key for table in tables.values() if table.key}
    return keys | {link for table in tables.values() for link in table.links}


def matched_keys(columns: Collection[str], tables: Tables, source: str) -> dict[str, str]:
    """Return the table that each of a training table's key columns refers to.

    A column is a key if it has the name of a table's key, or of a column that links to a table.
    """
    meant: dict[str, set[str]] = {}
    for name, column in found_as(key_names(tables), columns).items():
        linked = {table.links[name] for table in tables.values() if name in table.links}
        meant[column] = linked or {each for each, table in tables.items() if table.key == name}
    keys = {column: min(found) for column, found in meant.items() if len(found) == 1}
    specific = {column: table for column, table in keys.items() if folded(column) not in _ANY_TABLES_KEY}
    if specific:
        # Beside customer_id, a column called id mostly numbers the examples themselves.
        return {
            column: table
            for column, table in keys.items()
            if column in specific or _shares_attributes(columns, tables[table])
        }
    if keys:
        return keys
    if meant:
        column, found = next(iter(meant.items()))
        links = sorted({link for table in tables.values() for link in table.links} - {column})
        cure = f"rename it as the tables that link there do, such as {listed(links)}" if links else "rename it"
        raise InputError(f"The column {column!r} of {source} may be a key of {listed(sorted(found))}; {cure}.")
    known = [f"{name}.{table.key}" for name, table in tables.items() if table.key]
    if not known:
        raise InputError(
            f"None of the related tables has a key, and {source} shares no identifier with them; give the "
            "column that says whom a row is about one name in all, such as customer_id."
        )
    raise InputError(
        f"{source} has no key of the related tables, so its rows cannot be looked up in them; "
        f"give it a column with the name of one: {listed(known)}."
    )


def _shares_attributes(columns: Collection[str], table: TableSchema) -> bool:
    """Return whether a training table looks like rows of `table`, by having its time or all of its links."""
    own = {*table.links, *filter(None, [table.time])}
    found = found_as(own, columns)
    return table.time in found or (bool(table.links) and table.links.keys() <= found.keys())


def is_cutoff_name(name: str) -> bool:
    return bool(_CUTOFF_NAME.fullmatch(folded(name)))


def inferred_cutoff(dates: Collection[str], tables: Tables, source: str) -> str | None:
    """Return the cut-off column of a training table for which the user has named none.

    A wrong guess would let aggregates read the future, so only a name such as `cutoff` is certain enough.
    `dates` are the columns that hold dates. Tables without times need no cut-off.
    """
    named = list(filter(is_cutoff_name, dates))
    if len(named) == 1:
        return named[0]
    dated = [name for name, table in tables.items() if table.time]
    if not dated:
        return None
    if dates:
        cure = f"name it as time_column (--time-column), if it is one of {listed(dates)}"
    else:
        cure = "add a column of such dates, and name it as time_column (--time-column)"
    raise InputError(
        f"The related tables have times ({listed(dated)}), so each row of {source} needs a cut-off: the time "
        f"at which it would have been predicted. Without one, the model would learn from the future; {cure}."
    )


def label_window(horizon: Any, question: Mapping[str, Any] | None, cutoffs: np.ndarray) -> float:
    """Return the days that a target looks ahead: the horizon, or the question's, or the cut-offs' spacing."""
    gaps = np.diff(np.unique(cutoffs))
    spacing = float(gaps[gaps >= _LEAST_SHARE_OF_SPACING * np.median(gaps)].min()) if len(gaps) else 0.0
    if horizon is not None:
        return days_in(horizon, spacing)
    return float(question["horizon"]) if question and question["horizon"] else spacing


def kinds_of(frame: pd.DataFrame, expected: Mapping[str, Expected]) -> dict[str, Kind]:
    """Return what each of a training table's columns holds, judged from a sample. Durations are left out."""
    kinds: dict[str, Kind] = {}
    for name, column in frame.items():
        said = expected.get(str(name), Expected(None))
        kind = said.kind or kind_of_dtype(column)
        if kind is None:
            cells = Cells.of(column.iloc[:: len(column) // _SAMPLE_ROWS + 1])
            counts = dict(zip(cells.keys, cells.counts.tolist(), strict=True))
            with silently():
                kind = kind_of_cells(str(name), cells, counts, isinstance(column.dtype, pd.CategoricalDtype))
        if kind != "duration":
            kinds[str(name)] = kind
    return kinds


def named_columns(
    names: Iterable[str], tables: Tables, own_columns: Collection[Any] | None
) -> dict[str, list[TableColumn]]:
    """Return the columns of the related tables that some of `names` stand for, such as `orders.note`.

    A bare name stands for that column of every table, if the training table's `own_columns` lack it.
    """
    found: dict[str, list[TableColumn]] = {}
    for name in names:
        if own_columns is not None and found_as([name], map(str, own_columns)):
            continue
        for table, schema in tables.items():
            for column in schema.columns:
                if name == f"{table}.{column}" or (own_columns is not None and name == column):
                    found.setdefault(name, []).append((table, column))
    return found


def visible_schema(
    schema: Schema, answers: Collection[str], ignored: Iterable[TableColumn], question: Mapping[str, Any] | None
) -> Schema:
    """Return the schema without the `ignored` columns, and without those that would give the target away.

    `answers` names the target and the training table's other columns that are no inputs. A related table's
    column of such a name stays only if the table is a dated log, whose earlier rows are the example's history.
    """
    hidden = set(ignored)
    own_rows = _with_parents(schema.tables, set(schema.examples.links.values()))
    for name, table in schema.tables.items():
        # A table that takes its time only from the example's own rows, as a customer's profile does, is no log.
        has_times = table.time or any(table.links[link] not in own_rows for link in dated_links(schema, name))
        is_log = schema.examples.time and has_times and name not in own_rows
        # A training table that lies among the related ones has targets that look past their own cut-offs.
        if not is_log or is_cutoff_name(str(table.time)):
            hidden |= {(name, column) for column in found_as(answers, table.columns).values()}
    if question and not question["horizon"]:
        # A target that does not look ahead could be computed again from the columns that it reads.
        hidden |= cells_read(plan_of(parse_related(question["target"])[0], schema, is_label=True))
    return schema.without(hidden)


def _with_parents(tables: Tables, names: set[str]) -> set[str]:
    """Return these tables, and all that can be reached from them by following links."""
    wider = names | {parent for name in names for parent in tables[name].links.values()}
    return names if wider == names else _with_parents(tables, wider)
