"""The command `automl predict`, which reads, predicts and writes a table one batch of rows at a time."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from automl.cli.running import check_output
from automl.explaining.reasons import reasons_frame
from automl.model.drift import DriftDetector
from automl.model.file import load_model
from automl.model.model import Model
from automl.model.output_columns import output_columns
from automl.tables.files.output import write_csv, write_table
from automl.tables.files.reader import source_of
from automl.tables.later import later_batches
from automl.tables.names import named_column
from automl.tables.reading import Reading
from game.errors import InputError


@dataclass(frozen=True)
class OutputOptions:
    """The options of `automl predict` that change its output: --interval, --threshold and --reasons."""

    interval: float | None = None
    threshold: float | None = None
    reasons: int = 0


def predict_file(
    path: Path,
    data: Path,
    reading: Reading,
    out: Path | None,
    keep: Sequence[str],
    options: OutputOptions,
    raw: bool,
    trust: bool,
) -> None:
    frames = _predictions(load_model(path, trust), data, reading, keep, options)
    if out is None or str(out) == "-":
        write_csv(frames, sys.stdout, raw)
    else:
        check_output(out, path, data)
        write_table(frames, out, raw)


def _predictions(
    model: Model, data: Path, reading: Reading, keep: Sequence[str], options: OutputOptions
) -> Iterator[pd.DataFrame]:
    model = model if options.threshold is None else model.with_threshold(options.threshold)
    drift = DriftDetector(model)
    source = source_of(data)
    for written, plain in later_batches(data, model.schema, reading, tuple(keep)):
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
