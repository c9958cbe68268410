"""Reads the tables that a fitted model predicts from, parsing each column as it was parsed in training."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from automl.tables.files.reader import opened_table, source_of
from automl.tables.frames import with_usual_dtypes
from automl.tables.names import found_as
from automl.tables.reading import Reading
from automl.tables.related import with_columns
from automl.tables.schema import Schema
from automl.tables.spelling.evidence import spelling_of
from game.errors import InputError


def later_frame(table: Any, schema: Schema, reading: Reading, reader: str) -> pd.DataFrame:
    """Return an in-memory table as a frame with the training table's column names, and its values parsed."""
    frame = schema.framed(table, reader)
    plain = spelling_of([frame], schema.reading(reading)).plain(frame)
    return with_columns(plain, related_columns(plain, schema, reading, "X"))


def later_batches(
    path: Path, schema: Schema, reading: Reading, kept: tuple[str, ...] = ()
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each batch of a file twice: as it is written, and with its numbers and dates parsed.

    In the first of the two frames, the columns named in `kept` are exactly as in the file.
    """
    if schema.condenser:
        schema.condenser.checked(path, str(path))
    reading = replace(schema.reading(reading), kept=kept, positions=schema.given_names, empty_rows=True)
    with opened_table(path, reading) as file:
        for batch, spelling in file.batches():
            plain = spelling.plain(with_usual_dtypes(batch))
            added = related_columns(plain, schema, reading, source_of(path))
            yield with_columns(batch, added), with_columns(plain, added)


def related_columns(plain: pd.DataFrame, schema: Schema, reading: Reading, source: str) -> pd.DataFrame:
    """Return the columns that parsed rows get from related tables. There are none for most models."""
    if not schema.related:
        return pd.DataFrame(index=plain.index)
    added = schema.related.added(plain, reading, source)
    cutoff = schema.related.cutoff
    if cutoff in schema.places and not found_as([str(cutoff)], {*plain.columns, *added.columns}):
        raise InputError(f"{source} lacks {cutoff!r}, which the model needs; add each row's cut-off.")
    return added
