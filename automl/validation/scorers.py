"""A scikit-learn scorer as a metric."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from automl.tables.target import Target
from game.dataset import Dataset
from game.errors import InputError
from game.metrics import Metric
from game.tasks import CLASSIFICATION, REGRESSION

_NAME = re.compile(r"make_scorer\((\w+)")


class _Precomputed(BaseEstimator):
    """A stand-in estimator that returns given predictions, since a scikit-learn scorer needs an estimator."""

    def __init__(self, predictions: np.ndarray, classes_: np.ndarray | None) -> None:
        self.predictions = predictions
        self.classes_ = classes_


class _PrecomputedRegressor(RegressorMixin, _Precomputed):
    def predict(self, X: Any) -> np.ndarray:
        return self.predictions[:, 0]


class _PrecomputedClassifier(ClassifierMixin, _Precomputed):
    gave_probabilities = False

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self.classes_)[self.predictions.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        self.gave_probabilities = True
        return self.predictions / self.predictions.sum(axis=1, keepdims=True)


_PRECOMPUTED: dict[str, type[_Precomputed]] = {
    CLASSIFICATION: _PrecomputedClassifier,
    REGRESSION: _PrecomputedRegressor,
}


def scorer_metric(given: Any, positive: int, target: Target, data: Dataset) -> Metric | None:
    """Return the metric of a scorer, or of its name; None if scikit-learn has no such name."""
    if not callable(given):
        return _named_scorer(given, positive, target, data) if given in metrics.get_scorer_names() else None
    made = _NAME.match(repr(given))
    name = made[1] if made else getattr(given, "__name__", "scorer")
    return _from_scorer(given, name, target, data)


def _named_scorer(name: str, positive: int, target: Target, data: Dataset) -> Metric:
    """Return the metric for the name of a scikit-learn scorer.

    Binary scorers take the label 1 as positive, so the classes are recoded to make the positive class 1.
    """
    if target.classes != 2:
        return _from_scorer(metrics.get_scorer(name), name, target, data)
    metric = _from_scorer(metrics.get_scorer(name), name, replace(target, labels=np.arange(2)), data)

    def swapped(truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        return metric.loss(1 - truth, predictions[:, ::-1], weights)

    return metric if positive else replace(metric, loss=swapped)


def _from_scorer(scorer: Any, name: str, target: Target, data: Dataset) -> Metric:
    """Return a scikit-learn scorer as a metric.

    A trial call on nearly perfect predictions shows whether it is a score or a negated error, and whether it
    uses probabilities or only predicted classes.
    """

    def score(model: _Precomputed, truth: np.ndarray, weights: np.ndarray) -> float:
        weighing = {} if data.weights is None else {"sample_weight": weights}
        answers = target.decode(target.loss.target_matrix(truth))
        return float(scorer(model, model.predictions, answers, **weighing))

    probe = _precomputed(target, 0.999 * data.target_matrix + 0.001 * data.prior)
    try:
        is_score = score(probe, data.target, data.row_weights) > 0  # Errors are negated, so that 0 is best.
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(
            f"The metric {name} fails on this target ({cause}); give a scorer from make_scorer."
        ) from error

    def loss(truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        try:
            return float(is_score) - score(_precomputed(target, predictions), truth, weights)
        except ValueError:  # A fold may lack a class that the scorer needs.
            return np.nan

    surrogate = target.loss
    of_labels = isinstance(probe, _PrecomputedClassifier) and not probe.gave_probabilities
    return Metric(name.removeprefix("neg_"), loss, surrogate, is_score, False, of_labels=of_labels)


def _precomputed(target: Target, predictions: np.ndarray) -> _Precomputed:
    return _PRECOMPUTED[target.task](predictions, target.labels)
