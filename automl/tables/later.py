"""Tables that a fitted model is given, read as its schema says."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from automl.tables.files.reader import opened_table, source_of
from automl.tables.frames import as_frame
from automl.tables.reading import Reading
from automl.tables.schema import Schema
from automl.tables.spelling.evidence import spelling_of


def later_frame(table: Any, schema: Schema, reading: Reading, reader: str) -> pd.DataFrame:
    """A table in memory, plain and under the training table's names."""
    frame = schema.matched(*as_frame(table), "X", reader)
    return spelling_of([frame], schema.reading(reading)).plain(frame)


def later_batches(
    path: Path, schema: Schema, reading: Reading, as_text: tuple[str, ...] = ()
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Each batch as it is written, and plain. A text file's `as_text` columns are never read as numbers."""
    with opened_table(path, schema.reading(reading).keeping(as_text)) as file:
        for batch, spelling in file.batches():
            yield batch, spelling.plain(batch)
        if count := file.files.empty_rows:
            warnings.warn(
                f"{source_of(path)} has rows of empty cells, which are left out: {count:,}.", stacklevel=2
            )
