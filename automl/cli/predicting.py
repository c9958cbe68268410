"""`automl predict`, a batch at a time."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from automl.cli.running import check_output
from automl.model.drift import Drift
from automl.model.file import load_model
from automl.model.model import Model
from automl.tables.files.output import write_csv, write_table
from automl.tables.files.reader import source_of
from automl.tables.later import later_batches
from automl.tables.names import named_column
from automl.tables.reading import Reading
from game.errors import InputError


def predict_file(
    path: Path,
    data: Path,
    reading: Reading,
    out: Path | None,
    keep: Sequence[str],
    level: float | None,
    raw: bool,
    trust: bool,
) -> None:
    frames = _predictions(load_model(path, trust), data, reading, keep, level)
    if out is None or str(out) == "-":
        write_csv(frames, sys.stdout, raw)
    else:
        check_output(out, path, data)
        write_table(frames, out, raw)


def _predictions(
    model: Model, data: Path, reading: Reading, keep: Sequence[str], level: float | None
) -> Iterator[pd.DataFrame]:
    labels = [] if model.target.labels is None else pd.Index(model.target.labels).tolist()
    shares, source = [f"p_{label}" for label in labels], source_of(data)
    bounds = [] if level is None else [f"in_{label}" for label in labels] or ["low", "high"]
    if clashes := [name for name in keep if name in ("prediction", *shares, *bounds)]:
        raise InputError(
            f"The output has its own column {clashes[0]!r}; rename the one in {source} to keep it."
        )
    drift = Drift(model)
    for written, plain in later_batches(data, model.schema, reading, tuple(keep)):
        columns = {name: named_column(written, name, source) for name in keep}
        drift.add(values := model.encoded(plain, source))
        outputs = model.predicted(values)
        columns |= {"prediction": model.decided(outputs), **dict(zip(shares, outputs.T, strict=False))}
        if level is not None:
            columns |= dict(zip(bounds, model.conformal(values, outputs, level).T, strict=True))
        yield pd.DataFrame(columns)
    drift.warn()
