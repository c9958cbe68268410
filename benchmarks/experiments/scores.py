"""Scores of predictions, under the names that the Benchmarker tool uses. Undefined scores are left out."""

import numpy as np

from game.losses.classes import true_class_probability
from game.metrics import metric_named

SCORES = (
    *("accuracy", "error", "F1", "fnr", "fpr", "tnr", "tpr", "precision", "recall"),
    *("sensitivity", "specificity", "auc", "logloss", "mse", "r2", "aic"),
)


def scores_of(truth: np.ndarray, outputs: np.ndarray, coefficients: int | None = None) -> dict[str, float]:
    """Return all scores that are defined for these targets and predictions, by name.

    `outputs` has a column of probabilities per class, or one column of numbers. `coefficients` is a linear
    model's number of coefficients, for the AIC.
    """
    if not len(truth):
        return {}
    with np.errstate(divide="ignore", invalid="ignore"):
        if outputs.shape[1] == 1:
            mse = np.mean((outputs[:, 0] - truth) ** 2)
            scores = {"mse": mse}
            deviance = len(truth) * (np.log(2 * np.pi * mse) + 1) + 2
        else:
            scores = _of_classes(truth, outputs)
            deviance = 2 * len(truth) * scores["logloss"]
        if outputs.shape[1] <= 2:
            scores["r2"] = 1 - scores["mse"] / np.var(truth)
    if coefficients is not None:
        scores["aic"] = deviance + 2 * coefficients
    return {name: float(score) for name, score in scores.items() if np.isfinite(score)}


def _of_classes(truth: np.ndarray, outputs: np.ndarray) -> dict[str, np.floating]:
    """Return the classification scores by name.

    With two classes the second is the positive one. With more, rates are macro-averaged over the classes that
    occur.
    """
    classes = outputs.shape[1]
    predicted = outputs.argmax(axis=1)
    ones = np.ones(len(truth))
    right, actual, given = (
        np.bincount(each, minlength=classes) for each in (truth[predicted == truth], truth, predicted)
    )
    about = [1] if classes == 2 else np.flatnonzero(actual)
    recall, fpr = np.mean((right / actual)[about]), np.mean(((given - right) / (len(truth) - actual))[about])
    accuracy = np.mean(predicted == truth)

    def loss(metric: str) -> np.floating:
        return np.float64(metric_named(metric, "classification").loss(truth, outputs, ones))

    return {
        "accuracy": accuracy,
        "error": 1 - accuracy,
        "F1": np.mean((2 * right / (actual + given))[about]),
        "precision": np.mean((right / np.maximum(given, classes > 2))[about]),
        **dict.fromkeys(("tpr", "recall", "sensitivity"), recall),
        **dict.fromkeys(("tnr", "specificity"), 1 - fpr),
        "fnr": 1 - recall,
        "fpr": fpr,
        "auc": 1 - loss("roc_auc") if np.ptp(truth) else np.float64(np.nan),
        "logloss": loss("log_loss"),
        "mse": np.mean((1 - true_class_probability(truth, outputs)) ** 2),
    }
