"""A quick test, with no model, of which columns the target depends on."""

import math

import numpy as np

_SIGNIFICANT = 4.0
"""An effect counts from this many standard errors."""
_MOST_CLASSES, _MOST_REGRESSORS, _ROWS_PER_REGRESSOR = 10, 150, 3


def is_associated(centred: np.ndarray, target: np.ndarray, classes: int) -> np.ndarray:
    """Return for each column, given less its median, whether it shows an effect alone or beside the others."""
    if classes:
        answers = ranked = 1.0 * (target[:, None] == np.argsort(-np.bincount(target))[:_MOST_CLASSES])
    else:  # The distance from the middle rank shows columns that act only in a product.
        answers, ranks = target[:, None], _standardised(np.searchsorted(np.sort(target), target)[:, None])
        ranked = np.hstack([ranks, np.abs(ranks)])
    centred, (rows, width) = np.nan_to_num(centred), centred.shape
    size = np.abs(centred)
    mean_size = np.maximum(size.mean(axis=0), np.finfo(float).tiny)
    squashed = centred / (size + mean_size)
    scores = [
        _standardised(each).T @ _standardised(ranked) / math.sqrt(rows) for each in (squashed, np.abs(squashed))
    ]
    if width <= min(_MOST_REGRESSORS, rows / _ROWS_PER_REGRESSOR):
        scores.append(_t_statistics(_standardised(centred / mean_size), _standardised(answers)))
    return np.abs(np.hstack(scores)).max(axis=1) > _SIGNIFICANT


def _t_statistics(values: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return each coefficient of a linear regression over its standard error."""
    inverse = np.linalg.inv(values.T @ values + 1e-6 * np.eye(values.shape[1]))
    coefficients = inverse @ (values.T @ answers)
    variance = np.square(answers - values @ coefficients).sum(axis=0) / (len(values) - values.shape[1] - 1)
    return coefficients / np.sqrt(np.abs(np.diag(inverse))[:, None] * np.maximum(variance, 1e-12))


def _standardised(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
