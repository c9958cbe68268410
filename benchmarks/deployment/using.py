"""A saved model in use: loaded, asked for one row and for many, reported on, distilled and exported."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from automl import load
from automl.export.file import agreement
from benchmarks.peers.measure import loss_of
from benchmarks.tables import Table

_SINGLE_ROWS, _BATCH_ROWS, _EXPORTED_ROWS = 40, 5000, 3000
_ODD_SHARE = 0.02


def _seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _predict(model: Any, rows: pd.DataFrame) -> np.ndarray:
    return getattr(model, "predict_proba", model.predict)(rows)


def _inputs(table: Table) -> pd.DataFrame:
    return table.split()[1].drop(columns=table.target)


def one_row(table: Table, path: Path) -> dict[str, float]:
    """Loading includes the first prediction, which parses the boosters, but not Python's imports."""
    import lightgbm  # noqa: F401

    frame = _inputs(table)
    rows = [frame.iloc[[place]] for place in range(_SINGLE_ROWS)]
    loading = _seconds(lambda: _predict(load(path), rows[0]))
    model = load(path)
    return {
        "load, s": loading,
        "one row, ms": 1e3 * float(np.median([_seconds(_predict, model, row) for row in rows])),
    }


def reported(table: Table, path: Path) -> dict[str, float]:
    """The slower and larger of the reports with and without the test rows."""
    test, found = table.split()[1], []
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        for rows in (None, test):
            found.append((_seconds(load(path).report, page, rows), page.stat().st_size / 1e6))
    return dict(zip(("report, s", "report, MB"), np.max(found, axis=0).tolist(), strict=True))


def in_batch(table: Table, model: Any) -> dict[str, float]:
    """On one core, from a frame."""
    test = table.split()[1]
    truth, batch = test.pop(table.target), test.sample(_BATCH_ROWS, replace=True, random_state=0)
    loss = loss_of(table.task, truth, _predict(model.set_params(n_jobs=1), test))
    return {"loss": loss, "row_us": 1e6 * min(_seconds(_predict, model, batch) for _ in range(2)) / _BATCH_ROWS}


def distilled(table: Table, path: Path) -> dict[str, float]:
    return in_batch(table, load(path).distill(table.split()[0]))


def exported(table: Table, path: Path) -> dict[str, float]:
    """On test rows, which the export has not seen, with some cells emptied and some categories made new."""
    model, rows, rng = load(path), _inputs(table).head(_EXPORTED_ROWS), np.random.default_rng(0)
    for field in model._model.schema.fields:
        column, draws = rows[field.name], rng.random(len(rows))
        if field.kind == "category":
            column = column.astype(object).mask(draws > 1 - _ODD_SHARE, "unseen")
        rows[field.name] = column.mask(draws < _ODD_SHARE)
    with tempfile.TemporaryDirectory() as folder:
        seconds = _seconds(model.export_onnx, onnx := Path(folder) / "model.onnx")
        agreeing = agreement(model._model, onnxruntime.InferenceSession(onnx), rows)
        return {"agreeing": float(agreeing.mean()), "export, s": seconds, "MB": onnx.stat().st_size / 1e6}
