"""Gives the rows of a request their aggregates of related tables, from their keys and an optional cut-off."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from automl.related.opening import Join
from automl.serving.bodies import Record, single_cell
from automl.tables.cells import is_iso_date, key_of, misfit
from automl.tables.names import found_as
from automl.tables.reading import Reading
from automl.tables.related import RelatedInputs
from automl.tables.schema import Schema
from automl.tables.spelling.evidence import spelling_of
from game.errors import InputError


def with_aggregates(records: Sequence[Record], schema: Schema, join: Join) -> list[Record]:
    """Return the rows with a cell for each of the model's aggregates. A row without a cut-off is as of now."""
    rows = [_looked_up_by(record, number, join) for number, record in enumerate(records, 1)]
    plain = _frame_of_usual_cells(rows, join.related)
    added = join(_parsed(rows, schema) if plain is None else plain, "The request")
    names = added.columns.tolist()
    return [
        {**record, **row, **dict(zip(names, cells, strict=True))}
        for record, row, cells in zip(records, rows, added.to_numpy(object).tolist(), strict=True)
    ]


def _frame_of_usual_cells(rows: list[dict[str, Any]], related: RelatedInputs) -> pd.DataFrame | None:
    """Return rows of only keys and local ISO cut-offs as a frame, or None if a cell needs the slow parser."""
    if related.schema.examples.columns.keys() - {*related.keys, related.cutoff}:
        return None
    columns = {name: np.array([row[name] for row in rows], dtype=object) for name in related.keys}
    if related.cutoff:
        cells = [row[related.cutoff] for row in rows]
        if not all(isinstance(cell, str) and is_iso_date(cell) for cell in cells):
            return None
        moments = list(map(datetime.fromisoformat, cells))
        if any(moment.tzinfo for moment in moments):
            return None
        columns[related.cutoff] = np.array(moments, dtype="datetime64[us]")
    return pd.DataFrame(columns, copy=False)


def _parsed(rows: list[dict[str, Any]], schema: Schema) -> pd.DataFrame:
    """Return the rows as a frame with their numbers and dates parsed, or name the first unparsable cell."""
    frame = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), dtype=object)
    spelling = spelling_of([frame], schema.reading(Reading()))
    plain, unparsable = spelling.rewritten(frame)
    for name, words in unparsable.items():
        if len(words) and spelling.styles[name].tolerance != "usual":
            error = misfit(name, key_of(words.iloc[0]), spelling.styles[name].description)
            raise InputError(f"Row {words.index[0]}: {error}")
    return plain


def _looked_up_by(record: Record, number: int, join: Join) -> dict[str, Any]:
    """Return the cells of a row from which its aggregates are computed."""
    related = join.related
    names = related.schema.examples.columns
    written = found_as(names, record)
    cells = {name: single_cell(record[own], number, name) for name, own in written.items()}
    if related.cutoff and cells.get(related.cutoff) in (None, ""):
        cells[related.cutoff] = str(join.database.now)
    for name in names:
        if name in related.keys and cells.get(name) in (None, "") and len(related.keys) == 1:
            raise InputError(f"Row {number} lacks {name!r}, the key of {related.keys[name]!r}; give it.")
        if name not in cells:
            raise InputError(f"Row {number} lacks the column {name!r}; give it, as null if it is missing.")
    return cells


def warm_up(schema: Schema, join: Join) -> None:
    """Read and index the tables, so that a missing one is named at once, and no client has to wait for them."""
    related = join.related
    record: dict[str, Any] = dict.fromkeys(related.schema.examples.columns) | dict.fromkeys(related.keys, "0")
    with_aggregates([record], schema, join)
