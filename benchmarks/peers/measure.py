"""One measurement: a system fits a table's training rows in a new process and is scored on the rest."""

import json
import math
import os
import re
import shutil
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

PATIENCE_SECONDS = 300


def loss_of(task: str, truth: pd.Series, predictions: np.ndarray) -> float:
    """Return 1 - AUC, log loss or RMSE for the task. It uses scikit-learn, to be independent of the engine."""
    if task == "binary":
        return 1 - float(metrics.roc_auc_score(truth, predictions[:, 1]))
    if task == "multiclass":
        shares = predictions / predictions.sum(axis=1, keepdims=True)
        return float(metrics.log_loss(truth, shares, labels=range(predictions.shape[1])))
    return float(metrics.root_mean_squared_error(truth, predictions))


def constant_loss(task: str, train: pd.Series, test: pd.Series) -> float:
    constant = train.mean() if task == "regression" else np.bincount(train) / len(train)
    return loss_of(task, test, np.array([constant] * len(test)))


def measure(
    python: Path,
    system: str,
    table: Table,
    budget: float | None,
    seed: int,
    options: Mapping[str, Any],
    kept: Path,
    source: Path | None = None,
) -> dict[str, Any]:
    """Fit one system on a table in a new process, and return its test loss, time and memory.

    The test predictions are saved to `kept`, and the engine's model beside them. `source` is the folder of a
    checkout whose engine runs in place of the installed one.
    """
    train, test = table.split()
    job: dict[str, Any] = {
        "system": system,
        "task": table.task,
        "target": table.target,
        "budget": budget,
        "seed": seed,
        "time_column": table.time_column,
        "group_column": table.group_column,
    }
    job |= {"cores": joblib.cpu_count(), "options": dict(options)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.json").write_text(json.dumps(job, default=os.fspath))
        train.to_parquet(folder / "train.parquet")
        test.drop(columns=table.target).to_parquet(folder / "test.parquet")
        before = psutil.cpu_times()
        peak = run_watched([str(python), "-P", runner.__file__, name], folder, budget, source)
        figures: dict[str, Any] = {"task": table.task, "cores": job["cores"], "peak_mb": peak / 1e6}
        figures["stolen"] = stolen_share(before, psutil.cpu_times())
        if not (folder / "result.json").exists():
            return figures | {"error": last_words(folder)}
        figures |= json.loads((folder / "result.json").read_text())
        predictions = np.load(shutil.move(folder / "predictions.npy", kept))
        if (model := folder / "model.automl").exists():
            shutil.move(model, kept.with_suffix(model.suffix))
    figures["loss"] = loss_of(table.task, test[table.target], predictions)
    figures["constant_loss"] = constant_loss(table.task, train[table.target], test[table.target])
    if table.task != "regression":
        figures["accuracy"] = float(metrics.accuracy_score(test[table.target], predictions.argmax(axis=1)))
    return figures


def stolen_share(before: Any, after: Any) -> float:
    """Return the share of CPU time that the hypervisor gave to others between two `psutil.cpu_times()`."""
    return (getattr(after, "steal", 0) - getattr(before, "steal", 0)) / ((sum(after) - sum(before)) or 1)


def last_words(folder: Path) -> str:
    lines = (folder / "log").read_text(errors="replace").strip().splitlines()
    errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return (errors or lines or ["stopped without a message"])[-1]


def run_watched(command: list[str], folder: Path, budget: float | None, source: Path | None = None) -> int:
    """Run a command, and return the peak of the resident bytes summed over all its processes.

    Whatever it leaves running, such as a peer's server, is stopped.
    """
    give_up = time.monotonic() + 3 * (budget or math.inf) + PATIENCE_SECONDS
    peak = 0
    family = []
    # Without cached bytecode, each worker would compile its imports inside the time limit.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    if source:
        environment["PYTHONPATH"] = str(source)
    with (folder / "log").open("w") as log:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            while process.poll() is None and time.monotonic() < give_up:
                with suppress(psutil.NoSuchProcess):
                    family = [*process.children(recursive=True), process]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                time.sleep(0.25)
        finally:
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()
    return peak
