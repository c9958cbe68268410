"""Forecasts of generated series against the simple rules, and how often their intervals hold."""

import warnings
from functools import partial
from itertools import product
from typing import Any

import pandas as pd
from sklearn.metrics import root_mean_squared_error

from automl import AutoMLRegressor
from benchmarks.markdown import markdown
from benchmarks.series import KINDS, generated, simple_rules
from benchmarks.study import Study, chosen_among


def _measured(kind: str, seed: int, seconds: float) -> dict[str, Any]:
    train, test = generated(kind, seed)
    with warnings.catch_warnings(action="ignore"):
        model = AutoMLRegressor(seconds, time_column="month", random_state=0).fit(train, target="y")
        predictions = model.predict(test)
        low, high = model.predict_interval(test).T
    forecasts = {"engine": predictions} | simple_rules(train, test, "month", "y")
    losses = {name: root_mean_squared_error(test["y"], each) for name, each in forecasts.items()}
    return losses | {"coverage": float(test["y"].between(low, high).mean())}


def run(study: Study) -> str:
    seconds = study.seconds or (0.5 if study.quick else 30)
    default_kinds = ["trend"] if study.quick else list(KINDS)
    kinds = chosen_among(study.parts or default_kinds, KINDS, "part")
    rows = pd.DataFrame(
        study.remembered(
            {"kind": kind, "seed": seed, "budget": seconds}, partial(_measured, kind, seed, seconds)
        )
        for seed, kind in product(range(study.seeds), kinds)
    )
    means = rows.drop(columns=["seed", "budget"]).groupby("kind", sort=False).mean()
    means["engine over the best rule"] = means["engine"] / means.drop(columns=["engine", "coverage"]).min(
        axis=1
    )
    return "# Series\n\nThe mean test RMSE, and the coverage of 90% intervals.\n\n" + markdown(
        means.reset_index()
    )
