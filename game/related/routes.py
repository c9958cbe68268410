"""Finds the links by which the rows of one table belong to a row of another."""

from collections.abc import Collection

from game.errors import InputError, advice
from game.expressions.expression import quoted
from game.related.plans import Route
from game.related.schema import Schema

_LONGEST_ROUTE = 5


def shortest_routes(schema: Schema, table: str, parents: Collection[str], by: str | None = None) -> list[Route]:
    """Return the shortest routes from `table` up to any of the `parents`. `by` names the first link."""
    routes: list[Route] = [((table, link),) for link in schema[table].links if by in (None, link)]
    for _ in range(_LONGEST_ROUTE):
        if arrived := [route for route in routes if end_of(schema, route) in parents]:
            return arrived
        routes = [
            (*route, (end_of(schema, route), link))
            for route in routes
            for link in schema[end_of(schema, route)].links
        ]
    return []


def end_of(schema: Schema, route: Route) -> str:
    table, link = route[-1]
    return schema[table].links[link]


def only_route(schema: Schema, table: str, parents: Collection[str], by: str | None = None) -> Route:
    """Return the one shortest route from `table` up to any of the `parents`, or raise InputError."""
    if table not in schema.tables:
        raise InputError(f"The database has no table {table!r}; {advice(table, schema.tables)}")
    if by is not None and by not in schema[table].links:
        raise InputError(f"The table {table!r} has no link {by!r}; {advice(by, schema[table].links)}")
    routes = shortest_routes(schema, table, parents, by)
    named = " or ".join(map(repr, parents))
    if not routes:
        raise InputError(
            f"No links lead from {table!r} to {named}; declare the link, or write the path through a table "
            "that both link to, as in accounts.transactions[all]."
        )
    if len(routes) == 1:
        return routes[0]
    ends = list(dict.fromkeys(end_of(schema, route) for route in routes))
    links = list(dict.fromkeys(route[0][1] for route in routes))
    if len(ends) > 1:
        cure = " or ".join(f"{quoted(end)}.{quoted(table)}[...]" for end in ends)
    elif len(links) > 1:
        cure = " or ".join(f"{quoted(table)}[..., by {quoted(link)}]" for link in links)
    else:
        cure = "the tables in between, each with its link, as in matches[all, by home_team].goals[all]"
    raise InputError(f"The rows of {table!r} belong to {named} in more than one way; write {cure}.")
