"""The command `automl export`, which writes a model as ONNX or as SQL."""

from pathlib import Path
from typing import Any

import pandas as pd

from automl.cli.related import reading_of
from automl.cli.running import check_output
from automl.export.sql.query import checked_query
from automl.extras import needing
from automl.model.file import load_model
from automl.model.model import Model
from automl.model.rows import plain_frames
from automl.printing import printable
from automl.saving import replacing


def export_file(
    path: Path,
    onnx: Path | None,
    sql: Path | None,
    dialect: str,
    table: str,
    features: bool | None,
    data: Path | None,
    related: Path | None,
    read: dict[str, Any],
    trust: bool,
) -> None:
    """Write the model at `path` to whichever of `onnx` and `sql` is given."""
    out = onnx or sql
    assert out
    check_output(out, path, *[data] if data else [], flag="--onnx" if onnx else "--sql")
    model = load_model(path, trust)
    frame = next(plain_frames(model, data, reading_of(model, read, related, predicts=True))) if data else None
    if onnx:
        engine, rows = "onnxruntime", _write_onnx(model, onnx, frame, str(data))
    else:
        query = checked_query(model, table, dialect, frame, str(data), features)
        with replacing(out) as temporary:
            temporary.write_bytes(query.text.encode())
        engine, rows = query.engine, query.rows
    print(
        printable(
            f"Wrote {out} ({out.stat().st_size / 1e6:.2g} MB), checked against {engine} on {rows:,} rows."
        )
    )


def _write_onnx(model: Model, out: Path, frame: pd.DataFrame | None, source: str) -> int:
    with needing("onnx", "The export"):
        from automl.export.file import export_onnx

    return export_onnx(model, out, frame, source)
