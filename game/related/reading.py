"""Which columns of which tables a plan reads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from game.related.plans import Aggregate, Cell, Lookup, OfExample, Plan
from game.related.schema import EXAMPLES, Schema
from game.related.timing import dated_links

TableColumn = tuple[str, str]


def needed_columns(plans: Iterable[Plan], schema: Schema) -> dict[str, set[str]]:
    """Return by table the columns that it takes to compute the plans, with the keys, links and times."""
    needed = defaultdict(set)
    if schema.examples.time:
        needed[EXAMPLES].add(schema.examples.time)
    for plan in plans:
        for table, part in parts_by_table(plan):
            for name, column in _own_columns(part, table, schema):
                needed[name].add(column)
    return dict(needed)


def cells_read(plan: Plan) -> set[TableColumn]:
    """Return the columns that a plan names, without those that it needs only to join and to order rows."""
    return {(table, part.column) for table, part in parts_by_table(plan) if isinstance(part, Cell)}


def parts_by_table(plan: Plan, table: str = EXAMPLES) -> Iterator[tuple[str, Plan]]:
    """Yield each node of a plan, after the name of the table whose row is the current one there."""
    yield table, plan
    if isinstance(plan, Lookup | Aggregate):
        yield from parts_by_table(plan.key, table)
        for part in plan.parts[1:]:
            yield from parts_by_table(part, plan.table)
    else:
        for part in plan.parts:
            yield from parts_by_table(part, EXAMPLES if isinstance(plan, OfExample) else table)


def _own_columns(plan: Plan, table: str, schema: Schema) -> Iterator[TableColumn]:
    if isinstance(plan, Cell):
        yield table, plan.column
    elif isinstance(plan, Lookup):
        yield plan.table, str(schema[plan.table].key)
        if plan.is_timed:
            yield from _time_columns(plan.table, schema)
    elif isinstance(plan, Aggregate):
        for step, (name, link) in enumerate(plan.route):
            yield name, link
            if schema[name].key and (step or plan.is_ordered):
                yield name, str(schema[name].key)
            if plan.is_timed:
                yield from _time_columns(name, schema)


def _time_columns(table: str, schema: Schema) -> Iterator[TableColumn]:
    if time := schema[table].time:
        yield table, time
    for link in dated_links(schema, table):
        parent = schema[table].links[link]
        yield table, link
        yield parent, str(schema[parent].key)
        yield from _time_columns(parent, schema)
