"""A quick statistical test of which columns the target depends on, which needs no fitted model."""

import math

import numpy as np

_SIGNIFICANT = 4.0
"""A column is associated with the target if a test statistic exceeds this many standard errors."""
_MOST_CLASSES = 10
_MOST_REGRESSORS = 150
_ROWS_PER_REGRESSOR = 3


def is_associated(centred: np.ndarray, target: np.ndarray, classes: int) -> np.ndarray:
    """Return a mask of the columns that are significantly associated with the target.

    `centred` holds the columns less their medians. Each is tested by its correlation with the target's ranks or
    classes and, if there are enough rows, by its t statistic in a linear regression on all columns.
    """
    if classes:
        targets = ranked = 1.0 * (target[:, None] == np.argsort(-np.bincount(target))[:_MOST_CLASSES])
    else:  # The distance from the middle rank shows columns that act only in a product.
        targets = target[:, None]
        ranks = _standardised(np.searchsorted(np.sort(target), target)[:, None])
        ranked = np.hstack([ranks, np.abs(ranks)])
    rows, width = centred.shape
    centred = np.nan_to_num(centred)
    size = np.abs(centred)
    mean_size = np.maximum(size.mean(axis=0), np.finfo(float).tiny)
    squashed = centred / (size + mean_size)
    scores = [
        _standardised(each).T @ _standardised(ranked) / math.sqrt(rows) for each in (squashed, np.abs(squashed))
    ]
    if width <= min(_MOST_REGRESSORS, rows / _ROWS_PER_REGRESSOR):
        scores.append(_t_statistics(_standardised(centred / mean_size), _standardised(targets)))
    return np.abs(np.hstack(scores)).max(axis=1) > _SIGNIFICANT


def _t_statistics(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each coefficient of a linear regression divided by its standard error."""
    inverse = np.linalg.inv(values.T @ values + 1e-6 * np.eye(values.shape[1]))
    coefficients = inverse @ (values.T @ targets)
    variance = np.square(targets - values @ coefficients).sum(axis=0) / (len(values) - values.shape[1] - 1)
    return coefficients / np.sqrt(np.abs(np.diag(inverse))[:, None] * np.maximum(variance, 1e-12))


def _standardised(values: np.ndarray) -> np.ndarray:
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
