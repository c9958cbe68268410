"""200 rows of 20,000 columns: the engine beside default LightGBM and the cross-validated lasso."""

import time
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LassoCV, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from automl import AutoMLClassifier, AutoMLRegressor
from benchmarks.markdown import markdown
from benchmarks.peers.measure import constant_loss, loss_of
from benchmarks.peers.runner import METRICS
from benchmarks.study import Study, chosen_among
from benchmarks.wide_tables import DESIGNS, Rows

_RIVALS = ("lightgbm", "lasso")
_FIRST_SEED = 3400
_MOST_ABOVE_A_CONSTANT = 1.02
"""On pure noise, the test loss may be this multiple of a constant's."""


@dataclass(frozen=True)
class _Table:
    name: str
    seed: int
    rows: int
    test_rows: int
    columns: int

    @cached_property
    def parts(self) -> tuple[Rows, Rows]:
        """The training rows and the test rows."""
        rng = np.random.default_rng([_FIRST_SEED + self.seed, list(DESIGNS).index(self.name)])
        inputs, target = DESIGNS[self.name].draw(self.rows + self.test_rows, self.columns, rng)
        return (inputs[: self.rows], target[: self.rows]), (inputs[self.rows :], target[self.rows :])


def run(study: Study) -> str:
    rows, test_rows, columns, budget = (60, 60, 150, 0.5) if study.quick else (200, 1500, 20_000, 30.0)
    budget = study.seconds or budget
    usual = ["sparse-classes"] if study.quick else list(DESIGNS)
    findings = []
    for name in chosen_among(study.parts or usual, DESIGNS, "part"):
        for seed in range(study.seeds):
            table = _Table(name, seed, rows, test_rows, columns)
            found = {
                system: study.remembered(
                    {"table": name, "seed": seed, "system": system, "budget": seconds},
                    partial(_measured, system, table, budget),
                )
                for system, seconds in {"engine": budget, **dict.fromkeys(_RIVALS)}.items()
            }
            findings.append(_finding(found))
    return (
        f"# {rows} rows of {columns:,} columns, at {budget:g} s\n\n"
        f"The loss on {test_rows:,} test rows is RMSE, 1 - AUC or log loss. The target is a lower loss than "
        f"both rivals; on pure noise it is at most {_MOST_ABOVE_A_CONSTANT} of a constant's.\n\n"
        + markdown(pd.DataFrame(findings))
    )


def _finding(found: dict[str, dict[str, Any]]) -> dict[str, Any]:
    ours = found["engine"]
    if ours["table"] == "noise":
        target = _MOST_ABOVE_A_CONSTANT * ours["constant_loss"]
    else:
        target = min(found[rival]["loss"] for rival in _RIVALS)
    return {
        "table": ours["table"],
        "seed": ours["seed"],
        "constant": ours["constant_loss"],
        **{rival: found[rival]["loss"] for rival in _RIVALS},
        "engine": ours["loss"],
        "target: under": target,
        "met": ours["loss"] < target,
        "estimated": ours["estimated_loss"],
        "its error": ours["estimated_loss_error"],
        "seconds": ours["seconds"],
    }


def _measured(system: str, table: _Table, budget: float) -> dict[str, Any]:
    task = DESIGNS[table.name].task
    (inputs, target), (test_inputs, truth) = table.parts
    model = _estimator(system, task, budget, table.seed)
    start = time.monotonic()
    model.fit(inputs, target)
    figures = {"seconds": time.monotonic() - start}
    predictions = model.predict(test_inputs) if task == "regression" else model.predict_proba(test_inputs)
    figures["loss"] = loss_of(task, pd.Series(truth), predictions)
    figures["constant_loss"] = constant_loss(task, pd.Series(target), pd.Series(truth))
    if system == "engine":
        figures |= {
            "estimated_loss": model.estimated_loss_,
            "estimated_loss_error": model.estimated_loss_error_,
        }
    return figures


def _estimator(system: str, task: str, budget: float, seed: int) -> Any:
    is_regression = task == "regression"
    if system == "engine":
        engine = AutoMLRegressor if is_regression else AutoMLClassifier
        return engine(time_budget=budget, metric=METRICS[task], random_state=seed)
    if system == "lightgbm":
        booster = LGBMRegressor if is_regression else LGBMClassifier
        return booster(n_jobs=-1, random_state=seed, verbose=-1)
    lasso = LassoCV(eps=0.01, cv=5, n_jobs=-1) if is_regression else _logistic_lasso(seed)
    return make_pipeline(StandardScaler(), lasso)


def _logistic_lasso(seed: int) -> Any:
    """Return a lasso for each class against the rest, with one cross-validated penalty."""
    # scikit-learn 1.8 has replaced `penalty` by `l1_ratio`.
    l1: dict[str, Any] = {"penalty": "l1"} if LogisticRegression().l1_ratio is None else {"l1_ratio": 1}
    # liblinear penalises the intercept too, unless its input is large.
    logistic = LogisticRegression(solver="liblinear", intercept_scaling=10, random_state=seed, **l1)
    grid = {"estimator__C": np.geomspace(0.02, 10, 12)}
    return GridSearchCV(OneVsRestClassifier(logistic), grid, scoring="neg_log_loss", cv=5, n_jobs=-1)
