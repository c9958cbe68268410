"""Exports a model as one SQL query, after checking that an engine agrees with the model."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from automl.export.refusals import CURES, require_exportable
from automl.export.sql import checking
from automl.export.sql.dialects import Dialect, dialect_named
from automl.export.sql.engines import local_dialect
from automl.export.sql.model_terms import outputs_of, refuse_texts, traced_model
from automl.export.sql.steps import Output, TooWideError, query_for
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
    model: Model, table: str, dialect_name: str, frame: pd.DataFrame | None = None, source: str = "X"
) -> CheckedQuery:
    """Return the query that scores `table`. `frame` has optional parsed rows, which are checked too."""
    dialect = dialect_named(dialect_name)
    if not isinstance(table, str):
        raise InputError(f"table has to be the name of a table in the database, not a {type(table).__name__}.")
    quoted_table = dialect.table(table)
    require_exportable(model, "sql")
    refuse_texts(model.schema)
    given = None if frame is None or frame.empty else model.schema.matched(frame, True, source)
    spellings = _spellings(model, given)

    traced = traced_model(model)
    estimate = bytes_of(*(each.node for each in traced))
    if 2 * MOST_BYTES < estimate < math.inf:  # Writing it out, only to measure it, would take long.
        raise _too_large(estimate)
    outputs = outputs_of(model, traced, dialect, spellings)
    _check_names(model, outputs, dialect)
    text = _query(dialect, quoted_table, outputs)
    if (size := len(text.encode())) > MOST_BYTES:
        raise _too_large(size)

    local = local_dialect(dialect)
    if local is not dialect:
        outputs = outputs_of(model, traced, local, spellings)
    rows = checking.check(model, _query(local, checking.TABLE, outputs), local, given, spellings)
    for sentence in disclosures(model, "The query"):
        warnings.warn(sentence, AutoMLWarning, 3)
    return CheckedQuery(
        f"/* Made by game-automl {__version__} for {dialect.title}. */\n{text}\n", local.title, rows
    )


def _query(dialect: Dialect, source: str, outputs: Sequence[Output]) -> str:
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


def _check_names(model: Model, outputs: Sequence[Output], dialect: Dialect) -> None:
    """Refuse two columns of the result that the engine would take for one."""
    inputs = [field.name for field in model.schema.fields]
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
