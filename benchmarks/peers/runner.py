"""Fit one system on one table: `python runner.py FOLDER`.

A peer's own interpreter runs this file, so it imports nothing of the project at the top.
FOLDER holds job.json, train.parquet and test.parquet, and receives predictions.npy and result.json.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Job = dict[str, Any]
# Imports happen when a system is set up, so that the clock covers `fit` alone, for every system.
Fit = Callable[[pd.DataFrame, pd.Series], Any]
METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


def engine(job: Job) -> Fit:
    from automl import AutoMLClassifier, AutoMLRegressor

    kind = AutoMLRegressor if job["task"] == "regression" else AutoMLClassifier
    settings = {"time_budget": job["budget"], "n_jobs": job["cores"], "random_state": job["seed"]}
    return kind(**settings | {"metric": METRICS[job["task"]]} | job["options"]).fit


def lightgbm(job: Job) -> Fit:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if job["task"] == "regression" else LGBMClassifier
    return kind(n_jobs=job["cores"], random_state=job["seed"], verbose=-1).fit


def flaml(job: Job) -> Fit:
    from flaml import AutoML

    def fit(X: pd.DataFrame, y: pd.Series) -> Any:
        model = AutoML()
        model.fit(
            X,
            y,
            task="regression" if job["task"] == "regression" else "classification",
            metric=METRICS[job["task"]],
            time_budget=job["budget"],
            n_jobs=job["cores"],
            seed=job["seed"],
            verbose=0,
        )
        return model

    return fit


def autogluon(job: Job) -> Fit:
    from autogluon.tabular import TabularPredictor

    def fit(X: pd.DataFrame, y: pd.Series) -> Any:
        predictor = TabularPredictor(
            label=y.name, problem_type=job["task"], eval_metric=METRICS[job["task"]], verbosity=2
        )
        return predictor.fit(
            X.join(y),
            time_limit=job["budget"],
            num_cpus=job["cores"],
            presets="best_quality_v150",
            dynamic_stacking=False,
        )

    return fit


SYSTEMS: dict[str, tuple[Callable[[Job], Fit], str]] = {
    "engine": (engine, "game-automl"),
    "lightgbm": (lightgbm, "lightgbm"),
    "flaml": (flaml, "flaml"),
    "autogluon": (autogluon, "autogluon.tabular"),
}


def as_lightgbm_needs(train: pd.DataFrame, test: pd.DataFrame) -> list[pd.DataFrame]:
    """Text as categories, and names without the characters that LightGBM refuses."""
    text = train.select_dtypes(exclude=["number", "bool"]).columns
    types = {name: pd.CategoricalDtype(sorted(train[name].dropna().unique())) for name in text}
    known = test.assign(**{name: test[name].where(test[name].isin(types[name].categories)) for name in text})
    names = [f"x{position}" for position in range(train.shape[1])]
    return [frame.astype(types).set_axis(names, axis=1) for frame in (train, known)]


def describe_engine(model: Any, folder: Path) -> Job:
    model.save(folder / "model.automl")
    board = model.leaderboard()
    return {
        "estimated_loss": model.estimated_loss_,
        "estimated_loss_error": model.estimated_loss_error_,
        "trials": len(board),
        "failed_trials": int((board["status"] == "failed").sum()),
        "evolved_weight": float(board.loc[board["origin"] == "evolved", "weight"].sum()),
        "model_mb": (folder / "model.automl").stat().st_size / 1e6,
    }


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    X, X_test = pd.read_parquet(folder / "train.parquet"), pd.read_parquet(folder / "test.parquet")
    y = X.pop(job["target"])
    if job["system"] in ("lightgbm", "flaml"):
        X, X_test = as_lightgbm_needs(X, X_test)
    set_up, distribution = SYSTEMS[job["system"]]
    fit = set_up(job)
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        model = fit(X, y)
    result: Job = {"seconds": time.perf_counter() - start, "version": version(distribution)}
    predict = model.predict if job["task"] == "regression" else model.predict_proba
    np.save(folder / "predictions.npy", np.asarray(predict(X_test), dtype=float))
    if job["system"] == "engine":
        result |= describe_engine(model, folder) | {"warnings": [str(each.message) for each in caught]}
    (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
