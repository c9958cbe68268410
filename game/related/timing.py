"""When a row counts as known.

1. A row is known if its time lies strictly before the cut-off. A row whose time is missing is never known.
2. A date without a time of day has passed only when its day is over. So such dates are compared with the start
   of the cut-off's day, and likewise with the start of the day in which a window begins.
3. A row of an undated table takes the latest time of its dated parents. An empty link is ignored, but a link
   that matches no row leaves the time missing, since that parent may be yet to come.
4. A row that is reached through others, as a customer's lines are through invoices, takes the latest time.
5. Where rules 3 and 4 compare whole days with exact times, a whole day stands for its last microsecond.
"""

from collections.abc import Iterable

from game.related.schema import Schema
from game.related.tables import DAY

END_OF_DAY = DAY - 1e-6


def dated_links(schema: Schema, table: str) -> list[str]:
    """Return the link columns through which an undated table takes its time. A dated table has none."""
    if schema[table].time:
        return []
    distances = _distances_to_a_time(schema)
    return [
        link
        for link, parent in schema[table].links.items()
        if parent in distances
        # Of undated tables that link to each other, only the one further from a time takes the other's.
        and (distances[parent] < distances[table] or table not in _undated_ancestors(schema, parent))
    ]


def is_dated(schema: Schema, table: str) -> bool:
    """Return whether a table's rows have times, of their own or from their parents."""
    return table in _distances_to_a_time(schema)


def has_whole_days(schema: Schema, tables: Iterable[str]) -> bool:
    """Return whether all the times that these tables have, or take from parents, are whole days."""
    for table in tables:
        own = schema[table]
        if own.time and own.time not in own.whole_days:
            return False
        if not has_whole_days(schema, [own.links[link] for link in dated_links(schema, table)]):
            return False
    return True


def _distances_to_a_time(schema: Schema) -> dict[str, int]:
    """Return for each table that has or takes a time the number of links to the nearest dated table."""
    distances = {name: 0 for name, table in schema.tables.items() if table.time}
    for distance in range(1, len(schema.tables)):
        reached = [
            name
            for name, table in schema.tables.items()
            if name not in distances and any(parent in distances for parent in table.links.values())
        ]
        if not reached:
            break
        distances.update(dict.fromkeys(reached, distance))
    return distances


def _undated_ancestors(schema: Schema, table: str) -> set[str]:
    """Return the table and all that it links to, as far as they have no time of their own."""
    found: set[str] = set()
    waiting = [table]
    while waiting:
        name = waiting.pop()
        if name not in found and not schema[name].time:
            found.add(name)
            waiting += schema[name].links.values()
    return found
