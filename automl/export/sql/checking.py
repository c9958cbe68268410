"""Checks that a query gives the same results as the model, before anyone gets it.

First, every level of every category must get its code. Second, the predictions must agree on nearly all rows,
since rounding can put a rare row on the other side of a tree's threshold.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from automl.export.made_up import made_up_rows
from automl.export.sql.categories import code_in
from automl.export.sql.dialects import Dialect
from automl.export.sql.engines import ENGINE_ERRORS, Tables, as_texts, rows_of
from automl.export.sql.steps import Output, Source, query_for
from automl.export.sql.terms import Writer
from automl.model.model import Model
from automl.model.summarising import target_spread
from automl.tables.cells import numbers_in, seconds_in, text_of
from automl.tables.fields import Field
from automl.tables.zones import local_times
from game.errors import InputError

TOLERANCE = 1e-6
"""The largest difference allowed from the model, as a share of the model's own value."""
LEAST_AGREEING = 0.999
TABLE = "checked"
_NEGLIGIBLE = 1e-9
"""A difference that is allowed even from a value near zero, as a share of the target's spread."""
_MOST_GIVEN_ROWS = 2000
NOT_WRITTEN = "so nothing is written; report this."


def check(
    model: Model,
    query: str,
    dialect: Dialect,
    given: pd.DataFrame | None,
    spellings: Mapping[str, Iterable[str]],
) -> int:
    """Raise an error unless the query on `TABLE` agrees with the model, and return the rows' number."""
    frames = [] if given is None else [given.head(_MOST_GIVEN_ROWS)]
    if model.profile or not frames:
        frames.append(made_up_rows(model))
    fields = model.schema.fields
    columns = {
        field.name: np.concatenate([_stored(field, frame[field.name], dialect) for frame in frames])
        for field in fields
    }
    for field in fields:
        if field.kind == "category":
            _check_levels(field, dialect, list(spellings.get(field.name, ())))
    found = [row[len(fields) :] for row in rows_or_refusal(query, dialect, {TABLE: columns})]
    agreeing = agreement(model, model.schema.encode(pd.DataFrame(columns)), found)
    if agreeing.mean() < LEAST_AGREEING:
        counts = f"{(~agreeing).sum():,} of {len(agreeing):,} rows"
        raise InputError(f"{dialect.title} disagrees with the model on {counts}, {NOT_WRITTEN}")
    return len(agreeing)


def rows_or_refusal(query: str, dialect: Dialect, tables: Tables) -> list[tuple[object, ...]]:
    try:
        return rows_of(query, dialect, tables)
    except ENGINE_ERRORS as error:
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"{dialect.title} cannot run the query ({cause}), {NOT_WRITTEN}") from error


def agreement(model: Model, values: np.ndarray, found: list[tuple[object, ...]]) -> np.ndarray:
    """Return for each encoded row whether the columns that a query has added to it are the model's."""
    ours = model.predicted(values)
    if model.target.classes:
        theirs = np.array([row[1:] for row in found], dtype=float)
        codes = model.target.encode(pd.Series([row[0] for row in found], dtype=object))
        scores = model.weighed(ours)
        chosen = scores[np.arange(len(scores)), np.nan_to_num(codes).astype(int)]
        is_best = (codes >= 0) & np.isclose(chosen, scores.max(axis=1), rtol=TOLERANCE, atol=0)
        return is_best & np.isclose(theirs, ours, rtol=TOLERANCE, atol=_NEGLIGIBLE).all(axis=1)
    negligible = _NEGLIGIBLE * (target_spread(model) or np.nanstd(ours))
    if model.quantiles:
        ours = np.hstack([ours, model.quantiles_of(values, ours)])
    theirs = np.array(found, dtype=float)
    return np.isclose(theirs, ours, rtol=TOLERANCE, atol=negligible, equal_nan=True).all(axis=1)


def _stored(field: Field, cells: pd.Series, dialect: Dialect) -> np.ndarray:
    """Return parsed cells as a database could hold them: numbers as doubles, and all else as text."""
    if field.kind == "category":
        texts = cells.astype(object).map(text_of, na_action="ignore")
        return as_texts(
            texts.where(texts.map(lambda text: not isinstance(text, str) or dialect.can_hold(text)))
        )
    if field.kind == "date":
        times = local_times(cells, field.zone, "hour" in field.parts).tz_localize(None)
        return as_texts(pd.Series(np.datetime_as_string(times.to_numpy("datetime64[us]"))).mask(times.isna()))
    return seconds_in(cells) if field.kind == "duration" else numbers_in(cells)


def _check_levels(field: Field, dialect: Dialect, spellings: list[str]) -> None:
    """Raise an error unless the query gives each level, and each of the user's spellings, its code."""
    cells = np.array([*filter(dialect.can_hold, [*field.levels, *spellings]), "", None], dtype=object)
    output = Output("code", code_in(Writer(dialect), field, spellings))
    rows = rows_or_refusal(
        query_for(dialect, Source.of(TABLE), [output]), dialect, {TABLE: {field.name: cells}}
    )
    [ours] = field.encode(pd.Series(cells, dtype=object))
    differs = ~np.isclose(np.array([code for _, code in rows], dtype=float), ours, rtol=0, equal_nan=True)
    if differs.any():
        raise InputError(
            f"{dialect.title} disagrees with the model on {cells[differs][0][:60]!r} in the column "
            f"{field.name!r}, {NOT_WRITTEN}"
        )
