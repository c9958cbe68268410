"""Learning from related tables: against a few obvious aggregates, the plain list, featuretools and RelBench.

The findings cover all that the folder holds, so the parts can be run one at a time. A second `--time` is the
limit of featuretools, in seconds of CPU time.
"""

import json
import subprocess
import time
import warnings
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import mean_absolute_error

from automl import AutoMLClassifier, AutoMLRegressor, Database
from automl.fitting import aggregate_search
from benchmarks.markdown import markdown
from benchmarks.peers.environments import python_for
from benchmarks.related import RelatedTask, generated_tasks, related_tasks
from benchmarks.study import Study, chosen_among

OURS, PLAIN, FEATURETOOLS = "ours", "plain", "featuretools"
_FOR_MAE = "ours, for the MAE"
_FEATURETOOLS_SECONDS = 600.0
_METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}
_FROZEN_AT = pd.Timestamp("2010-01-01")
_REL_F1 = {
    "driver-dnf": {"graph network": 0.717, "TabPFN-Rel": 0.732, "rolling target": 0.83},
    "driver-top3": {"graph network": 0.726, "TabPFN-Rel": 0.771, "rolling target": 0.93},
    "driver-position": {"graph network": 4.01, "TabPFN-Rel": 3.77, "rolling target": 2.7},
}
"""The AUCs and the MAE that RelArena publishes for rel-f1 with a frozen database, and our aim without one."""


def _fitted(task: RelatedTask, system: str, seconds: float, seed: int) -> dict[str, Any]:
    train, test = task.split()
    estimator = AutoMLRegressor if task.kind == "regression" else AutoMLClassifier
    metric = "mae" if system == _FOR_MAE else _METRICS[task.kind]
    horizon = f"{task.label_days}D" if task.label_days else None
    model = estimator(seconds, metric=metric, time_column=task.cutoff, horizon=horizon, random_state=seed)
    predict = model.predict_proba if isinstance(model, AutoMLClassifier) else model.predict
    with warnings.catch_warnings(action="ignore"), patch.object(aggregate_search, "EVOLVE", system != PLAIN):
        start = time.monotonic()
        database = Database(task.folder, verbose=False)
        model.fit(train, target=task.target, related=database)
        figures = {"seconds": time.monotonic() - start, "aggregates": _aggregates_in(model)}
        truth = test.pop(task.target)
        predictions = predict(test, related=database)
        if task.name in _REL_F1:
            frozen = Database(task.tables_before(_FROZEN_AT), schema=task.folder / "schema.json", verbose=False)
            figures["rolling"] = _relbench_score(task, truth, predictions)
            figures["frozen"] = _relbench_score(task, truth, predict(test, related=frozen))
    return {"loss": task.loss(truth, predictions), **figures}


def _aggregates_in(model: Any) -> int:
    return len(model._model.schema.related.aggregates)


def _relbench_score(task: RelatedTask, truth: pd.Series, predictions: np.ndarray) -> float:
    if task.kind == "regression":
        return float(mean_absolute_error(truth, predictions))
    return 1 - task.loss(truth, predictions)


def _by_featuretools(task: RelatedTask, python: Path, limit: float, out: Path) -> dict[str, Any]:
    script = Path(__file__).parent.parent / "peers" / "deep_features.py"
    kept = out / f"featuretools-{task.name}.npy"
    # Isolated mode keeps the script's neighbours, such as h2o_learners.py, off the module path.
    command = [str(python), "-I", str(script), json.dumps(asdict(task), default=str), str(kept), str(limit)]
    ended = subprocess.run(command, check=False, capture_output=True, text=True)
    if ended.returncode:
        return {"error": ended.stderr.strip().rpartition("\n")[2][:200] or "killed"}
    truth = task.split()[1][task.target]
    return {"loss": task.loss(truth, np.load(kept)), "seconds": float(ended.stdout.split()[-1])}


def run(study: Study) -> str:
    known = related_tasks(study.data) if study.data else generated_tasks(study.out / "shop")
    tasks = [known[name] for name in chosen_among(study.table_names, known, "task")]
    seconds = study.budgets[0] if study.budgets else (2.0 if study.quick else 60.0)
    limit = study.budgets[1] if study.budgets[1:] else _FEATURETOOLS_SECONDS
    default_parts = [OURS, PLAIN] if study.quick else []
    parts = chosen_among(study.parts or default_parts, (OURS, PLAIN, FEATURETOOLS), "part")
    for task in tasks:
        systems = [each for each in parts if each != FEATURETOOLS]
        if OURS in parts and task.name in _REL_F1 and task.kind == "regression":
            systems.append(_FOR_MAE)
        for system in systems:
            for seed in range(study.seeds):
                key = {"task": task.name, "system": system, "budget": seconds, "seed": seed}
                study.remembered(key, partial(_fitted, task, system, seconds, seed))
    if FEATURETOOLS in parts:
        python = python_for(FEATURETOOLS, study.out / "environments")
        # featuretools uses one core, so each core takes a task.
        study.all_remembered(
            [
                (
                    {"task": task.name, "system": FEATURETOOLS, "limit": limit},
                    partial(_by_featuretools, task, python, limit, study.out),
                )
                for task in tasks
            ]
        )
    names = {task.name for task in tasks}
    rows = [row for row in study.journal.rows if row["task"] in names and row.get("budget", seconds) == seconds]
    return _findings(tasks, pd.DataFrame(rows), seconds)


def _findings(tasks: list[RelatedTask], rows: pd.DataFrame, seconds: float) -> str:
    rows = rows.reindex(columns=["task", "system", "loss", "aggregates", "rolling", "frozen", "error"])
    losses = rows.pivot_table("loss", "task", "system").reindex(
        index=[task.name for task in tasks], columns=[OURS, PLAIN, FEATURETOOLS]
    )
    losses["few aggregates"] = [task.baseline for task in tasks]
    losses["our aggregates"] = rows[rows["system"] == OURS].groupby("task")["aggregates"].mean()
    verdicts = []
    for rival, target in (("few aggregates", "0.85; 13 of 14"), (PLAIN, "0.95"), (FEATURETOOLS, "0.88")):
        if len(ratios := (losses[OURS] / losses[rival]).dropna()):
            figure = f"{np.exp(np.log(ratios).mean()):.3f}; lower on {(ratios < 1).sum()} of {len(ratios)}"
            verdicts.append({"what": f"loss ratio to {rival}", "figure": figure, "target": target})
    if len(counts := losses["our aggregates"].dropna()):
        verdicts.append({"what": "aggregates in the median", "figure": counts.median(), "target": "at most 60"})
    shown = losses.astype(object).where(losses.notna(), "")
    sections = [
        f"# Related tables at {seconds:g} s\n",
        "Test loss: 1 - AUC, log loss or RMSE; the mean of any seeds. Ratios are geometric means.\n",
        markdown(shown.reset_index(), 4),
        markdown(pd.DataFrame(verdicts)),
        *_rel_f1(rows),
    ]
    if len(failed := rows.dropna(subset="error")):
        sections.append(markdown(failed[["task", "system", "error"]]))
    return "\n".join(sections)


def _rel_f1(rows: pd.DataFrame) -> list[str]:
    found = []
    for name, published in _REL_F1.items():
        is_mae = published["rolling target"] > 1
        own = rows[(rows["task"] == name) & (rows["system"] == (_FOR_MAE if is_mae else OURS))]
        if len(own):
            scores = own[["frozen", "rolling"]].mean().to_dict()
            found.append({"task": name, "score": "MAE" if is_mae else "AUC", **scores, **published})
    if not found:
        return []
    order = ["task", "score", "frozen", "graph network", "TabPFN-Rel", "rolling", "rolling target"]
    aim = "rel-f1. Frozen, the aim is to beat the graph network on all three tasks and TabPFN-Rel on two.\n"
    return [aim, markdown(pd.DataFrame(found)[order], 3)]
