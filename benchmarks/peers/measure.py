"""One measurement: a system fits a table's training rows in a new process and is scored on the rest."""

import json
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import psutil
from sklearn import metrics

from benchmarks.peers import runner
from benchmarks.tables import Table

PATIENCE_SECONDS = 1800


def loss_of(task: str, truth: pd.Series, predictions: np.ndarray) -> float:
    """1 - AUC, log loss or RMSE, by scikit-learn: the engine does not mark its own work."""
    if task == "binary":
        return 1 - float(metrics.roc_auc_score(truth, predictions[:, 1]))
    if task == "multiclass":
        shares = predictions / predictions.sum(axis=1, keepdims=True)
        return float(metrics.log_loss(truth, shares, labels=range(predictions.shape[1])))
    return float(metrics.root_mean_squared_error(truth, predictions))


def constant_loss(task: str, train: pd.Series, test: pd.Series) -> float:
    guess = train.mean() if task == "regression" else np.bincount(train) / len(train)
    return loss_of(task, test, np.array([guess] * len(test)))


def measure(
    python: Path,
    system: str,
    table: Table,
    budget: float | None,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
) -> tuple[dict[str, Any], np.ndarray | None]:
    """The figures of one run, and its predictions for the test rows unless it failed."""
    train, test = table.split()
    job: dict[str, Any] = {
        "system": system,
        "task": table.task,
        "target": table.target,
        "budget": budget,
        "seed": seed,
    }
    job |= {"cores": joblib.cpu_count(), "options": dict(options or {})}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(job))
        train.to_parquet(folder / "train.parquet")
        test.drop(columns=table.target).to_parquet(folder / "test.parquet")
        peak = run_watched([str(python), "-P", runner.__file__, name], folder, budget)
        figures: dict[str, Any] = {"task": table.task, "cores": job["cores"], "peak_mb": peak / 1e6}
        if not (folder / "result.json").exists():
            lines = (folder / "log").read_text(errors="replace").strip().splitlines()
            return figures | {"error": lines[-1] if lines else "stopped without a message"}, None
        figures |= json.loads((folder / "result.json").read_text())
        predictions = np.load(folder / "predictions.npy")
    figures["loss"] = loss_of(table.task, test[table.target], predictions)
    figures["constant_loss"] = constant_loss(table.task, train[table.target], test[table.target])
    if table.task != "regression":
        figures["accuracy"] = float(metrics.accuracy_score(test[table.target], predictions.argmax(axis=1)))
    return figures, predictions


def run_watched(command: list[str], folder: Path, budget: float | None) -> int:
    """Run a command, and return the peak of the resident bytes summed over all its processes."""
    give_up = time.monotonic() + 3 * (budget or 0) + PATIENCE_SECONDS
    peak = 0
    with (folder / "log").open("w") as log:
        process = psutil.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [*process.children(recursive=True), process]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                if time.monotonic() > give_up:
                    for member in family:
                        member.kill()
            time.sleep(0.25)
    return peak
