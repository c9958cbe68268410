"""The public function `compare`, which tells whether a new model may replace an old one."""

from os import PathLike
from typing import Any

from automl.comparing.comparison import comparison
from automl.estimators import load
from automl.estimators.base import Estimator
from automl.related.opening import reading_for
from game.errors import InputError


def compare(
    old: Any, new: Any, X: Any, y: Any = None, *, metric: Any = None, groups: Any = None, related: Any = None
) -> dict[str, Any]:
    """Score two models on the same rows, and measure the difference between their losses.

    Parameters
    ----------
    old : estimator or path
        The fitted model in use, or its file.
    new : estimator or path
        The fitted model that might replace it, or its file.
    X : table or path
        Rows that neither model has learned from, in any form that `fit` takes.
    y : array-like of shape (n_rows,), optional
        The true targets. By default they are the target's column of `X`.
    metric : str or scorer, optional
        The metric to compare by. By default it is the new model's.
    groups : array-like of shape (n_rows,) or str, optional
        A group for each row, or the name of the column of `X` that has them. By default they are the models'
        own groups, series or entities.
    related : Database or path, optional
        The related tables, if either model reads aggregates of them.

    Returns
    -------
    dict
        `old_loss`, `new_loss`, their `difference` (new less old) and its `standard_error`; the `verdict`, which
        is "better", "worse" or "unclear" at two standard errors; the `slices` in which the models differ most;
        and `loss_name`, `rows` and `clustered_by`.

    Raises
    ------
    ValueError
        If the models have different targets, or the rows cannot be used.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from automl import TemplateRegressor, compare
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> old = TemplateRegressor("Constant").fit(X[:300], y[:300])
    >>> new = TemplateRegressor("GLM").fit(X[:300], y[:300])
    >>> compare(old, new, X[300:], y[300:])["verdict"]
    'better'
    """
    old, new = _estimator(old, "old"), _estimator(new, "new")
    if metric is None and callable(getattr(new, "metric", None)):  # The fitted model records only a name.
        metric = new.get_params()["metric"]
    old_reading, new_reading = (reading_for(each._fitted.schema, each._reading, related) for each in (old, new))
    return comparison(old._fitted, new._fitted, X, y, (old_reading, new_reading), metric, groups)


def _estimator(given: Any, name: str) -> Estimator:
    if isinstance(given, str | PathLike):
        return load(str(given))
    if not isinstance(given, Estimator):
        raise InputError(
            f"{name} cannot be a {type(given).__name__}; give a fitted model of ours, or its file."
        )
    return given
