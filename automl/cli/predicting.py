"""`automl predict`, a batch at a time."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import pandas as pd

from automl.archive import replacing
from automl.cli.running import check_output
from automl.model.file import load_model
from automl.model.model import Model
from automl.tables.files import batches
from automl.tables.frames import named_column
from automl.tables.output import write_csv
from game.errors import InputError


def predict_file(path: Path, data: Path, out: Path | None, keep: Sequence[str], trust: bool) -> None:
    model = load_model(path, trust)
    if out is None:
        _write(model, data, keep, sys.stdout)
        return
    check_output(out, path, data)
    with replacing(out) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        _write(model, data, keep, file)


def _write(model: Model, data: Path, keep: Sequence[str], file: TextIO) -> None:
    labels = [] if model.target.labels is None else pd.Index(model.target.labels).tolist()
    shares = [f"p_{label}" for label in labels]
    if clashes := [name for name in keep if name in ("prediction", *shares)]:
        raise InputError(f"The output has its own column {clashes[0]!r}; rename the one in {data} to keep it.")
    for number, batch in enumerate(batches(data, [*model.schema.text_names, *keep])):
        columns = {name: named_column(batch, name, str(data)) for name in keep}
        outputs = model.outputs(batch, source=str(data))
        columns |= {"prediction": model.decided(outputs), **dict(zip(shares, outputs.T, strict=False))}
        write_csv(pd.DataFrame(columns), file, header=number == 0)
