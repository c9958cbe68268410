"""Reads the tables that a fitted model is evaluated on, leaving out repeated headers and totals."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from automl.tables.files.reader import opened_table, source_of
from automl.tables.inputs import is_path
from automl.tables.intake import Intake, numbered
from automl.tables.later import related_columns
from automl.tables.names import found_as
from automl.tables.reading import Reading
from automl.tables.related import with_columns
from automl.tables.schema import Schema
from automl.tables.spelling.evidence import spelling_of
from automl.tables.spelling.styles import Spelling


def scored_frames(table: Any, schema: Schema, reading: Reading, target: str) -> Iterator[pd.DataFrame]:
    """Yield the table's parsed rows in batches, without repeated headers and rows of totals.

    If the table has no column named `target`, all its rows are kept.
    """
    source = source_of(Path(table)) if is_path(table) else "X"
    for frame in _parsed_frames(table, schema, reading, target):
        yield with_columns(frame, related_columns(frame, schema, reading, source))


def _parsed_frames(table: Any, schema: Schema, reading: Reading, target: str) -> Iterator[pd.DataFrame]:
    reading = replace(schema.reading(reading), positions=schema.given_names)
    if is_path(table) and not schema.condenser:
        with opened_table(Path(table), reading) as file:
            yield from _examples(file.batches(), Intake(reading, True, file.line_of), target)
    else:
        frame = schema.framed(table)
        yield from _examples([(frame, spelling_of([frame], reading))], Intake(reading, True), target)


def _examples(
    batches: Iterable[tuple[pd.DataFrame, Spelling]], intake: Intake, target: str
) -> Iterator[pd.DataFrame]:
    for frame, spelling, is_last in numbered(batches):
        found = found_as([target], frame.columns) if len(frame) else None
        if found:
            plain, _, passed_over = intake.plain(frame, spelling, found[target], is_last)
            yield plain[~passed_over].reset_index(drop=True)
        else:
            yield spelling.plain(frame)
