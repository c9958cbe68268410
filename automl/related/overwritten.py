"""Finds what was overwritten as events came in, such as a customer's total, status or last order.

An export holds today's value of such a column, which tells a past example what came next. No rule on times can
hide it, but it can be recognised: it agrees with its row's events up to the end of the data, more closely than
anything could that was known at the start. So can a table without a time that gets rows with each event. The
targets play no part in this.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from automl.related import naming
from automl.related.whole_histories import WholeHistories, pass_a_cutoff
from game.related.cache import Cache
from game.related.joins import Joins
from game.related.reading import TableColumn
from game.related.schema import Schema
from game.related.tables import DAY, Table
from game.related.timing import dated_links, is_dated

_CACHE_BYTES = 200 << 20


@dataclass
class Overwritten:
    """What depends on events after the examples' cut-offs, each with the evidence in words."""

    columns: dict[TableColumn, str] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)


def overwritten_in(schema: Schema, tables: Mapping[str, Table], examples: Table) -> Overwritten:
    """Return the columns, and the tables without a time, that would show these examples their future."""
    found = Overwritten()
    if not schema.examples.time:
        return found
    cutoffs = np.unique(np.asarray(examples.columns[schema.examples.time]))
    joins = Joins(schema, tables, Cache(_CACHE_BYTES))
    for name, table in schema.tables.items():
        since = joins.times(name) if is_dated(schema, name) else np.full(tables[name].size, -np.inf)
        columns = {
            column: tables[name].columns[column]
            for column, kind in table.columns.items()
            if kind != "text" and not table.has_role(column) and column not in table.known_ahead
        }
        for column, values in columns.items():
            is_rewritten = table.columns[column] == "date" and naming.is_rewritten(column)
            if is_rewritten and pass_a_cutoff(since + DAY, np.asarray(values), cutoffs).any():
                found.columns[name, column] = "is the date of its row's latest change"

        counts = dict(_counts_of_undated_children(schema, joins, name, tables[name].size))
        logs = [(child, link) for child, link in schema.children(name) if schema[child].time]
        for child, link in logs if columns or counts else ():
            histories = WholeHistories(schema, tables, joins, child, link)
            if not histories.go_on_after(since, cutoffs):
                continue
            for column, values in columns.items():
                if evidence := histories.explain(column, values):
                    found.columns.setdefault((name, column), evidence)
            for other, values in counts.items():
                if histories.explain_count(values):
                    found.tables[other] = f"has no time, but gets rows with new {child}"
    return found


def _counts_of_undated_children(
    schema: Schema, joins: Joins, parent: str, size: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each child table that has neither a time nor children, with each parent's number of its rows."""
    for child, link in schema.children(parent):
        is_named = child in schema.examples.links.values()
        # Rows that have another dated parent, as an order's lines do, get their times from that one.
        has_time = schema[child].time or set(dated_links(schema, child)) - {link}
        if not (has_time or is_named or schema.children(child)):
            owners = joins.rows_with(joins.categories(child, link), parent)
            yield child, np.bincount(owners[owners >= 0], minlength=size).astype(float)
