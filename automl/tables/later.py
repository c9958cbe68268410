"""Reads the tables that a fitted model predicts from, parsing each column as it was parsed in training."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from automl.tables.files.reader import opened_table
from automl.tables.frames import with_usual_dtypes
from automl.tables.reading import Reading
from automl.tables.schema import Schema
from automl.tables.spelling.evidence import spelling_of


def later_frame(table: Any, schema: Schema, reading: Reading, reader: str) -> pd.DataFrame:
    """Return an in-memory table as a frame with the training table's column names, and its values parsed."""
    frame = schema.framed(table, reader)
    return spelling_of([frame], schema.reading(reading)).plain(frame)


def later_batches(
    path: Path, schema: Schema, reading: Reading, kept: tuple[str, ...] = ()
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each batch of a file twice: as it is written, and with its numbers and dates parsed.

    In the first of the two frames, the columns named in `kept` are exactly as in the file.
    """
    if schema.condenser:
        schema.condenser.checked(path, str(path))
    reading = replace(schema.reading(reading), kept=kept, positions=schema.names, empty_rows=True)
    with opened_table(path, reading) as file:
        for batch, spelling in file.batches():
            yield batch, spelling.plain(with_usual_dtypes(batch))
