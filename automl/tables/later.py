"""Tables that a fitted model is given, read as its schema says."""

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
    """Return a table in memory, plain and under the training table's names."""
    frame = schema.framed(table, reader)
    return spelling_of([frame], schema.reading(reading)).plain(frame)


def later_batches(
    path: Path, schema: Schema, reading: Reading, kept: tuple[str, ...] = ()
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield each batch as it is written, and plain. The `kept` columns are written exactly as in the file."""
    if schema.condenser:
        schema.condenser.checked(path, str(path))
    reading = replace(schema.reading(reading), kept=kept, positions=schema.names, empty_rows=True)
    with opened_table(path, reading) as file:
        for batch, spelling in file.batches():
            yield batch, spelling.plain(with_usual_dtypes(batch))
