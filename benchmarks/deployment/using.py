"""A saved model in use: loaded, asked for one row and for many, reported on, distilled and exported."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from automl import load
from automl.export.checking import agreement
from automl.model.rows import plain_frames
from automl.tables.reading import Reading
from benchmarks.deployment.lightgbm import booster, outputs_of, rows_of
from benchmarks.peers.measure import loss_of
from benchmarks.tables import Table

_SINGLE_ROWS = 40
_BATCH_ROWS = 10_000
_EXPORTED_ROWS = 3000
_EXPLAINED_ROWS = 300
_SPINNING_SECONDS = 0.05
"""The pause before timing a batch, in seconds.

OpenMP's threads keep the cores busy for a while after a call.
"""
_ODD_SHARE = 0.02


def _seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def _inputs(table: Table) -> pd.DataFrame:
    return table.split()[1].drop(columns=table.target)


def speeds(table: Table, path: Path) -> dict[str, float]:
    """Time a saved model and default LightGBM on single rows and on batches, and time loading the model.

    The two take turns, and both get frames and all cores. The loading time includes the first prediction.
    """
    X, y, later, _ = rows_of(table)
    rival = booster(table).fit(X, y)
    frame = _inputs(table)
    loading = _seconds(lambda: outputs_of(load(path), frame[:1]))
    sides = {"": (load(path), frame), "LightGBM's ": (rival, later)}
    found = defaultdict(list)
    for turn in range(_SINGLE_ROWS):
        for name, (model, rows) in sides.items():
            found[f"{name}row, ms"].append(1e3 * _seconds(outputs_of, model, rows.iloc[[turn]]))
    for name, (model, rows) in [*sides.items()] * 3:
        batch = rows.sample(_BATCH_ROWS, replace=True, random_state=0)
        time.sleep(_SPINNING_SECONDS)
        found[f"{name}batch, µs"].append(1e6 * _seconds(outputs_of, model, batch) / _BATCH_ROWS)
    return {"load, s": loading} | {name: float(np.median(own)) for name, own in found.items()}


def reasoned(table: Table, path: Path, rows: int) -> dict[str, float]:
    """Time `reasons`, and measure how often the first reason is among a row's largest contributions."""
    model = load(path)
    frame = _inputs(table)
    seconds = _seconds(model.reasons, frame.sample(rows, replace=True, random_state=0))
    sizes = model.contributions(frame := frame[:_EXPLAINED_ROWS]).iloc[:, :-1].abs()
    firsts = sizes.columns.get_indexer(model.reasons(frame, 1)["reason_1"])
    ranks = sizes.rank(axis=1, method="min", ascending=False).to_numpy()[np.arange(len(frame)), firsts]
    return {
        "seconds per 100,000": seconds * 1e5 / rows,
        "among three": np.mean(ranks <= 3),
        "first": np.mean(ranks == 1),
    }


def reported(table: Table, path: Path) -> dict[str, float]:
    """Return the seconds and megabytes of a model's report, each the larger of with and without test rows."""
    test = table.split()[1]
    found = []
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder) / "report.html"
        for rows in (None, test):
            found.append((_seconds(load(path).report, page, rows), page.stat().st_size / 1e6))
    return dict(zip(("report, s", "report, MB"), np.max(found, axis=0).tolist(), strict=True))


def in_batch(table: Table, model: Any) -> dict[str, float]:
    """Return a model's test loss, and its microseconds per row when it predicts a frame on one core."""
    test = table.split()[1]
    truth = test.pop(table.target)
    batch = test.sample(_BATCH_ROWS, replace=True, random_state=0)
    loss = loss_of(table.task, truth, outputs_of(model.set_params(n_jobs=1), test))
    return {
        "loss": loss,
        "row_us": 1e6 * min(_seconds(outputs_of, model, batch) for _ in range(2)) / _BATCH_ROWS,
    }


def distilled(table: Table, path: Path) -> dict[str, float]:
    return in_batch(table, load(path).distill(table.split()[0]))


def exported(table: Table, path: Path) -> dict[str, float]:
    """Export a model to ONNX, and return the share of test rows on which both agree, the time and the size.

    Some cells are first made missing, and some categories are replaced by an unseen level.
    """
    model = load(path)
    rng = np.random.default_rng(0)
    rows = next(plain_frames(model._model, _inputs(table).head(_EXPORTED_ROWS), Reading()))
    for field in model._model.schema.fields:
        column = rows[field.name]
        draws = rng.random(len(rows))
        if field.kind == "category":
            column = column.astype(object).mask(draws > 1 - _ODD_SHARE, "unseen")
        rows[field.name] = column.mask(draws < _ODD_SHARE)
    with tempfile.TemporaryDirectory() as folder:
        seconds = _seconds(model.export_onnx, onnx := Path(folder) / "model.onnx")
        agreeing = agreement(model._model, onnxruntime.InferenceSession(onnx), rows)
        return {"agreeing": float(agreeing.mean()), "export, s": seconds, "MB": onnx.stat().st_size / 1e6}
