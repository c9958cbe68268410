"""Finds the rows of each table that some examples can reach by links, so that the others need not be read."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np

from automl.related.store import Store, distinct
from game.related.plans import Aggregate, Cell, Lookup, OfExample, Plan
from game.related.schema import Schema
from game.related.tables import Categories, Table
from game.related.timing import dated_links


class Step(NamedTuple):
    """A join from the current rows to those rows of `table` whose `target` has a value of their `source`."""

    source: str
    table: str
    target: str


Path = tuple[Step, ...]
"""Joins that lead from the examples to rows of a table. The empty path stands for the examples themselves."""


def paths_of(plans: Iterable[Plan], schema: Schema) -> set[Path]:
    """Return the paths to all rows that the plans may read."""
    paths: set[Path] = set()

    def joined(path: Path, step: Step, is_timed: bool) -> Path:
        path = (*path, step)
        paths.add(path)
        for link in dated_links(schema, step.table) if is_timed else ():
            joined(path, step_up(schema, step.table, link), is_timed)
        return path

    def visit(plan: Plan, path: Path) -> tuple[Path, str]:
        """Add a plan's paths. If its value is a key, return the path and the column that it comes from."""
        if isinstance(plan, Cell):
            return path, plan.column
        if isinstance(plan, OfExample):
            return visit(plan.value, ())
        if isinstance(plan, Lookup):
            path, source = visit(plan.key, path)
            step = Step(source, plan.table, str(schema[plan.table].key))
            return visit(plan.value, joined(path, step, plan.is_timed))
        parts = plan.parts
        if isinstance(plan, Aggregate):
            path, source = visit(plan.key, path)
            for table, link in reversed(plan.route):
                path = joined(path, Step(source, table, link), plan.is_timed)
                source = str(schema[table].key)
            parts = plan.inner_parts
        origins = [visit(part, path) for part in parts]
        return origins[0] if origins else (path, "")

    for plan in plans:
        visit(plan, ())
    return paths


def step_up(schema: Schema, table: str, link: str) -> Step:
    parent = schema[table].links[link]
    return Step(link, parent, str(schema[parent].key))


def rows_reached(store: Store, paths: Iterable[Path], examples: Table) -> dict[str, np.ndarray]:
    """Return by table, in ascending order, the rows on any of the paths, whose columns must be loaded."""
    on_path: dict[Path, np.ndarray] = {}

    def rows_on(path: Path) -> np.ndarray:
        if path not in on_path:
            before, step = path[:-1], path[-1]
            dictionary = store.dictionary(step.table, step.target)
            if before:
                codes = store.array(before[-1].table, step.source).view()[rows_on(before)]
            else:
                keys = cast(Categories, examples.columns[step.source])
                codes = dictionary.find(keys.levels[distinct(keys.codes, len(keys.levels))])
            rows = store.index(step.table, step.target).rows(distinct(codes, len(dictionary)))
            rows.sort()  # Columns on disk are then read from front to back.
            on_path[path] = rows
        return on_path[path]

    by_table = defaultdict(list)
    for path in paths:
        by_table[path[-1].table].append(rows_on(path))
    return {
        table: parts[0] if len(parts) == 1 else distinct(np.concatenate(parts), store.size(table))
        for table, parts in by_table.items()
    }
