"""Checks the aggregates' query against NumPy, on small made-up tables of the model's schema."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from automl.export.sql.checking import NOT_WRITTEN, TOLERANCE, rows_or_refusal
from automl.export.sql.dialects import Dialect, Postgres, dialect_named
from automl.export.sql.engines import as_texts
from automl.export.sql.related.features import FeatureQuery
from automl.related.formats import PLAIN_DAYS, Format, clock_of
from automl.related.keys import keys_in, labels_in
from game.errors import InputError
from game.related.evaluation import evaluate
from game.related.planning import plans_of
from game.related.plans import Aggregate, Literal, Plan
from game.related.reading import needed_columns
from game.related.schema import EXAMPLES, Schema
from game.related.tables import DAY, Categories, Column, Table

_ROWS = 240
_EXAMPLES = 60
_LINKED_KEYS = 12
"""Links hold only the first few keys, so that each of those has many rows."""
_MISSING_SHARE = 0.08
_LEAST_AGREEING = 0.95
"""The share of the examples on which each aggregate must agree. Rounding can tip a comparison of two means."""
_FIRST_DAY = 19_000


def check_aggregates(dialect: Dialect, schema: Schema, aggregates: Sequence[str]) -> tuple[str, int]:
    """Raise an error unless a query gives NumPy's values. Return the engine, and the number of examples."""
    local = dialect_named("duckdb") if isinstance(dialect, Postgres) else dialect
    plans = plans_of(aggregates, schema)
    rng = np.random.default_rng(0)
    tables, stored = {}, {}
    examples = "examples" + "_" * max(map(len, schema.tables))
    for name, needed in needed_columns(plans, schema).items():
        cells = {column: _made_up(schema, name, column, plans, rng) for column in sorted(needed)}
        encoded = {column: _encoded(schema, name, column, own) for column, own in cells.items()}
        tables[name] = Table(_EXAMPLES if name == EXAMPLES else _ROWS, encoded)
        written = {column: _written(schema, name, column, own) for column, own in cells.items()}
        stored[local.identifier(name or examples)] = written
    expected = evaluate(plans, schema, tables, tables.pop(EXAMPLES))
    rows = rows_or_refusal(FeatureQuery(local, schema, aggregates, examples).alone(), local, stored)
    found = zip(*(row[-len(plans) :] for row in rows), strict=True)
    for text, ours, theirs in zip(aggregates, expected, found, strict=True):
        if isinstance(ours, Categories):
            agreeing = np.array([None if each is None else str(each) for each in ours.decoded()]) == np.array(
                theirs
            )
        else:
            agreeing = np.isclose(np.array(theirs, dtype=float), ours, rtol=TOLERANCE, equal_nan=True)
        if agreeing.mean() < _LEAST_AGREEING:
            raise InputError(f"{local.title} disagrees with the model on {text}, {NOT_WRITTEN}")
    return local.title, len(rows)


def _made_up(
    schema: Schema, table: str, column: str, plans: Sequence[Plan], rng: np.random.Generator
) -> np.ndarray:
    """Return a column of texts, or of floats with dates in seconds, in which many rows are tied."""
    own, rows = schema[table], _EXAMPLES if table == EXAMPLES else _ROWS
    parts = [part for plan in plans for part in plan.walk()]
    kind = own.columns[column]
    if column == own.key:
        return np.arange(rows).astype(str).astype(object)
    if column in own.links:
        cells = rng.integers(_LINKED_KEYS, size=rows).astype(str).astype(object)
    elif kind in ("category", "text"):
        texts = {part.value for part in parts if isinstance(part, Literal) and isinstance(part.value, str)}
        cells = rng.choice(np.array(sorted({"one more", "another", *texts}), dtype=object), rows)
    elif kind == "date":
        longest = max((part.window or 0 for part in parts if isinstance(part, Aggregate)), default=0)
        step = DAY if column in own.whole_days else DAY / 4
        cells = _FIRST_DAY * DAY + np.floor(rng.random(rows) * max(2 * longest, 30 * DAY) / step) * step
    else:
        cells = rng.integers(-40, 400, rows) / 8
    if table == EXAMPLES and column == own.time:
        return cells
    cells[rng.random(rows) < _MISSING_SHARE] = None if cells.dtype == object else np.nan
    return cells


def _encoded(schema: Schema, table: str, column: str, cells: np.ndarray) -> Column:
    if cells.dtype != object:
        return cells
    is_key = column == schema[table].key or column in schema[table].links
    return (keys_in if is_key else labels_in)(pd.Series(cells, dtype=object))


def _written(schema: Schema, table: str, column: str, cells: np.ndarray) -> np.ndarray:
    """Return a column as a database could hold it, with dates as ISO text or as the schema's plain days."""
    own = schema[table]
    if own.columns[column] != "date":
        return cells
    is_cutoff = table == EXAMPLES and column == own.time
    if (clock_of(schema.tables) if is_cutoff else Format.of(own, column)).numeric_time == PLAIN_DAYS:
        return cells / DAY
    cells = cells + (Format.of(own, column).midnight or 0.0)
    return as_texts(pd.Series(pd.to_datetime(cells, unit="s")).dt.strftime("%Y-%m-%d %H:%M:%S"))
