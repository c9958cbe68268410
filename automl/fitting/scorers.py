"""The run's metric: one of ours by name, or a scikit-learn scorer."""

import re
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from automl.tables.cells import key_of
from automl.tables.target import Target
from game.dataset import Dataset
from game.errors import InputError
from game.metrics import Metric, all_metrics, metric_named


class _Answered(BaseEstimator):
    """A scorer asks an estimator for predictions; this one has them already."""

    def __init__(self, predictions: np.ndarray, classes_: np.ndarray | None) -> None:
        self.predictions = predictions
        self.classes_ = classes_


class _AnsweredRegressor(RegressorMixin, _Answered):
    def predict(self, X: Any) -> np.ndarray:
        return self.predictions[:, 0]


class _AnsweredClassifier(ClassifierMixin, _Answered):
    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self.classes_)[self.predictions.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.predictions / self.predictions.sum(axis=1, keepdims=True)


def positive_class(pos_label: Any, metric: Any, target: Target, data: Dataset) -> int:
    """The code of `pos_label`; else of the scorer's own; else of 1, true or yes; else of the rarer class."""
    if pos_label is not None or target.labels is None or target.classes != 2:
        return target.positive_code(pos_label)
    labels = target.labels.tolist()
    of_scorer = [bool(re.search(rf"\bpos_label={re.escape(repr(each))}[,)]", repr(metric))) for each in labels]
    affirms = [key_of(each).lower() in ("1", "true", "yes") for each in labels]
    for marks in (of_scorer, affirms):
        if sum(marks) == 1:
            return marks.index(True)
    return int(data.target.mean() <= 0.5)


def metric_for(given: Any, positive: int, target: Target, data: Dataset) -> Metric:
    if isinstance(given, str) and given not in all_metrics() and given in metrics.get_scorer_names():
        return _from_scorer(metrics.get_scorer(given), given, target, data)
    if callable(given):
        name = getattr(getattr(given, "_score_func", given), "__name__", "scorer")
        return _from_scorer(given, name, target, data)
    metric = metric_named(given, target.task, positive)
    if data.shape.lowest_target < metric.least_target:
        raise InputError(
            f"{metric.name} needs a target of 0 or more, unlike {target.name!r}; choose another metric."
        )
    return metric


def _from_scorer(scorer: Any, name: str, target: Target, data: Dataset) -> Metric:
    score = partial(_score, scorer, target, data.weights is not None)
    try:
        score(data.target, np.tile(data.prior, (len(data), 1)), data.row_weights)
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(
            f"The metric {name} fails on this target ({cause}); give a scorer from make_scorer."
        ) from error
    # Scorers negate errors, so that 0 is best; other scores are best at 1.
    is_error = getattr(scorer, "_sign", 1) < 0

    def loss(truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        try:
            return (not is_error) - score(truth, predictions, weights)
        except ValueError:  # A fold may lack a class that the scorer needs.
            return np.nan

    guide = metric_named(None, target.task).guide
    of_labels = bool(target.classes) and getattr(scorer, "_response_method", None) == "predict"
    return Metric(
        name.removeprefix("neg_"),
        target.task,
        loss,
        guide,
        not is_error,
        follows_guide=False,
        of_labels=of_labels,
    )


def _score(
    scorer: Any, target: Target, weighted: bool, truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> float:
    model = (_AnsweredClassifier if target.classes else _AnsweredRegressor)(predictions, target.labels)
    labels = truth if target.labels is None else target.labels[truth]
    return float(scorer(model, predictions, labels, **({"sample_weight": weights} if weighted else {})))
