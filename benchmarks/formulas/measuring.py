"""One measurement of the study of formulas: a system on a table, on a law or on noise."""

import time
import warnings
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import quote

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, r2_score, root_mean_squared_error

from automl import AutoMLClassifier, AutoMLRegressor, load
from benchmarks.formulas import peers
from benchmarks.formulas.draw import Law
from benchmarks.formulas.sizes import size_of
from benchmarks.formulas.texts import Evaluation
from benchmarks.peers.environments import python_for
from benchmarks.planted import noise
from benchmarks.study import Study
from benchmarks.tables import Table

ENGINE, DRAWING, OPERON, LIGHTGBM, LOGISTIC = SYSTEMS = ("engine", "drawing", "operon", "lightgbm", "logistic")
LARGE, SMALL = SIZES = (40, 20)
RECOVERED = 0.999
"""The R² on inputs from twice the range at which a law counts as recovered."""
_LAW_ROWS, _QUICK_ROWS, _ROWS_BEYOND, _ROWS_FOR_TEXTS = 2000, 200, 10_000, 200
Figures = dict[str, Any]


def _searched(task: str, X: pd.DataFrame, y: pd.Series, seconds: float, breeds: bool) -> tuple[Any, float]:
    """Return the engine's model of one formula, and the seconds that its fit took."""
    kind, metric = (AutoMLRegressor, "rmse") if task == "regression" else (AutoMLClassifier, "log_loss")
    model = kind(search="formula", max_size=LARGE, metric=metric, time_budget=seconds, random_state=0)
    with (
        mock.patch("automl.fitting.formula_candidates.BREEDS", breeds),
        warnings.catch_warnings(action="ignore"),
    ):
        start = time.perf_counter()
        return model.fit(X, y), time.perf_counter() - start


def _predictions(model: Any, task: str, rows: pd.DataFrame) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(model.predict(rows) if task == "regression" else model.predict_proba(rows)[:, 1])


def _right_side(model: Any) -> str:
    """Return all that the printed formula has to the right of `=`: its expression, and then any fallback."""
    equation, *notes = model.formula().splitlines()
    lines = [equation, *(each for each in notes if each.startswith("# If missing"))]
    return ", ".join(line.split(" = ", 1)[1] for line in lines)


def _operon(study: Study, X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, seconds: float) -> list[Any]:
    return peers.operon_front(python_for(OPERON, study.out / "environments"), X, y, new, seconds)


def model_file(study: Study, table: Table, seconds: float) -> Path:
    return study.out / "models" / quote(f"{table.name}-{seconds:g}.automl", safe="")


def on_table(study: Study, table: Table, system: str, seconds: float) -> Figures:
    """Return a system's test RMSE or log loss at each size. One run serves both sizes."""
    X, new = table.split()
    y, truth = X.pop(table.target), new.pop(table.target)

    def loss_of(predictions: np.ndarray) -> float:
        if table.task == "regression":
            return float(root_mean_squared_error(truth, predictions))
        return float(log_loss(truth, predictions, labels=[0, 1]))

    if system == LIGHTGBM:
        return {f"loss {LARGE}": loss_of(peers.lightgbm_predictions(table.task, X, y, new))}
    if system == LOGISTIC:
        return {f"loss {LARGE}": loss_of(peers.logistic_predictions(X, y, new, LARGE))}
    figures: Figures = {}
    if system == OPERON:
        front = _operon(study, X, y, new, seconds)
        for size in SIZES:
            member = peers.best_within(front, size)
            figures |= {f"loss {size}": loss_of(member.predictions), f"text {size}": member.text}
            figures[f"clipped loss {size}"] = loss_of(np.clip(member.predictions, y.min(), y.max()))
        return figures
    model, figures["seconds"] = _searched(table.task, X, y, seconds, breeds=system == ENGINE)
    for size in SIZES:
        within = model.with_size(size)
        text = _right_side(within)
        if size_of(text) > size:
            raise AssertionError(f"The formula {text} has {size_of(text)} parts, and not at most {size}.")
        figures |= {f"loss {size}": loss_of(_predictions(within, table.task, new)), f"text {size}": text}
    if system == ENGINE:
        path = model_file(study, table, seconds)
        path.parent.mkdir(exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            model.with_size(LARGE).save(path)
    return figures


def on_law(study: Study, law: Law, system: str, seconds: float) -> Figures:
    """Return the R² of a system's formula on inputs from twice the range, with its size over the law's.

    The engine's formula is its default choice, and Operon's is the best of its front within the size.
    """
    X, y = law.sample(_QUICK_ROWS if study.quick else _LAW_ROWS)
    new, truth = law.beyond(_ROWS_BEYOND)
    figures: Figures = {}
    if system == OPERON:
        front = _operon(study, X, y, new, seconds)
        member = peers.best_within(front, LARGE)
        text, predictions = member.text, member.predictions
        figures["best r2"] = max(
            float(r2_score(truth, each.predictions)) for each in front if each.size <= LARGE
        )
    else:
        model, figures["seconds"] = _searched("regression", X, y, seconds, breeds=system == ENGINE)
        text, predictions = _right_side(model), _predictions(model, "regression", new)
    r2 = max(-1.0, float(r2_score(truth, predictions)))
    return figures | {"r2": r2, "size ratio": size_of(text) / size_of(law.text), "text": text}


def on_noise(study: Study, seed: int, seconds: float) -> Figures:
    X = noise(seed, _QUICK_ROWS if study.quick else _LAW_ROWS)
    y = X.pop("y")
    text = _right_side(_searched("binary" if seed % 2 else "regression", X, y, seconds, breeds=True)[0])
    return {"size": size_of(text), "text": text}


def text_difference(path: Path, table: Table, evaluated: Evaluation) -> Figures:
    """Return the largest difference between a program's results and `predict`, over the largest prediction."""
    model = load(path)
    rows = table.split()[1].drop(columns=table.target)[:_ROWS_FOR_TEXTS]
    expected = _predictions(model, table.task, rows)
    differences = np.nan_to_num(np.abs(evaluated(model, rows) - expected), nan=np.abs(expected).max())
    return {"difference": float(differences.max() / (np.abs(expected).max() or 1))}
