"""The methods that only classifiers have, such as `predict_proba`, and those that only regressors have."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from automl.estimators.explainable import ExplainableEstimator
from game.tasks import CLASSIFICATION, REGRESSION


class Classifier(ClassifierMixin, ExplainableEstimator):
    """An estimator that predicts classes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of `predict_proba`'s columns.
    pos_label_ : label
        With two classes, the positive one, which scores, `threshold_` and explanations are about. Unless a
        search was told another, it is 1, true or yes, or else the rarer class.
    threshold_ : float
        With two classes, the positive one's probability above which `predict` gives it. It can be set.
    """

    _task = CLASSIFICATION

    @property
    def threshold_(self) -> float:
        """The decision threshold: `predict` gives `pos_label_` if its probability is above this value.

        Only a model of two classes has one. A search tunes it for a metric of labels such as "f1". Set it to a
        number from 0 to 1, and it takes effect at once, is saved with the model, and is kept by `refit`.
        """
        threshold = self._fitted.threshold
        if threshold is None:
            raise AttributeError("threshold_ needs two classes.")
        return threshold

    @threshold_.setter
    def threshold_(self, threshold: float) -> None:
        self._model = self._fitted.with_threshold(threshold)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class for each row.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.

        Warns
        -----
        DriftWarning
            If the rows are unlike the training rows.
        """
        return self._outputs(X)

    def predict_set(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Predict for each row a conformal set of classes, which always includes the most probable class.

        It needs held-out rows, which a `TemplateClassifier` lacks; give the template to an `AutoMLClassifier`.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        level : float, default=0.9
            The confidence level: the fraction of rows whose true class should be in their set, on average over
            rows like the training rows.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            Whether each of `classes_` is in the row's set.
        """
        return self._outputs(X, partial(self._fitted.conformal, level=level))


class Regressor(RegressorMixin, ExplainableEstimator):
    """An estimator that predicts numbers."""

    _task = REGRESSION

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Predict for each row a conformal interval for the true value.

        It needs held-out rows, which a `TemplateRegressor` lacks; give the template to an `AutoMLRegressor`.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        level : float, default=0.9
            The confidence level: the fraction of rows whose true value should be in their interval, on average
            over rows like the training rows.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The low and the high end of each interval.
        """
        return self._outputs(X, partial(self._fitted.conformal, level=level))

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """Predict for each row the `quantiles` that an `AutoMLRegressor` was fitted for. They never cross.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            A column for each quantile level, in the order of `quantiles`.
        """
        return self._outputs(X, self._fitted.quantiles_of)
