"""How often `compare` calls a model worse: when the two are equally good, and when it is clearly worse."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from automl import TemplateClassifier, TemplateRegressor, compare
from benchmarks.markdown import markdown
from benchmarks.study import Study

_PAIRS = 100
_PILOT_TABLES = 150
_ROWS = 1000
_CLUSTERS = 25
_WORSE_BY = 4


@dataclass(frozen=True)
class _Case:
    name: str
    metric: str
    cluster: str = ""
    """The column whose rows share part of each model's error, if there is one."""


_CASES = (
    _Case("numbers", "rmse"),
    _Case("classes", "roc_auc"),
    _Case("groups", "rmse", "farm"),
    _Case("periods", "rmse", "day"),
)


def run(study: Study) -> str:
    pairs = 2 if study.quick else _PAIRS
    rows = [
        study.remembered({"case": case.name, "pairs": pairs}, partial(_measured, case, pairs))
        for case in _CASES
    ]
    return (
        "# Comparing\n\nThe old model reads one noisy copy of a signal, and the new one another, with the same "
        "coefficients, so they are exactly equally good. `false alarms` counts the test tables on which the "
        f"new one is called worse. Its copy is then made noisier, until it is worse by {_WORSE_BY} true "
        f"standard errors, and `found` counts again.\n\n{markdown(pd.DataFrame(rows), 4)}"
    )


def _table(case: _Case, seed: int, added_noise: float = 0.0) -> pd.DataFrame:
    rng = np.random.default_rng([seed, _CASES.index(case)])  # Shared draws would make the cases err together.
    signal, noise, old_error, new_error = rng.normal(size=(4, _ROWS))
    clusters = rng.integers(_CLUSTERS, size=_ROWS)
    if case.cluster:
        old_error, new_error = np.array([old_error, new_error]) + rng.normal(size=(2, _CLUSTERS))[:, clusters]
    target = signal + noise if case.metric == "rmse" else (signal + noise > 0).astype(int)
    table = pd.DataFrame({"old": signal + old_error / 2, "new": signal + (1 + added_noise) * new_error / 2})
    return table.assign(y=target, **{case.cluster: clusters} if case.cluster else {})


def _model(case: _Case, column: str) -> Any:
    """Fit the one model of the case, with its input under the name `column`."""
    table = _table(case, 0).drop(columns="new").rename(columns={"old": column})
    kind = TemplateRegressor if case.metric == "rmse" else TemplateClassifier
    timing: dict[str, Any] = {"time_column": "day", "series": []} if case.cluster == "day" else {}
    return kind("GLM", **timing).fit(table, target="y", groups="farm" if case.cluster == "farm" else None)


def _measured(case: _Case, pairs: int) -> dict[str, Any]:
    old, new = _model(case, "old"), _model(case, "new")

    def losses(model: Any, tables: pd.DataFrame) -> np.ndarray:
        truths = tables["y"].to_numpy().reshape(-1, _ROWS)
        if case.metric == "rmse":
            return root_mean_squared_error(
                truths.T, model.predict(tables).reshape(-1, _ROWS).T, multioutput="raw_values"
            )
        scores = model.predict_proba(tables)[:, 1].reshape(-1, _ROWS)
        return 1 - np.array(list(map(roc_auc_score, truths, scores)))

    def standard_errors_worse(added_noise: float) -> float:
        seeds = range(1000, 1000 + min(_PILOT_TABLES, 3 * pairs))
        tables = pd.concat([_table(case, seed, added_noise) for seed in seeds], ignore_index=True)
        differences = losses(new, tables) - losses(old, tables)
        return float(differences.mean() / differences.std())

    def called_worse(added_noise: float) -> int:
        tables = (_table(case, seed, added_noise) for seed in range(1, pairs + 1))
        return sum(compare(old, new, table, metric=case.metric)["verdict"] == "worse" for table in tables)

    worse = brentq(lambda added: standard_errors_worse(added) - _WORSE_BY, 0, 8, xtol=0.01)
    return {"false alarms": called_worse(0), "found": called_worse(worse)}
