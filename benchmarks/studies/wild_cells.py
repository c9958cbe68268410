"""Whether predictions stay sane when one column is a thousand times too large."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error

from automl import AutoMLRegressor, AutoMLWarning
from automl.model.rows import plain_frames
from automl.tables.reading import Reading
from benchmarks.markdown import markdown
from benchmarks.study import Study
from benchmarks.tables import Table

_TABLES = (
    *("airfares", "auto-mpg", "bike-sharing", "elevators", "house-16h", "insurance-charges"),
    *("life-expectancy", "sulfur", "west-roxbury", "wine-quality-white"),
)
_FACTORS = (1000.0, -1000.0)
_NOISE = "added noise"
_TRAINING_ROWS = 2000
_TEST_ROWS = 500
_TRIALS = 8


def run(study: Study) -> str:
    tables = [table for table in study.tables("corpus", _TABLES) if table.task == "regression"]
    trials = 2 if study.quick else _TRIALS
    rows = [
        study.remembered({"table": table.name, "trials": trials}, partial(_measured, table, trials))
        for table in tables
    ]
    return (
        f"# Wild cells\n\nSearches of {trials} trials on up to {_TRAINING_ROWS:,} rows, with a column of noise "
        "added. Each number column of the test rows is in turn multiplied by 1,000 and by -1,000. `beyond` is "
        "how far the farthest prediction lies outside the target's range, in widths of that range. `noise` is "
        "the RMSE with the wild cells in the noise, and `clean` with none, both over that of the unbounded "
        f"model on clean rows.\n\n{markdown(pd.DataFrame(rows), 4)}"
    )


def _measured(table: Table, trials: int) -> dict[str, Any]:
    """Return how a model's predictions react when each numeric column is multiplied by 1,000 or -1,000.

    The model is measured both with and without its bounds.
    """
    rng = np.random.default_rng(0)
    train, test = (
        part[:most].assign(**{_NOISE: rng.normal(size=min(most, len(part)))})
        for part, most in zip(table.split(), (_TRAINING_ROWS, _TEST_ROWS), strict=True)
    )
    target, truth = train.pop(table.target), test.pop(table.target)
    with warnings.catch_warnings(action="ignore", category=AutoMLWarning):
        model = AutoMLRegressor(max_trials=trials, cv=3, n_jobs=1, random_state=0).fit(train, target)._model
    [test] = plain_frames(model, test, Reading())
    clean = model.encoded(test)
    unbounded = replace(model, bounds=None)
    wild = {
        name: [model.encoded(test.assign(**{name: factor * test[name]})) for factor in _FACTORS]
        for name in test.select_dtypes("number")
    }
    lowest, highest = float(target.min()), float(target.max())
    base = root_mean_squared_error(truth, unbounded.predicted(clean))
    figures = {"clean": root_mean_squared_error(truth, model.predicted(clean)) / base}
    for suffix, each in (("", model), (", unbounded", unbounded)):
        predictions = {name: list(map(each.predicted, variants)) for name, variants in wild.items()}
        every = np.array(list(predictions.values()))
        figures[f"beyond{suffix}"] = np.max([0, every.max() - highest, lowest - every.min()]) / (
            highest - lowest
        )
        figures[f"noise{suffix}"] = (
            max(root_mean_squared_error(truth, one) for one in predictions[_NOISE]) / base
        )
    return {name: float(figure) for name, figure in figures.items()}
