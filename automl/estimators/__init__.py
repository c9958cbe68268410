"""The scikit-learn estimators."""

from pathlib import Path
from typing import Any

from automl.estimators.arguments import OneTemplate, Searching
from automl.estimators.docstrings import with_inherited_entries
from automl.estimators.tasks import Classifier, Regressor
from automl.model.file import load_model


@with_inherited_entries
class AutoMLClassifier(Classifier, Searching):
    """Search for the best ensemble of classifiers, within a time limit or a number of trials.

    It tries a portfolio of templates (trees of learners), evolves more, and selects an ensemble on out-of-fold
    predictions. The table needs no preparation, and every argument is optional.

    Parameters
    ----------
    metric : str or scorer, optional
        What to optimise: "log_loss" (the default), "roc_auc", "accuracy", "balanced_accuracy", "f1",
        "average_precision", or a scikit-learn scorer or its name. With two classes, a scorer given by name is
        about the positive class, while one that you make sees your own labels.
    pos_label : label, optional
        The positive class of a binary task. By default it is the scorer's own `pos_label`; else 1, true or
        yes; else the rarer class.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from automl import AutoMLClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = AutoMLClassifier(max_trials=1, cv=3, n_jobs=1, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.8
    True
    >>> model.predict_proba(X[:2]).shape
    (2, 3)
    """


@with_inherited_entries
class AutoMLRegressor(Regressor, Searching):
    """Search for the best ensemble of regression models, within a time limit or a number of trials.

    It tries a portfolio of templates (trees of learners), evolves more, and selects an ensemble on out-of-fold
    predictions. The table needs no preparation, and every argument is optional.

    Parameters
    ----------
    metric : str or scorer, optional
        What to optimise: "rmse" (the default), "mae", "mase" (for series), "r2", "rmsle", the mean deviances
        "poisson", "gamma" and "tweedie", or a scikit-learn scorer or its name.
    pos_label : None
        Unused. Only a classifier has a positive class.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from automl import AutoMLRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = AutoMLRegressor(max_trials=1, cv=3, n_jobs=1, random_state=0).fit(X, y)
    >>> bool(model.estimated_loss_ < y.std())
    True
    >>> model.predict(X[:2]).shape
    (2,)
    """


@with_inherited_entries
class TemplateClassifier(Classifier, OneTemplate):
    """Fit one classification template (a tree of learners) on all rows, with no search or time limit.

    No rows are held out, so there is no estimated loss and no `predict_set`. ``AutoMLClassifier(template=...)``
    has both.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from automl import TemplateClassifier
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> TemplateClassifier("Bagging{3x GLM}", random_state=0).fit(X, y).predict(X[:2])
    array([0, 0])
    """


@with_inherited_entries
class TemplateRegressor(Regressor, OneTemplate):
    """Fit one regression template (a tree of learners) on all rows, with no search or time limit.

    No rows are held out, so there is no estimated loss and no `predict_interval`.
    ``AutoMLRegressor(template=...)`` has both.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from automl import TemplateRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> TemplateRegressor("Residual{GLM, DecisionTree}", random_state=0).fit(X, y).score(X, y) > 0.4
    True
    """


def load(path: str | Path, *, trust: bool = False) -> Any:
    """Open a model file that `save` or the command `automl fit` wrote.

    Parameters
    ----------
    path : str or Path
        The model file.
    trust : bool, default=False
        Whether to open a model that holds a wrapped scikit-learn estimator. That is a pickle, which can run any
        code. No other model runs code when it is loaded.

    Returns
    -------
    estimator
        A fitted AutoMLClassifier, AutoMLRegressor, TemplateClassifier or TemplateRegressor.

    Raises
    ------
    ValueError
        If the file is damaged, is of a newer version, or needs `trust`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from automl import TemplateClassifier, load
    >>> X, y = load_iris(return_X_y=True)
    >>> TemplateClassifier("GLM").fit(X, y).save("iris.automl")
    >>> load("iris.automl").predict(X[:2])
    array([0, 0])
    """
    model = load_model(Path(path), trust)
    kinds = (AutoMLRegressor, AutoMLClassifier) if model.validated else (TemplateRegressor, TemplateClassifier)
    estimator = {kind._task: kind for kind in kinds}[model.target.task]()
    known = estimator.get_params()
    settings = dict(model.settings)
    if settings.get("costs"):
        labels = model.target.label_list
        code_of = model.target.code_of
        settings["costs"] = {(labels[code_of(a)], labels[code_of(b)]): cost for a, b, cost in settings["costs"]}
    return estimator.set_params(**{name: settings[name] for name in settings if name in known})._holding(model)
