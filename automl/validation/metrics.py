"""The run's metric: one of ours by name, or a scikit-learn scorer."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from automl.tables.cells import key_of
from automl.tables.target import Target
from game.dataset import Dataset
from game.errors import InputError
from game.metrics import Metric, all_metrics, metric_named

_NAME = re.compile(r"make_scorer\((\w+)")
_FINGERPRINT_ROWS = 2000


class _Answered(BaseEstimator):
    """A scorer asks an estimator for predictions; this one has them already."""

    def __init__(self, predictions: np.ndarray, classes_: np.ndarray | None) -> None:
        self.predictions = predictions
        self.classes_ = classes_


class _AnsweredRegressor(RegressorMixin, _Answered):
    def predict(self, X: Any) -> np.ndarray:
        return self.predictions[:, 0]


class _AnsweredClassifier(ClassifierMixin, _Answered):
    gave_probabilities = False

    def predict(self, X: Any) -> np.ndarray:
        return np.asarray(self.classes_)[self.predictions.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        self.gave_probabilities = True
        return self.predictions / self.predictions.sum(axis=1, keepdims=True)


def positive_class(pos_label: Any, metric: Any, target: Target, data: Dataset) -> int:
    """Return the code of `pos_label`, the scorer's own, 1, true or yes, or else the rarer class."""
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
        return _named_scorer(given, positive, target, data)
    if callable(given):
        name = made[1] if (made := _NAME.match(repr(given))) else getattr(given, "__name__", "scorer")
        return _from_scorer(given, name, target, data)
    metric = metric_named(given, target.task, positive)
    if data.shape.lowest_target < metric.least_target:
        raise InputError(
            f"{metric.name} needs a target of 0 or more, unlike {target.name!r}; choose another metric."
        )
    return metric


def clipped(metric: Metric, limits: np.ndarray) -> Metric:
    """Return the metric of a model whose predictions will be kept within these limits."""

    def loss(truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        return metric.loss(truth, np.clip(predictions, *limits), weights)

    return replace(metric, loss=loss)


def fingerprint(metric: Metric, data: Dataset) -> list[str]:
    """Return the losses of some fixed predictions, which tell scorers of the same name apart."""
    rng, losses = np.random.RandomState(0), []  # Unlike a Generator's, its stream never changes.
    rows = data.take(rng.permutation(len(data))[:_FINGERPRINT_ROWS])
    for share in (0.3, 0.6, 0.9):
        trust = (share * rng.random_sample((len(rows), 1))) ** 0.5
        guesses = trust * rows.target_matrix + (1 - trust) * rows.target_matrix[rng.permutation(len(rows))]
        losses.append(f"{metric.loss(rows.target, 0.9 * guesses + 0.1 * rows.prior, rows.row_weights):.6g}")
    return losses


def _named_scorer(name: str, positive: int, target: Target, data: Dataset) -> Metric:
    """A scorer of two classes is about the label 1, so it is shown the positive class under that name."""
    if target.classes != 2:
        return _from_scorer(metrics.get_scorer(name), name, target, data)
    metric = _from_scorer(metrics.get_scorer(name), name, replace(target, labels=np.arange(2)), data)

    def swapped(truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        return metric.loss(1 - truth, predictions[:, ::-1], weights)

    return metric if positive else replace(metric, loss=swapped)


def _from_scorer(scorer: Any, name: str, target: Target, data: Dataset) -> Metric:
    """What kind of scorer it is shows in how it scores nearly perfect predictions."""

    def score(model: _Answered, truth: np.ndarray, weights: np.ndarray) -> float:
        weighing = {} if data.weights is None else {"sample_weight": weights}
        answers = truth if target.labels is None else target.labels[truth]
        return float(scorer(model, model.predictions, answers, **weighing))

    probe = _answered(target, 0.999 * data.target_matrix + 0.001 * data.prior)
    try:
        is_score = score(probe, data.target, data.row_weights) > 0  # Errors are negated, so that 0 is best.
    except Exception as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise InputError(
            f"The metric {name} fails on this target ({cause}); give a scorer from make_scorer."
        ) from error

    def loss(truth: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
        try:
            return is_score - score(_answered(target, predictions), truth, weights)
        except ValueError:  # A fold may lack a class that the scorer needs.
            return np.nan

    surrogate = metric_named(None, target.task).surrogate
    of_labels = isinstance(probe, _AnsweredClassifier) and not probe.gave_probabilities
    return Metric(name.removeprefix("neg_"), target.task, loss, surrogate, is_score, False, of_labels=of_labels)


def _answered(target: Target, predictions: np.ndarray) -> _Answered:
    return (_AnsweredClassifier if target.classes else _AnsweredRegressor)(predictions, target.labels)
