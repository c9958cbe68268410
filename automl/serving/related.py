"""Gives the rows of a request their aggregates of related tables, from their keys and an optional cut-off."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from automl.related.opening import Join
from automl.serving.bodies import Record, single_cell
from automl.tables.cells import key_of, misfit
from automl.tables.names import found_as
from automl.tables.reading import Reading
from automl.tables.schema import Schema
from automl.tables.spelling.evidence import spelling_of
from game.errors import InputError


def with_aggregates(records: Sequence[Record], schema: Schema, join: Join) -> list[Record]:
    """Return the rows with a cell for each of the model's aggregates. A row without a cut-off is as of now."""
    related = join.related
    rows = [_looked_up_by(record, number, join) for number, record in enumerate(records, 1)]
    frame = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), dtype=object)
    spelling = spelling_of([frame], schema.reading(Reading()))
    plain, unparsable = spelling.rewritten(frame)
    for name, words in unparsable.items():
        if len(words) and (name == related.cutoff or spelling.styles[name].tolerance != "usual"):
            error = misfit(name, key_of(words.iloc[0]), spelling.styles[name].description)
            raise InputError(f"Row {words.index[0]}: {error}")
    added = join(plain, "The request")
    names = added.columns.tolist()
    return [
        {**record, **row, **dict(zip(names, cells, strict=True))}
        for record, row, cells in zip(records, rows, added.to_numpy(object).tolist(), strict=True)
    ]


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
