"""Metrics as losses: lower is better, and a score such as AUC counts as 1 - score.

Predictions have a column per class, or one column of numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import xlogy

from game.errors import InputError, advice
from game.shape import CLASSIFICATION, REGRESSION, Task

Loss = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
TINY = 1e-15


@dataclass(frozen=True)
class RowLoss:
    """A loss for each row, from the target and the deciding column."""

    of_rows: Callable[[np.ndarray, np.ndarray], np.ndarray]
    miss: float = 0.0
    """A row that is called wrongly costs about this much. It is zero where the loss has no such scale."""
    of_whole_rows: bool = False
    """Whether all of a row's predictions decide."""

    def __call__(self, target: np.ndarray, deciding: np.ndarray) -> np.ndarray:
        return self.of_rows(target, deciding)


def _negative_log(target: np.ndarray, chance: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(chance, TINY))


def _squared_error(target: np.ndarray, guess: np.ndarray) -> np.ndarray:
    return np.square(guess - target)


def _absolute_error(target: np.ndarray, guess: np.ndarray) -> np.ndarray:
    return np.abs(guess - target)


def _squared_log_error(target: np.ndarray, guess: np.ndarray) -> np.ndarray:
    return np.square(np.log1p(np.maximum(guess, 0)) - np.log1p(target))


def _poisson_deviance(target: np.ndarray, guess: np.ndarray) -> np.ndarray:
    guess = np.maximum(guess, TINY)
    return 2 * (xlogy(target, target) - target * np.log(guess) - target + guess)


negative_log = RowLoss(_negative_log, miss=1.0)
squared_error, absolute_error = RowLoss(_squared_error), RowLoss(_absolute_error)
squared_log_error, poisson_deviance = RowLoss(_squared_log_error), RowLoss(_poisson_deviance)


def _pinball(levels: np.ndarray, target: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    errors = target[:, None] - guesses
    return np.maximum(levels * errors, (levels - 1) * errors).mean(axis=-1)


def pinball(levels: Sequence[float]) -> RowLoss:
    """Return the mean pinball loss of these quantiles. It is of whole rows, with a column for each level."""
    return RowLoss(partial(_pinball, np.array(levels)), of_whole_rows=True)


def deciding_column(target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Return the one number per row that a row loss needs: the true class's probability, or the prediction."""
    return predictions[:, 0] if predictions.shape[1] == 1 else predictions[np.arange(len(target)), target]


def row_log_loss(target: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return negative_log(target, deciding_column(target, predictions))


@dataclass(frozen=True)
class Metric:
    name: str
    task: Task
    loss: Loss
    """The loss is a function of the target, the predictions and the weights."""
    surrogate: RowLoss
    """This is a smooth loss per row, of the target and the deciding column, for comparisons on few rows."""
    is_score: bool = False
    follows_surrogate: bool = True
    """This says whether selecting on the surrogate loss alone serves the metric best."""
    least_target: float = -np.inf
    of_labels: bool = False
    """This says whether the metric sees only each row's likeliest class."""

    @property
    def tunes_decision(self) -> bool:
        """Tell whether a threshold is tuned. For accuracy, the likeliest class is the best decision already."""
        return self.of_labels and self.name != "accuracy"

    @property
    def loss_name(self) -> str:
        return f"1 - {self.name}" if self.is_score else self.name


def _mean(rows: RowLoss, power: float, target: np.ndarray, guess: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(rows(target, deciding_column(target, guess)), weights=weights) ** power)


def _unexplained(target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    error = _mean(squared_error, 1, target, predictions, weights)
    variance = np.average((target - np.average(target, weights=weights)) ** 2, weights=weights)
    return float(error / variance) if variance else float(error > 0)


def _confusion(target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Return, per class, the weight of the rows that are right, that belong to it, and that are given to it."""
    classes, guess = predictions.shape[1], predictions.argmax(axis=1)
    pairs = ((target, weights * (guess == target)), (target, weights), (guess, weights))
    return [np.bincount(codes, mass, classes) for codes, mass in pairs]


def _error_rate(target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(predictions.argmax(axis=1) != target, weights=weights))


def _balanced_error(target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    right, actual, _ = _confusion(target, predictions, weights)
    return float(1 - np.mean(right[actual > 0] / actual[actual > 0]))


def _f1_loss(positive: int, target: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> float:
    right, actual, given = _confusion(target, predictions, weights)
    f1 = 2 * right / np.maximum(actual + given, TINY)
    return float(1 - (f1[positive] if len(f1) == 2 else f1[actual + given > 0].mean()))


def _auc(hits: np.ndarray, misses: np.ndarray) -> float:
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
    """Return one less the mean area of each class against the rest, or 0.5 if the rows hold only one."""
    areas = []
    for code in [positive] if predictions.shape[1] == 2 else range(predictions.shape[1]):
        order = np.argsort(-predictions[:, code])
        last_of_ties = np.flatnonzero(np.diff(predictions[order, code], append=-np.inf))
        mass, is_hit = weights[order], target[order] == code
        hits, misses = np.cumsum(mass * is_hit)[last_of_ties], np.cumsum(mass * ~is_hit)[last_of_ties]
        if hits[-1] and misses[-1]:
            areas.append(area(hits, misses))
    return 1 - float(np.mean(areas)) if areas else 0.5


def all_metrics(positive: int = 1) -> dict[str, Metric]:
    """Return the metrics by name. `positive` is the code of the class that two-class scores are about."""
    scores: dict[str, Loss] = {
        "roc_auc": partial(_ranking_loss, _auc, positive),
        "accuracy": _error_rate,
        "balanced_accuracy": _balanced_error,
        "f1": partial(_f1_loss, positive),
        "average_precision": partial(_ranking_loss, _average_precision, positive),
    }

    rankings = ("roc_auc", "average_precision")

    def mean_of(name: str, task: Task, rows: RowLoss, power: float = 1, least: float = -np.inf) -> Metric:
        return Metric(name, task, partial(_mean, rows, power), rows, least_target=least)

    metrics = [
        mean_of("log_loss", CLASSIFICATION, negative_log),
        *(
            Metric(
                name,
                CLASSIFICATION,
                loss,
                negative_log,
                True,
                name == "roc_auc",
                of_labels=name not in rankings,
            )
            for name, loss in scores.items()
        ),
        mean_of("rmse", REGRESSION, squared_error, 0.5),
        mean_of("mae", REGRESSION, absolute_error),
        Metric("r2", REGRESSION, _unexplained, squared_error, is_score=True),
        mean_of("rmsle", REGRESSION, squared_log_error, 0.5, least=0),
        mean_of("poisson", REGRESSION, poisson_deviance, least=0),
    ]
    return {metric.name: metric for metric in metrics}


def metric_named(name: str | None, task: Task, positive: int = 1) -> Metric:
    """Return the metric with this name, or the task's default."""
    offered = {key: metric for key, metric in all_metrics(positive).items() if metric.task == task}
    if name is None:
        return next(iter(offered.values()))
    if name not in offered:
        raise InputError(f"There is no {task} metric {name!r}; {advice(name, offered)}")
    return offered[name]


def pinball_metric(levels: Sequence[float]) -> Metric:
    rows = pinball(levels)
    return Metric(
        "pinball",
        REGRESSION,
        lambda y, guesses, weights: float(np.average(rows(y, guesses), weights=weights)),
        rows,
    )
