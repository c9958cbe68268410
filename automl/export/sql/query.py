"""Exports a model as one SQL query, after checking that an engine agrees with the model."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from automl.export.refusals import CURES, require_exportable
from automl.export.sql import checking
from automl.export.sql.dialects import Dialect, dialect_named
from automl.export.sql.engines import local_dialect
from automl.export.sql.model_terms import outputs_of, refuse_texts, traced_model
from automl.export.sql.related.checking import check_aggregates
from automl.export.sql.related.features import FeatureQuery
from automl.export.sql.steps import FEATURES, Output, Source, TooWideError, query_for
from automl.export.sql.terms import Writer
from automl.model.disclosure import disclosures
from automl.model.model import Model
from automl.notes import AutoMLWarning
from automl.tables.cells import text_of
from automl.version import __version__
from game.errors import InputError
from game.fitted.sql_size import bytes_of

MOST_BYTES = 8_000_000
"""The largest query that is written. An engine takes about half a minute to plan one of this size."""
_SMALLER = f"{CURES['sql']}, or export its distill()"


@dataclass(frozen=True)
class CheckedQuery:
    text: str
    engine: str
    """The name of the engine that ran it."""
    rows: int
    """How many rows it was compared with the model on."""


def checked_query(
    model: Model,
    table: str,
    dialect_name: str,
    frame: pd.DataFrame | None = None,
    source: str = "X",
    features: bool | None = None,
) -> CheckedQuery:
    """Return the query that scores `table`, or with `features` the one that gives its aggregates.

    By default, a model of related tables gives the latter unless it was fitted for SQL. `frame` has optional
    parsed rows, on which the model's query is checked too.
    """
    dialect = dialect_named(dialect_name)
    if not isinstance(table, str):
        raise InputError(f"table has to be the name of a table in the database, not a {type(table).__name__}.")
    quoted_table = dialect.table(table)
    related = model.schema.related
    if not (related and related.aggregates):
        if features:
            raise InputError("The model has no aggregates of related tables; leave out features (--features).")
        return _of_model(model, dialect, Source.of(quoted_table), {}, frame, source)

    aggregates = FeatureQuery(dialect, related.schema, related.aggregates, quoted_table)
    engine, rows = check_aggregates(dialect, related.schema, related.aggregates)
    if features is None and model.settings.get("exportable") != "sql":
        features = True
        warnings.warn(
            "The query gives the model's aggregates. For its predictions, give features=False (--predictions), "
            f"or {CURES['sql']}.",
            AutoMLWarning,
            3,
        )
    if features:
        return CheckedQuery(_signed(dialect, aggregates.alone()), engine, rows)
    computed = {text: f"{FEATURES}.{column}" for text, column in aggregates.columns.items()}
    return _of_model(model, dialect, aggregates.for_a_model(), computed, frame, source)


def _of_model(
    model: Model,
    dialect: Dialect,
    rows: Source,
    computed: Mapping[str, str],
    frame: pd.DataFrame | None,
    source: str,
) -> CheckedQuery:
    """Return the model's query. `computed` has the SQL of those of its columns that are not in the table."""
    require_exportable(model, "sql")
    refuse_texts(model.schema)
    given = None if frame is None or frame.empty else model.schema.matched(frame, True, source)
    spellings = _spellings(model, given)

    traced = traced_model(model)
    estimate = bytes_of(*(each.node for each in traced))
    if 2 * MOST_BYTES < estimate < math.inf:  # Writing it out, only to measure it, would take long.
        raise _too_large(estimate)
    outputs = outputs_of(model, traced, Writer(dialect, computed), spellings)
    _check_names([field.name for field in model.schema.fields if field.name not in computed], outputs, dialect)
    text = _query(dialect, rows, outputs)
    if (size := len(text.encode())) > MOST_BYTES:
        raise _too_large(size)

    local = local_dialect(dialect, bool(computed))
    if local is not dialect:
        outputs = outputs_of(model, traced, Writer(local), spellings)
    count = checking.check(model, _query(local, Source.of(checking.TABLE), outputs), local, given, spellings)
    for sentence in disclosures(model, "The query"):
        warnings.warn(sentence, AutoMLWarning, 4)
    return CheckedQuery(_signed(dialect, text), local.title, count)


def _signed(dialect: Dialect, query: str) -> str:
    return f"/* Made by game-automl {__version__} for {dialect.title}. */\n{query}\n"


def _query(dialect: Dialect, source: Source, outputs: Sequence[Output]) -> str:
    try:
        return query_for(dialect, source, outputs)
    except TooWideError:
        raise InputError(
            f"The model needs over {dialect.most_columns:,} values at a time, which is more than this "
            f"dialect can have; use the dialect duckdb, or {_SMALLER}."
        ) from None


def _too_large(size: float) -> InputError:
    found = f"The model would take about {size / 1e6:.1f} MB of SQL"
    return InputError(f"{found}, and the limit is {MOST_BYTES / 1e6:g} MB; {_SMALLER}.")


def _spellings(model: Model, given: pd.DataFrame | None) -> dict[str, list[str]]:
    """Return the distinct texts that the user's rows have in each categorical column."""
    if given is None:
        return {}
    categories = [field.name for field in model.schema.fields if field.kind == "category"]
    return {name: sorted(set(map(text_of, given[name].dropna()))) for name in categories}


def _check_names(inputs: Sequence[str], outputs: Sequence[Output], dialect: Dialect) -> None:
    """Refuse two columns of the result that the engine would take for one."""
    seen: dict[bytes, str] = {}
    for name in [*inputs, *(output.name for output in outputs)]:
        dialect.identifier(name)
        compared = dialect.compared_name(name)
        if compared in seen:
            raise InputError(
                f"The query would have the columns {seen[compared]!r} and {name!r}, which are one name to "
                f"{dialect.title}; rename that column or class, and fit again."
            )
        seen[compared] = name
