"""Fit one system on one table: `python runner.py FOLDER`.

A peer's own interpreter runs this file, so it imports nothing of the project at the top.
FOLDER holds job.json, train.parquet and test.parquet, and receives predictions.npy and result.json.
"""

import atexit
import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import psutil

Job = dict[str, Any]
# Imports happen when a system is set up, so that the clock covers `fit` alone, for every system.
Fit = Callable[[pd.DataFrame, pd.Series], Any]
METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}
RULES = ("last value", "seasonal last value", "recent mean")


def engine(job: Job) -> Fit:
    from automl import AutoMLClassifier, AutoMLRegressor

    kind = AutoMLRegressor if job["task"] == "regression" else AutoMLClassifier
    settings = {"time_budget": job["budget"], "n_jobs": job["cores"], "random_state": job["seed"]}
    options: Job = {"metric": METRICS[job["task"]], "time_column": job["time_column"]} | job["options"]
    if not options.pop("racing", True):  # Only the ablation wants this, so it is no argument.
        mock.patch("evolution.pruners.SuccessiveHalving.promotes", return_value=True).start()
        mock.patch("evolution.pruners.PortfolioPruner.promotes", return_value=True).start()
    with suppress(ImportError):  # The earliest releases have no feature search.
        _time_the_feature_search(job)
    return partial(kind(**settings | options).fit, groups=job["group_column"])


def _time_the_feature_search(job: Job) -> None:
    from automl.search.rounds import Rounds

    take = Rounds.take

    def timing_rounds(rounds: Rounds, task: Any, outcome: Any) -> None:
        job["feature_seconds"] = job.get("feature_seconds", 0.0) + outcome.seconds
        take(rounds, task, outcome)

    mock.patch.object(Rounds, "take", timing_rounds).start()  # A model does not record them.


def lightgbm(job: Job) -> Fit:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if job["task"] == "regression" else LGBMClassifier
    return kind(n_jobs=job["cores"], random_state=job["seed"], verbose=-1).fit


def catboost(job: Job) -> Fit:
    from catboost import CatBoostClassifier, CatBoostRegressor

    def fit(X: pd.DataFrame, y: pd.Series) -> Any:
        keys = list(X.select_dtypes(exclude=["number", "bool"]))
        texts = texts_in(X, 0.3)
        return (CatBoostRegressor if job["task"] == "regression" else CatBoostClassifier)(
            cat_features=[name for name in keys if name not in texts],
            text_features=texts,
            thread_count=job["cores"],
            random_seed=job["seed"],
            verbose=0,
        ).fit(X, y)

    return fit


def linear(job: Job) -> Fit:
    from benchmarks.peers.linear import tuned_linear

    return lambda X, y: tuned_linear(
        X, y, job["task"], job["time_column"], job["group_column"], texts_in(X, 0.05)
    )


def rule(job: Job) -> Fit:
    from benchmarks.series import simple_rules

    def fit(X: pd.DataFrame, y: pd.Series) -> Any:
        def predict(rows: pd.DataFrame) -> np.ndarray:
            return simple_rules(X.join(y), rows, job["time_column"], str(y.name))[job["system"]]

        return SimpleNamespace(predict=predict)

    return fit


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

    structure = {"time_on": job["time_column"], "group_on": job["group_column"]}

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
            validation_structure=structure if any(structure.values()) else None,
        )

    return fit


def start_h2o(cores: int) -> Any:
    """A server of its own on loopback, never one that is running already. It ends with this process."""
    os.environ["DO_NOT_TRACK"] = "1"
    import h2o
    from h2o.backend import H2OLocalServer

    server = H2OLocalServer.start(nthreads=cores, enable_assertions=False, ice_root=".", verbose=False)
    atexit.register(server.shutdown)
    h2o.connect(server=server, verbose=False)
    h2o.no_progress()
    return h2o


def h2o_frame(h2o: Any, frame: pd.DataFrame, factors: list[str]) -> Any:
    texts = frame.select_dtypes(exclude="number").columns
    types = {name: "enum" if name in texts or name in factors else "numeric" for name in frame.columns}
    return h2o.H2OFrame(frame, column_types=types, na_strings=["", "nan", "None"])


def h2o_outputs(model: Any, frame: Any) -> np.ndarray:
    """Classes are codes, which H2O orders as text and may name p1 or 1.0."""
    outputs = model.predict(frame).as_data_frame()
    classes = sorted(outputs.columns[1:], key=lambda name: float(name.removeprefix("p")))
    return outputs[classes or ["predict"]].to_numpy(float)


def h2o_automl(job: Job) -> Fit:
    h2o = start_h2o(job["cores"])
    from h2o.automl import H2OAutoML

    def fit(X: pd.DataFrame, y: pd.Series) -> Any:
        metric = {"binary": "AUC", "multiclass": "logloss", "regression": "RMSE"}[job["task"]]
        search = H2OAutoML(max_runtime_secs=round(job["budget"]) or 1, sort_metric=metric, seed=job["seed"])
        factors = [] if job["task"] == "regression" else [str(y.name)]
        search.train(y=y.name, training_frame=h2o_frame(h2o, X.join(y), factors))

        def outputs(rows: pd.DataFrame) -> np.ndarray:
            return h2o_outputs(search.leader, h2o_frame(h2o, rows, []))

        return SimpleNamespace(predict=lambda rows: outputs(rows)[:, 0], predict_proba=outputs)

    return fit


def tpot(job: Job) -> Fit:
    # TPOT asks a package index for news at every import, in its workers too; they find this file first.
    Path("update_checker.py").write_text("def update_check(*names):\n    pass\n")
    sys.path.insert(0, str(Path.cwd()))
    from distributed import Client
    from tpot import TPOTClassifier, TPOTRegressor

    client = Client(n_workers=job["cores"], threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    scorer = {"binary": "roc_auc", "multiclass": "neg_log_loss", "regression": "neg_root_mean_squared_error"}
    return (TPOTRegressor if job["task"] == "regression" else TPOTClassifier)(
        scorers=[scorer[job["task"]]],
        cv=5,
        preprocessing=True,
        max_time_mins=job["budget"] / 60,
        max_eval_time_mins=job["budget"] / 120,
        client=client,
        n_jobs=job["cores"],
        random_state=job["seed"],
        verbose=0,
    ).fit


SYSTEMS: dict[str, tuple[Callable[[Job], Fit], str]] = {
    "engine": (engine, "game-automl"),
    "lightgbm": (lightgbm, "lightgbm"),
    "flaml": (flaml, "flaml"),
    "autogluon": (autogluon, "autogluon.tabular"),
    "h2o": (h2o_automl, "h2o"),
    "tpot": (tpot, "tpot"),
    "catboost": (catboost, "catboost"),
    "linear": (linear, "scikit-learn"),
    **dict.fromkeys(RULES, (rule, "pandas")),
}


def texts_in(frame: pd.DataFrame, share: float) -> list[str]:
    """Return the columns of phrases that have more different values than this share of the rows."""
    return [
        str(name)
        for name, own in frame.select_dtypes(exclude=["number", "bool"]).items()
        if own.head(5000).str.split().str.len().mean() >= 2 and own.nunique() > share * len(frame)
    ]


def with_date_parts(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table with each date as days and as parts, and each missing text as an empty one."""
    for name, dates in frame.select_dtypes(["datetime", "datetimetz"]).items():
        parts = {f"{name} {part}": getattr(dates.dt, part) for part in ("month", "day_of_week", "hour")}
        days = (dates.dt.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        frame = frame.assign(**parts, **{str(name): days})
    return frame.fillna(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), ""))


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
        "learner_seconds": float(board["seconds"].sum()),
        "failed_trials": int((board["status"] == "failed").sum()),
        "evolved_weight": float(board.loc[board["origin"] == "evolved", "weight"].sum()),
        "model_mb": (folder / "model.automl").stat().st_size / 1e6,
    }


def idle_seconds() -> float:
    """Of the machine's average core. psutil is in every peer's environment, as it is in ours."""
    return float(psutil.cpu_times().idle / (psutil.cpu_count() or 1))


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    X, X_test = pd.read_parquet(folder / "train.parquet"), pd.read_parquet(folder / "test.parquet")
    y = X.pop(job["target"])
    if job["system"] in ("lightgbm", "flaml"):
        X, X_test = as_lightgbm_needs(X, X_test)
    if job["system"] in ("catboost", "linear"):
        X, X_test = with_date_parts(X), with_date_parts(X_test)
    if job["system"] == "catboost" and job["group_column"]:  # New rows are of new groups.
        X, X_test = (each.drop(columns=job["group_column"]) for each in (X, X_test))
    if job["system"] == "tpot":  # It takes only `object` for text.
        X, X_test = (
            each.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object)) for each in (X, X_test)
        )
    set_up, distribution = SYSTEMS[job["system"]]
    fit = set_up(job)
    idle, start = idle_seconds(), time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        model = fit(X, y)
    result: Job = {"seconds": time.perf_counter() - start, "version": version(distribution)}
    result["busy"] = 1 - (idle_seconds() - idle) / result["seconds"]
    predict = model.predict if job["task"] == "regression" else model.predict_proba
    if job["system"] == "autogluon":
        model.persist()  # Or it would read its models from disk for each prediction.
    np.save(folder / "predictions.npy", np.asarray(predict(X_test), dtype=float))
    start = time.perf_counter()  # The second time, so that no system's warming up counts.
    predict(X_test)
    result["row_us"] = 1e6 * (time.perf_counter() - start) / len(X_test)
    if job["system"] == "engine":
        result["feature_seconds"] = job.get("feature_seconds", 0.0)
        result |= describe_engine(model, folder) | {"warnings": [str(each.message) for each in caught]}
    (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
