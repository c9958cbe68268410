"""What a pricing team would fit: a GLM with splines, and a tuned LightGBM, each with exposure as an offset.

Both choose their settings by cross-validation on the training rows, and have no time limit.
"""

from dataclasses import dataclass

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

_FOLDS = KFold(3, shuffle=True, random_state=0)
_MOST_CODES = 24
"""A column of numbers with no more values than this is taken for codes, and gets a coefficient for each."""
_PENALTIES = (1.0, 0.1, 0.03, 0.01, 0.003, 0.001, 1e-4, 1e-5)
_TREES = ((2, 0.01), (4, 0.02), (8, 0.005), (31, 0.002), (63, 0.0005))
"""The settings that LightGBM tries: the leaves of a tree, and the least share of the rows in a leaf."""


@dataclass(frozen=True)
class Policies:
    inputs: pd.DataFrame
    target: np.ndarray
    exposure: np.ndarray


def glm_predictions(train: Policies, test: Policies, power: float) -> np.ndarray:
    """Fit a ridge GLM on cubic splines of the numbers and on one-hot codes, and predict the test rows."""
    numbers = train.inputs.select_dtypes("number")
    smooth = [name for name in numbers if numbers[name].nunique() > _MOST_CODES]
    encoder = make_column_transformer(
        (SplineTransformer(n_knots=5, knots="quantile"), smooth),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    design = encoder.fit_transform(train.inputs)
    # An offset equals this target under these weights. The unit makes the penalties suit any currency.
    unit = train.target.sum() / train.exposure.sum()
    rates = train.target / train.exposure / unit
    weights = train.exposure ** (2 - power)

    losses = np.zeros(len(_PENALTIES))
    for rows, scored in _FOLDS.split(design):
        model = TweedieRegressor(power=power, link="log", solver="newton-cholesky", warm_start=True)
        for place, penalty in enumerate(_PENALTIES):
            model.set_params(alpha=penalty).fit(design[rows], rates[rows], weights[rows])
            predicted = model.predict(design[scored])
            losses[place] += mean_tweedie_deviance(
                rates[scored], predicted, sample_weight=weights[scored], power=power
            )
    model.set_params(alpha=_PENALTIES[losses.argmin()]).fit(design, rates, weights)
    return unit * test.exposure * model.predict(encoder.transform(test.inputs))


def lightgbm_predictions(train: Policies, test: Policies, power: float) -> np.ndarray:
    """Choose LightGBM's tree size, leaf size and number of rounds, and predict the test rows."""
    words = train.inputs.select_dtypes(exclude="number")
    kinds = {name: pd.CategoricalDtype(words[name].dropna().unique()) for name in words}
    unit = train.target.sum() / train.exposure.sum()
    table = lightgbm.Dataset(
        train.inputs.astype(kinds), train.target / unit, init_score=np.log(train.exposure), free_raw_data=False
    )
    shared = (
        {"objective": "poisson"} if power == 1 else {"objective": "tweedie", "tweedie_variance_power": power}
    )
    results = []
    for leaves, share in _TREES:
        settings = shared | {
            "learning_rate": 0.15 if leaves == 2 else 0.05,
            "num_leaves": leaves,
            "min_data_in_leaf": max(5, round(share * len(train.target))),
            "feature_fraction": 0.7,
            "feature_pre_filter": False,
            "force_col_wise": True,
            "num_threads": 1,
            "verbose": -1,
        }
        stopping = lightgbm.early_stopping(30, verbose=False)
        losses, _ = lightgbm.cv(settings, table, 1500, folds=_FOLDS, callbacks=[stopping]).values()
        curve = np.asarray(losses)
        results.append((curve[-1], len(curve), settings))
    _, rounds, settings = min(results, key=lambda result: result[0])
    trees = lightgbm.train(settings, table, rounds)
    known = test.inputs.assign(
        **{
            name: test.inputs[name].where(test.inputs[name].isin(kind.categories))
            for name, kind in kinds.items()
        }
    )
    return unit * test.exposure * np.asarray(trees.predict(known.astype(kinds)))
