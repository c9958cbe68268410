"""Metrics as losses: lower is better, and a score such as AUC counts as 1 - score.

Predictions have a column per class, or one column of numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from game.errors import InputError, advice
from game.losses import (
    TINY,
    AbsoluteError,
    BinaryLogLoss,
    Loss,
    Pinball,
    SquaredError,
    SquaredLogError,
    TweedieDeviance,
    log_loss,
)
from game.mase import ScaledAbsoluteError
from game.tasks import Task

TWEEDIE_POWER = 1.5
DEVIANCES = ("poisson", "gamma", "tweedie")
MetricLoss = Callable[[np.ndarray, np.ndarray, np.ndarray], float]


@dataclass(frozen=True)
class Metric:
    """A metric by which models are compared, expressed as a loss, so that lower is better."""

    name: str
    loss: MetricLoss
    """The metric as a function of the target, the predictions and the weights."""
    surrogate: Loss
    """The loss per row that stands in for the metric in training, and in comparisons on few rows.

    Log loss scores a row alike for any number of classes, so every metric of classes has the binary one.
    """
    is_score: bool = False
    """Whether users know the metric as a score for which higher is better. `loss` is then 1 - score."""
    follows_surrogate: bool = True
    """Whether the ensemble is selected on the surrogate loss alone, with no second pass on the metric itself.
    """
    of_labels: bool = False
    """Whether the metric depends only on each row's predicted class, and not on the probabilities."""
    is_scaled: bool = False
    """Whether each row's loss is divided by its series' scale. Only `scaled_loss` then gives the metric."""
    limits: tuple[float, float] | None = None
    """The range to which `scaled_loss` clips predictions first, as the finished model will."""

    def scaled_loss(
        self, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray, scales: np.ndarray | None
    ) -> float:
        """Return the metric of rows whose series have these scales. A metric that needs them is NaN without."""
        if self.limits:
            predictions = np.clip(predictions, *self.limits)
        if not self.is_scaled:
            return self.loss(target, predictions, weights)
        if scales is None:
            return np.nan
        return self.loss(target, predictions, weights / scales) * float(np.average(1 / scales, weights=weights))

    @property
    def task(self) -> Task:
        return self.surrogate.task

    @property
    def tunes_decision(self) -> bool:
        """Whether a decision threshold is tuned for this metric.

        Accuracy needs none: the likeliest class is best.
        """
        return self.of_labels and self.name != "accuracy"

    @property
    def loss_name(self) -> str:
        return f"1 - {self.name}" if self.is_score else self.name


def _root_mean(loss: Loss, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(loss.mean(target, predictions, weights)))


def _unexplained(target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    """Return 1 - R², the share of the target's variance that the predictions leave unexplained."""
    error = SquaredError().mean(target, predictions, weights)
    variance = np.average((target - np.average(target, weights=weights)) ** 2, weights=weights)
    return float(error / variance) if variance else float(error > 0)


def _confusion(target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return each class's weighted counts of true positives, actual rows and predicted rows."""
    classes, predicted = predictions.shape[1], predictions.argmax(axis=1)
    pairs = ((target, weights * (predicted == target)), (target, weights), (predicted, weights))
    return [np.bincount(codes, mass, classes) for codes, mass in pairs]


def _error_rate(target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(predictions.argmax(axis=1) != target, weights=weights))


def _balanced_error(target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    right, actual, _ = _confusion(target, predictions, weights)
    return float(1 - np.mean(right[actual > 0] / actual[actual > 0]))


def _f1_loss(positive: int, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    right, actual, given = _confusion(target, predictions, weights)
    f1 = 2 * right / np.maximum(actual + given, TINY)
    scored = [code for code in log_loss(len(f1)).scored_classes(positive) if actual[code] + given[code] > 0]
    return float(1 - f1[scored].mean()) if scored else 1.0


def _auc(hits: np.ndarray, misses: np.ndarray) -> float:
    """Return the area under the ROC curve, from the cumulative true and false positives at each threshold."""
    earlier = np.concatenate([[0], hits[:-1]])
    return float(np.diff(misses, prepend=0) @ (hits + earlier) / (2 * hits[-1] * misses[-1]))


def _average_precision(hits: np.ndarray, misses: np.ndarray) -> float:
    return float(np.diff(hits, prepend=0) @ (hits / np.maximum(hits + misses, TINY)) / hits[-1])


def _ranking_loss(
    area: Callable[[np.ndarray, np.ndarray], float],
    positive: int,
    target: np.ndarray,
    predictions: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Return one minus the mean one-against-rest `area` (ROC AUC or average precision) of the classes.

    The result is 0.5 if the rows hold only one class.
    """
    areas = []
    for code in log_loss(predictions.shape[1]).scored_classes(positive):
        order = np.argsort(-predictions[:, code])
        last_of_ties = np.flatnonzero(np.diff(predictions[order, code], append=-np.inf))
        mass, is_hit = weights[order], target[order] == code
        hits, misses = np.cumsum(mass * is_hit)[last_of_ties], np.cumsum(mass * ~is_hit)[last_of_ties]
        if hits[-1] and misses[-1]:
            areas.append(area(hits, misses))
    return 1 - float(np.mean(areas)) if areas else 0.5


def all_metrics(positive: int = 1, tweedie_power: float = TWEEDIE_POWER) -> dict[str, Metric]:
    """Return the metrics by name. `positive` is the code of the class that two-class scores are about."""
    log, squared, squared_log = BinaryLogLoss(), SquaredError(), SquaredLogError()
    absolute, poisson = AbsoluteError(), TweedieDeviance(1)
    gamma, tweedie = TweedieDeviance(2), TweedieDeviance(tweedie_power)
    of_labels = partial(Metric, surrogate=log, is_score=True, follows_surrogate=False, of_labels=True)
    average_precision = partial(_ranking_loss, _average_precision, positive)
    metrics = [
        Metric("log_loss", log.mean, log),
        Metric("roc_auc", partial(_ranking_loss, _auc, positive), log, is_score=True),
        of_labels("accuracy", _error_rate),
        of_labels("balanced_accuracy", _balanced_error),
        of_labels("f1", partial(_f1_loss, positive)),
        Metric("average_precision", average_precision, log, is_score=True, follows_surrogate=False),
        Metric("rmse", partial(_root_mean, squared), squared),
        Metric("mae", absolute.mean, absolute),
        Metric("mase", absolute.mean, ScaledAbsoluteError(), is_scaled=True),
        Metric("r2", _unexplained, squared, is_score=True),
        Metric("rmsle", partial(_root_mean, squared_log), squared_log),
        Metric("poisson", poisson.mean, poisson),
        Metric("gamma", gamma.mean, gamma),
        Metric("tweedie", tweedie.mean, tweedie),
    ]
    return {metric.name: metric for metric in metrics}


def metric_named(
    name: str | None, task: Task, positive: int = 1, tweedie_power: float = TWEEDIE_POWER
) -> Metric:
    """Return the metric with this name, or the task's default."""
    offered = {
        key: metric for key, metric in all_metrics(positive, tweedie_power).items() if metric.task == task
    }
    if name is None:
        return next(iter(offered.values()))
    if name not in offered:
        raise InputError(f"There is no {task} metric {name!r}; {advice(name, offered)}")
    return offered[name]


def pinball_metric(levels: Sequence[float]) -> Metric:
    loss = Pinball(tuple(levels))
    return Metric("pinball", loss.mean, loss)
