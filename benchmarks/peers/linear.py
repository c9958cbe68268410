"""The rival that a user writes in scikit-learn: TF-IDF, one-hot columns and a tuned linear model."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupShuffleSplit, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer

_SCORES = {"binary": "roc_auc", "multiclass": "neg_log_loss", "regression": "neg_root_mean_squared_error"}
_PENALTIES = np.geomspace(0.03, 100, 8)
_FEW_VALUES = 32


def _encoder(X: pd.DataFrame, texts: Collection[str]) -> Any:
    numbers = list(X.select_dtypes(["number", "bool"]))
    keys = [name for name in X if name not in numbers]
    levels = keys + [name for name in numbers if X[name].nunique() <= _FEW_VALUES]
    ranks = QuantileTransformer(n_quantiles=100, output_distribution="normal", random_state=0)
    terms = ({"ngram_range": (1, 2)}, {"ngram_range": (2, 5), "analyzer": "char_wb"})
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median", add_indicator=True), ranks), numbers),
        (OneHotEncoder(handle_unknown="ignore"), levels),
        *(
            (TfidfVectorizer(min_df=2, sublinear_tf=True, **options), name)
            for name in keys
            if name in texts
            for options in terms
        ),
    )


def _splits(X: pd.DataFrame, time: str | None, group: str | None) -> list[tuple[np.ndarray, np.ndarray]]:
    if time:
        is_later = (X[time] > X[time].quantile(0.75)).to_numpy()
        return [(np.flatnonzero(~is_later), np.flatnonzero(is_later))]
    splitter = (GroupShuffleSplit if group else ShuffleSplit)(1, test_size=0.25, random_state=0)
    return list(splitter.split(X, None, X[group] if group else None))


def tuned_linear(
    X: pd.DataFrame, y: pd.Series, task: str, time: str | None, group: str | None, texts: Collection[str]
) -> Any:
    """Return a fitted linear pipeline, with its penalty tuned on a held-out quarter of the rows.

    That quarter is the latest rows if there is a time column, whole groups if there are groups, and otherwise
    random.
    """
    model, grid = (
        (Ridge(), {"alpha": _PENALTIES})
        if task == "regression"
        else (LogisticRegression(max_iter=300), {"C": 1 / _PENALTIES})
    )
    search = GridSearchCV(model, grid, scoring=_SCORES[task], cv=_splits(X, time, group), n_jobs=-1)
    return make_pipeline(_encoder(X.drop(columns=group or []), texts), search).fit(X, y)
