"""The LightGBM baselines that deployed models are compared with: default settings, or a random search."""

from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from scipy import stats
from sklearn.model_selection import ParameterSampler

from benchmarks.peers.runner import as_lightgbm_needs, with_date_parts
from benchmarks.tables import Table

_SPACE = {
    "num_leaves": [4, 8, 16, 32, 64, 128],
    "learning_rate": stats.loguniform(0.02, 0.15),
    "min_child_samples": [2, 5, 10, 20, 50, 100],
    "colsample_bytree": stats.uniform(0.4, 0.6),
    "reg_lambda": stats.loguniform(0.01, 30),
}


def rows_of(table: Table) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]:
    """Return training inputs, training targets, test inputs and test targets, prepared for LightGBM.

    Dates are split into parts, and texts become categories.
    """
    train, test = table.split()
    y, truth = train.pop(table.target), test.pop(table.target)
    train, test = as_lightgbm_needs(with_date_parts(train), with_date_parts(test))
    return train, y, test, truth


def booster(table: Table, **settings: Any) -> Any:
    return (LGBMRegressor if table.task == "regression" else LGBMClassifier)(verbose=-1, **settings)


def outputs_of(model: Any, rows: Any) -> np.ndarray:
    return getattr(model, "predict_proba", model.predict)(rows)


def tuned(table: Table, X: pd.DataFrame, y: pd.Series, trials: int, **fixed: Any) -> Any:
    """Return a LightGBM model tuned by random search and refitted on all rows.

    Each trial is early-stopped and scored on the last fifth of the rows.
    """
    cut = 4 * len(X) // 5
    stopping = [early_stopping(30, verbose=False)]
    models = [
        booster(table, n_estimators=2000, **fixed, **own).fit(
            X[:cut], y[:cut], eval_set=[(X[cut:], y[cut:])], callbacks=stopping
        )
        for own in ParameterSampler(_SPACE, trials, random_state=0)
    ]
    best = min(models, key=lambda model: min(model.best_score_["valid_0"].values()))
    return best.set_params(n_estimators=best.best_iteration_ * 5 // 4).fit(X, y)
