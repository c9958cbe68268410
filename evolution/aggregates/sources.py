"""The sets of related rows that the search can aggregate, and the recipe of one aggregate over such a set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import cast

import numpy as np

from game.errors import InputError
from game.expressions import paths
from game.expressions.expression import Expression, column
from game.related.evaluation import Evaluator
from game.related.planning import plan_of
from game.related.plans import Aggregate, Route
from game.related.routes import shortest_routes
from game.related.schema import EXAMPLES, Schema
from game.related.tables import DAY, Categories, Column, Table
from game.related.timing import is_dated

WINDOWS = (
    *(60, 600, 3600, 6 * 3600),
    *(round(days * DAY) for days in (1, 3, 7, 14, 28, 56, 91, 182, 365, 730, 1461, 3652)),
)
"""The lengths of time, in seconds, from which each source takes those that suit its rows."""
_MOST_SOURCES = 60
_LONGEST_ROUTE = 3
_LEAST_SHARE = 0.08
_OFTEN_EMPTY = 0.01
_CHEAP_ROWS = 100_000
"""A source with more rows than this is drawn less often, since its candidates take longer."""


@dataclass(frozen=True, eq=False)
class Source:
    """The rows of one table that belong to the current row, or to a parent of it, by one route."""

    scope: str
    """The table of the current row. At the top of an expression, that is `EXAMPLES`."""
    head: tuple[Expression, ...]
    """The steps of the path before the table's brackets."""
    route: Route
    by: str | None
    anchor: tuple[Expression, ...]
    """The steps from the current row to the row that owns these rows."""
    is_dated: bool
    odds: float = 1.0
    windows: tuple[int, ...] = ()
    """The lengths of time at which these rows' histories differ. There are none without cut-offs."""
    most_rows: float = np.inf
    """The most rows that any example has."""

    @property
    def table(self) -> str:
        return self.route[0][0]

    @property
    def is_plain(self) -> bool:
        """Whether links alone lead to the rows, and no aggregate such as a driver's latest team."""
        return not any(step.operands for step in self.anchor)


@dataclass(frozen=True)
class Recipe:
    """The parts of one aggregate, which variation changes one at a time."""

    function: str
    source: Source
    value: Expression | None = None
    span: tuple[Expression, ...] = ()
    """The selectors, such as a window."""
    filters: tuple[Expression, ...] = ()
    of_pauses: bool = False

    @cached_property
    def expression(self) -> Expression:
        source = self.source
        by = [paths.selector("by", source.by)] if source.by else []
        bracket = paths.rows(source.table, *self.span, *self.filters, *by)
        aggregated = paths.path(*source.head, bracket, *([self.value] if self.value else []))
        if self.of_pauses:
            aggregated = paths.aggregate(paths.PAUSES, aggregated)
        return paths.aggregate(self.function, aggregated)


def link_step(schema: Schema, table: str, link: str) -> Expression:
    """Return the step along a link: the parent's name, unless that would be ambiguous."""
    own = schema[table]
    parent = own.links[link]
    is_clear = list(own.links.values()).count(parent) == 1 and parent not in own.links and parent != table
    return column(parent if is_clear else link)


def parents_of(schema: Schema, table: str, depth: int) -> Iterator[tuple[tuple[Expression, ...], str]]:
    """Yield the steps to each row that at most `depth` links lead to, with that row's table."""
    for link, parent in schema[table].links.items() if depth else ():
        step = link_step(schema, table, link)
        yield (step,), parent
        for further, end in parents_of(schema, parent, depth - 1):
            yield (step, *further), end


def is_filled_in_later(schema: Schema, evaluator: Evaluator, table: str, link: str) -> bool:
    """Return whether a link is often empty, and otherwise mostly leads to a later row, as `refund_id` does.

    That such a link has a value tells what was still to come, so the search must not read the value itself.
    """
    time, parents_time = schema[table].time, schema[schema[table].links[link]].time
    if table == EXAMPLES or not (time and parents_time and schema.examples.time):
        return False

    def values(*names: str) -> Column:
        return evaluator.column(plan_of(paths.path(*map(column, names)), schema, table=table), table)

    keys = cast(Categories, values(link))
    if np.sum(keys.codes < 0) <= _OFTEN_EMPTY * len(keys):
        return False
    lags = np.asarray(values(link, parents_time)) - np.asarray(values(time))
    return bool(np.sum(lags > 0) > np.sum(lags <= 0))


def example_sources(schema: Schema, evaluator: Evaluator, examples: Table, reads_others: bool) -> list[Source]:
    """Return the sources in which the examples have rows, the nearest first.

    Without `reads_others`, only the rows that belong to the examples' own keys are used.
    """
    sources: list[Source] = []
    for anchor, table in parents_of(schema, EXAMPLES, 3 if reads_others else 1):
        sources += _sources_under(schema, EXAMPLES, anchor, table, 0.6 ** (len(anchor) - 1))
    sources = _measured(sources, schema, evaluator, examples)
    latest: list[Source] = []
    for source in sources if reads_others else ():
        if source.is_dated and len(source.anchor) == len(source.route) == 1:
            for link, parent in schema[source.table].links.items():
                if link != source.route[0][1] and not is_filled_in_later(schema, evaluator, source.table, link):
                    anchor = (Recipe("last", source, column(link)).expression,)
                    # A parent with a time is an occasion, such as a race, which says less than a team does.
                    odds = 0.04 if is_dated(schema, parent) else 0.3
                    latest += _sources_under(schema, EXAMPLES, anchor, parent, odds, longest_route=1)
    return (sources + _measured(latest, schema, evaluator, examples))[:_MOST_SOURCES]


def inner_sources(schema: Schema, table: str, reads_others: bool) -> list[Source]:
    """Return the sources for an aggregate inside another: a row's children, and those of its parents."""
    sources = list(_sources_under(schema, table, (), table, 1.0, longest_route=1))
    for anchor, parent in parents_of(schema, table, 1 if reads_others else 0):
        sources += _sources_under(schema, table, anchor, parent, 0.5, longest_route=1)
    return sources


def _sources_under(
    schema: Schema,
    scope: str,
    anchor: tuple[Expression, ...],
    parent: str,
    odds: float,
    longest_route: int = _LONGEST_ROUTE,
) -> Iterator[Source]:
    """Yield a source for each of the shortest routes from a table up to `parent`, in its shortest notation."""
    has_one_key = scope == EXAMPLES and len(schema.examples.links) == 1
    heads = [(), anchor] if has_one_key and len(anchor) == 1 and not anchor[0].operands else [anchor]
    for table in schema.tables:
        for route in shortest_routes(schema, table, [parent]):
            if len(route) > longest_route:
                continue
            between = tuple(column(name) for name, _ in route[:0:-1])
            has_times = any(is_dated(schema, name) for name, _ in route)
            for head, steps, by in product(heads, [(), between], [None, route[0][1]]):
                source = Source(
                    scope, (*head, *steps), route, by, anchor, has_times, odds * 0.7 ** len(between)
                )
                if _route_of(source, schema) == route:
                    yield source
                    break


def _route_of(source: Source, schema: Schema) -> Route | None:
    try:
        plan = plan_of(Recipe("count", source).expression, schema, table=source.scope)
    except InputError:
        return None
    assert isinstance(plan, Aggregate)
    return plan.route


def _measured(sources: list[Source], schema: Schema, evaluator: Evaluator, examples: Table) -> list[Source]:
    """Return the sources that hold rows, with their windows, the likeliest first."""

    def values(function: str, source: Source, *span: Expression) -> np.ndarray:
        plan = plan_of(Recipe(function, source, span=span).expression, schema)
        return np.asarray(evaluator.evaluate([plan], examples)[0])

    measured = []
    for source in sorted(sources, key=lambda each: -each.odds)[:_MOST_SOURCES]:
        counts = values("count", source)
        if not counts.any():
            continue
        windows: list[int] = []
        longer = counts
        for window in WINDOWS[::-1] if source.is_dated and schema.examples.time else ():
            within = values("count", source, paths.selector("window", window))
            # A window tells little if it is nearly always empty, or holds the same rows as the next longer one.
            if np.mean(within[counts > 0] > 0) < _LEAST_SHARE:
                break
            if np.mean((within < longer)[counts > 0]) > _LEAST_SHARE:
                windows.insert(0, window)
                longer = within
        cost = max(1.0, evaluator.size_of(source.table) / _CHEAP_ROWS) ** 0.5
        measured.append(
            replace(source, odds=source.odds / cost, windows=tuple(windows), most_rows=float(counts.max()))
        )
    return measured
