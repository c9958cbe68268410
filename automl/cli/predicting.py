"""The command `automl predict`, which reads, predicts and writes a table one batch of rows at a time."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from automl.cli.related import current_rows, database_for
from automl.cli.running import check_output, files_of
from automl.explaining.reasons import reasons_frame
from automl.model.drift import DriftDetector
from automl.model.file import load_model
from automl.model.model import Model
from automl.model.output_columns import output_columns
from automl.related.opening import reading_for
from automl.tables.files.output import write_csv, write_table
from automl.tables.files.reader import source_of
from automl.tables.later import later_batches, later_frame
from automl.tables.names import named_column
from automl.tables.reading import Reading
from game.errors import InputError

_BATCH_ROWS = 1_000_000
"""The most entities that are scored at once. Each batch takes a pass over the related tables."""


@dataclass(frozen=True)
class OutputOptions:
    """The options of `automl predict` that change its output: --interval, --threshold and --reasons."""

    interval: float | None = None
    threshold: float | None = None
    reasons: int = 0


def predict_file(
    path: Path,
    data: Path | None,
    related: Path | None,
    read: dict[str, Any],
    out: Path | None,
    keep: Sequence[str],
    options: OutputOptions,
    raw: bool,
    trust: bool,
) -> None:
    """Write the predictions for `data`, or else for each entity of the model's question, as of now."""
    model = load_model(path, trust)
    if str(out) == "-":
        out = None
    if out:
        check_output(out, path, *filter(None, [data]), *files_of(related))
    if data and data.is_dir() and not related and model.schema.related and model.schema.related.question:
        raise InputError(f"The model reads related tables; if {data} holds those, give --related {data}.")
    database = database_for(model, related, read["read_options"])
    reading = reading_for(model.schema, Reading.of(**read), database, predicts=True)
    if data:
        batches = later_batches(data, model.schema, reading, tuple(keep))
        frames = _predictions(model, batches, source_of(data), keep, options)
    else:
        rows = current_rows(model, database, keep)
        frames = _predictions(model, _in_batches(rows, model, reading), str(related), list(rows), options)
    if out:
        write_table(frames, out, raw)
    else:
        write_csv(frames, sys.stdout, raw)


def _in_batches(
    rows: pd.DataFrame, model: Model, reading: Reading
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Yield rows in memory as `later_batches` yields those of a file."""
    for first in range(0, max(len(rows), 1), _BATCH_ROWS):
        batch = rows.iloc[first : first + _BATCH_ROWS].reset_index(drop=True)
        frame = later_frame(batch, model.schema, reading, "the model")
        yield frame, frame


def _predictions(
    model: Model,
    batches: Iterable[tuple[pd.DataFrame, pd.DataFrame]],
    source: str,
    keep: Sequence[str],
    options: OutputOptions,
) -> Iterator[pd.DataFrame]:
    """Yield the output for each batch of rows, which comes both as it was written and as it was parsed."""
    model = model if options.threshold is None else model.with_threshold(options.threshold)
    drift = DriftDetector(model)
    for written, plain in batches:
        values = model.encoded(plain, source)
        drift.add(values)
        columns = output_columns(model, values, options.interval)
        if options.reasons:
            columns |= {
                name: own.array for name, own in reasons_frame(model, written, values, options.reasons).items()
            }
        if clashes := [name for name in keep if name in columns]:
            raise InputError(
                f"The output has its own column {clashes[0]!r}; rename the one in {source} to keep it."
            )
        yield pd.DataFrame({name: named_column(written, name, source) for name in keep} | columns)
    drift.warn()
