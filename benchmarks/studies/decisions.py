"""Monotone effects, costs and quantiles, each beside LightGBM set up for the same."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import TunedThresholdClassifierCV

from automl import load
from benchmarks.deployment.lightgbm import booster, outputs_of, rows_of, tuned
from benchmarks.deployment.models import by_table, model_file, sixteen_tables
from benchmarks.markdown import markdown
from benchmarks.peers.measure import loss_of
from benchmarks.peers.runner import texts_in, with_date_parts
from benchmarks.study import Study, compared
from benchmarks.tables import Table

_DIRECTED_COLUMNS = 3
_SWEPT_ROWS = 1000
_STEPS = 21
_TUNING_TRIALS = 20
_ROUNDING = 1e-6
"""The tolerance for violations of monotonicity, as a share of the outputs' standard deviation.

It allows for networks' single precision.
"""
_MISS = 10
"""The cost of missing a row of the rarer class, where a false alarm costs 1."""
_LEVELS = [0.1, 0.5, 0.9]


def run(study: Study) -> str:
    with warnings.catch_warnings(action="ignore"):
        return study.findings_of("Decisions", {"monotone": _monotone, "costs": _costs, "quantiles": _quantiles})


def _findings(study: Study, what: str, tables: list[Table], measure: Any) -> str:
    if not tables:
        return "None of the tables is of this kind.\n"
    rows = by_table(study, what, tables, partial(measure, study))
    verdict = pd.DataFrame([compared(rows["ours"], rows["LightGBM"])])
    return f"{markdown(rows.reset_index(), 4)}\n{markdown(verdict, 3)}"


def _monotone(study: Study) -> str:
    tables = [each for each in sixteen_tables(study) if each.task != "multiclass"]
    tables = [each for each in tables if not (each.time_column or each.group_column) and _directions(each)][:7]
    method = "The three number columns of highest rank correlation with the target keep its sign."
    return f"{method} The loss is 1 - AUC or RMSE.\n\n{_findings(study, 'monotone', tables, _constrained)}"


def _directions(table: Table) -> dict[str, int]:
    """Return the sign of the rank correlation with the target, for the most correlated numeric columns."""
    numbers = table.split()[0].select_dtypes("number")
    target = numbers.pop(table.target)
    correlations = numbers.loc[:, numbers.nunique().between(3, np.inf)].corrwith(target, method="spearman")
    strongest = correlations[correlations.abs() > 0.05].sort_values(key=abs).tail(_DIRECTED_COLUMNS)
    return {str(name): int(np.sign(each)) for name, each in strongest.items()}


def _constrained(study: Study, table: Table) -> dict[str, Any]:
    """Fit a monotone model, count its violations, and return its test loss beside a monotone LightGBM's."""
    directions = _directions(table)
    test = table.split()[1].drop(columns=table.target)
    positive = {} if table.task == "regression" else {"pos_label": 1}
    model = load(model_file(study, table, monotone=directions, **positive))
    rows = test[:_SWEPT_ROWS]
    wrong = 0
    for name, direction in directions.items():
        low = test[name].min()
        high = test[name].max()
        beyond = [low - 1000 * (high - low), 2 * low - high, 2 * high - low, high + 1000 * (high - low)]
        grid = np.unique([*beyond, *test[name].quantile(np.linspace(0, 1, _STEPS))])
        swept = [outputs_of(model, rows.assign(**{name: each})).reshape(len(rows), -1)[:, -1] for each in grid]
        wrong += int((direction * np.diff(swept, axis=0) < -_ROUNDING * np.std(swept)).sum())
    X, y, later, truth = rows_of(table)
    constraints = [directions.get(name, 0) for name in test] + [0] * (X.shape[1] - test.shape[1])
    rival = tuned(table, X, y, 2 if study.quick else _TUNING_TRIALS, monotone_constraints=constraints)
    ours, theirs = (loss_of(table.task, truth, outputs_of(*pair)) for pair in ((model, test), (rival, later)))
    return {"wrong steps": wrong, "ours": ours, "LightGBM": theirs}


def _costs(study: Study) -> str:
    """Compare cost-sensitive decisions with a threshold-tuned LightGBM, on binary tables without text."""
    tables = [each for each in sixteen_tables(study) if each.task == "binary"]
    tables = [each for each in tables if not texts_in(with_date_parts(each.split()[0]), 0.3)][:5]
    method = (
        f"Missing a row of the rarer class costs {_MISS}, and a false alarm 1. The figures are a row's mean."
    )
    return f"{method}\n\n{_findings(study, 'costs', tables, _decided)}"


def _decided(study: Study, table: Table) -> dict[str, Any]:
    X, y, later, truth = rows_of(table)
    rare = int(y.value_counts().idxmin())

    def cost(true: Any, decided: Any) -> float:
        return float(np.mean((true != decided) * np.where(true == rare, _MISS, 1)))

    model = load(model_file(study, table, costs=[[rare, 1 - rare, _MISS]], metric=None))
    rival = TunedThresholdClassifierCV(booster(table), scoring=make_scorer(cost, greater_is_better=False))
    return {
        "ours": cost(truth, model.predict(table.split()[1])),
        "LightGBM": cost(truth, rival.fit(X, y).predict(later)),
    }


def _quantiles(study: Study) -> str:
    tables = [each for each in sixteen_tables(study) if each.task == "regression"]
    method = "The share of test rows at or below each quantile, and the mean pinball loss."
    return f"{method}\n\n{_findings(study, 'quantiles', tables, _ranged)}"


def _ranged(study: Study, table: Table) -> dict[str, Any]:
    X, y, later, truth = rows_of(table)
    ours = load(model_file(study, table, quantiles=_LEVELS)).predict_quantiles(table.split()[1]).T
    theirs = [booster(table, objective="quantile", alpha=each).fit(X, y).predict(later) for each in _LEVELS]
    found = {f"below {level}": float((truth <= own).mean()) for level, own in zip(_LEVELS, ours, strict=True)}
    return found | {
        name: float(
            np.mean([mean_pinball_loss(truth, own, alpha=a) for a, own in zip(_LEVELS, side, strict=True)])
        )
        for name, side in (("ours", ours), ("LightGBM", theirs))
    }
