"""The models that formulas are compared with: Operon, default LightGBM, and a small logistic regression.

Each takes the training inputs, their target and the test inputs, and predicts the test rows.
"""

import math
import subprocess
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import l1_min_c

from benchmarks.formulas.sizes import size_of
from benchmarks.peers import operon
from benchmarks.peers.runner import as_lightgbm_needs

_PARTS_OF_A_TERM = 4
"""A term of a linear model is printed as `+ weight * column`."""
_LASSO_PATH = np.geomspace(1.05, 3000, 45)
"""The inverse penalties that are tried, as multiples of the one at which the first column enters."""
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class OperonMember:
    text: str
    size: int
    training_error: float
    predictions: np.ndarray


def one_hot(train: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return both tables as numbers, with one-hot categories, and the training median for a missing number."""
    train, test = (pd.get_dummies(each, dtype=float).astype(float) for each in as_lightgbm_needs(train, test))
    medians = train.median().fillna(0)
    return train.fillna(medians).to_numpy(), test.fillna(medians).to_numpy()


def operon_front(
    python: Path, train: pd.DataFrame, target: pd.Series, test: pd.DataFrame, seconds: float, threads: int = 0
) -> list[OperonMember]:
    """Run Operon with the interpreter `python`, on all cores by default, and return its Pareto front.

    Where a member is undefined on a test row, it is given the mean target, and not an infinite loss.
    """
    inputs, new_inputs = one_hot(train, test)
    with tempfile.TemporaryDirectory() as name:
        np.savez(Path(name) / "table.npz", train=inputs, target=target.to_numpy(float), test=new_inputs)
        arguments = (name, math.ceil(seconds), threads or joblib.cpu_count(), 0)
        subprocess.run([python, "-P", operon.__file__, *map(str, arguments)], check=True)
        with np.load(Path(name) / "front.npz") as front:
            texts, errors, predictions = front["texts"].tolist(), front["errors"], front["predictions"]
    predictions = np.where(np.isfinite(predictions), predictions.astype(float), target.mean())
    return [
        OperonMember(text, size_of(text), float(error), own)
        for text, error, own in zip(texts, errors, predictions, strict=True)
    ]


def best_within(front: list[OperonMember], size: int) -> OperonMember:
    """Return the member with the least training error among those whose text has at most `size` parts."""
    return min((each for each in front if each.size <= size), key=lambda each: each.training_error)


def lightgbm_predictions(task: str, train: pd.DataFrame, target: pd.Series, test: pd.DataFrame) -> np.ndarray:
    """Return default LightGBM's predictions: numbers, or the probabilities of the second class."""
    train, test = as_lightgbm_needs(train, test)
    if task == "regression":
        return np.asarray(LGBMRegressor(random_state=0, verbose=-1).fit(train, target).predict(test))
    return np.asarray(LGBMClassifier(random_state=0, verbose=-1).fit(train, target).predict_proba(test))[:, 1]


def logistic_predictions(train: pd.DataFrame, target: pd.Series, test: pd.DataFrame, size: int) -> np.ndarray:
    """Return the probabilities of the second class from the best lasso whose text has at most `size` parts.

    A lasso that has to be so sparse shrinks its weights too much. So each set of columns is also fitted again
    with a ridge penalty (the relaxed lasso), and cross-validation chooses among all of these models.
    """
    inputs, new_inputs = one_hot(train, test)
    scaler = StandardScaler().fit(inputs)
    inputs, new_inputs, labels = scaler.transform(inputs), scaler.transform(new_inputs), target.to_numpy()
    most_terms = (size - 1) // _PARTS_OF_A_TERM
    losses = []
    for own, held_out in StratifiedKFold(_FOLDS, shuffle=True, random_state=0).split(inputs, labels):
        path = _along_the_path(inputs[own], labels[own], inputs[held_out], most_terms)
        losses.append([log_loss(labels[held_out], each, labels=[0, 1]) for each in path])
    return _along_the_path(inputs, labels, new_inputs, most_terms)[np.mean(losses, axis=0).argmin()]


def _along_the_path(
    inputs: np.ndarray, labels: np.ndarray, new_inputs: np.ndarray, most_terms: int
) -> list[np.ndarray]:
    """Return the predictions of the lasso and of the relaxed lasso, for each penalty in turn.

    Once a lasso has too many terms, the last pair that had few enough stands for all weaker penalties.
    """
    pair = [np.full(len(new_inputs), labels.mean())] * 2
    path: list[np.ndarray] = []
    first = l1_min_c(inputs, labels, loss="log", fit_intercept=False)
    for factor in _LASSO_PATH:
        # liblinear penalises the intercept too, unless that is scaled up.
        lasso = LogisticRegression(
            C=first * factor, l1_ratio=1, solver="liblinear", intercept_scaling=100, random_state=0
        )
        if lasso.get_params().get("penalty") == "l2":  # Before version 1.8, `l1_ratio` alone has no effect.
            lasso.set_params(penalty="l1")
        with warnings.catch_warnings(action="ignore"):
            used = np.flatnonzero(lasso.fit(inputs, labels).coef_[0])
            if len(used) > most_terms:
                break
            if len(used):
                relaxed = LogisticRegression().fit(inputs[:, used], labels)
                pair = [lasso.predict_proba(new_inputs)[:, 1], relaxed.predict_proba(new_inputs[:, used])[:, 1]]
        path += pair
    return path + pair * (len(_LASSO_PATH) - len(path) // 2)
