"""The scikit-learn estimators."""

from pathlib import Path
from typing import Any

from automl.estimators.arguments import OneTemplate, Searching
from automl.estimators.tasks import Classifier, Regressor
from automl.model.file import load_model


class AutoMLClassifier(Classifier, Searching):
    """Searches for the best ensemble for classes, within `time_budget` seconds or `max_trials` trials.

    With neither, it takes 60 seconds. `metric` is `log_loss` (the default), `roc_auc`, `accuracy`,
    `balanced_accuracy`, `f1`, `average_precision` or a scikit-learn scorer. docs/python.md has every argument.
    """


class AutoMLRegressor(Regressor, Searching):
    """Searches for the best ensemble for numbers, within `time_budget` seconds or `max_trials` trials.

    With neither, it takes 60 seconds. `metric` is `rmse` (the default), `mae`, `r2`, `rmsle`, `poisson` or a
    scikit-learn scorer. docs/python.md has every argument.
    """


class TemplateClassifier(Classifier, OneTemplate):
    """Fits one template, such as `Bagging{5x SigmoidNorm}`, on all rows. Wildcards are drawn once."""


class TemplateRegressor(Regressor, OneTemplate):
    """Fits one template, such as `Residual{GLM, GBM}`, on all rows. Wildcards are drawn once."""


def load(path: str | Path, *, trust: bool = False) -> Any:
    """The fitted estimator in a model file. A wrapped estimator is a pickle, and needs `trust`."""
    model = load_model(Path(path), trust)
    kinds = (AutoMLRegressor, AutoMLClassifier) if model.validated else (TemplateRegressor, TemplateClassifier)
    estimator = kinds[bool(model.target.classes)]()
    known = estimator.get_params()
    return estimator.set_params(
        **{name: value for name, value in model.settings.items() if name in known}
    )._holding(model)
