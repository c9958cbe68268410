"""What only a classifier can do, and what only a regressor can."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from automl.estimators.shipping import Shipping
from game.tasks import CLASSIFICATION, REGRESSION


class Classifier(ClassifierMixin, Shipping):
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
        """With two classes, the probability of `pos_label_` above which `predict` gives it.

        A search tunes it for a metric of labels such as "f1". Set it to a number from 0 to 1, and it takes
        effect at once, is saved with the model, and is kept by `refit`.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from automl import TemplateClassifier
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = TemplateClassifier("GLM").fit(X, y == 1)
        >>> model.threshold_
        0.5
        >>> model.threshold_ = 0.2
        >>> bool((model.predict(X) == (model.predict_proba(X)[:, 1] > 0.2)).all())
        True
        """
        if (threshold := self._fitted.threshold) is None:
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

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from automl import TemplateClassifier
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> model = TemplateClassifier("GLM").fit(X, y)
        >>> model.predict_proba(X[:1]).round(1)
        array([[1., 0., 0.]])
        """
        return self._outputs(X)

    def predict_set(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Predict for each row a conformal set of classes, which always has the likeliest one.

        It needs held-out rows, which a `TemplateClassifier` lacks; give the template to an `AutoMLClassifier`.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        level : float, default=0.9
            The share of rows, on average over rows like the training rows, for which the truth is to be
            covered.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            Whether each of `classes_` is in the row's set.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from automl import AutoMLClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = AutoMLClassifier(template="GLM", max_trials=1, n_jobs=1, random_state=0).fit(X, y)
        >>> model.predict_set(X[:1], level=0.9)
        array([[ True, False, False]])
        """
        return self._outputs(X, partial(self._fitted.conformal, level=level))


class Regressor(RegressorMixin, Shipping):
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
            The share of rows, on average over rows like the training rows, for which the truth is to be
            covered.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The low and the high end of each interval.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from automl import AutoMLRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = AutoMLRegressor(template="GLM", max_trials=1, n_jobs=1, random_state=0).fit(X, y)
        >>> low, high = model.predict_interval(X, level=0.8).T
        >>> print(((low <= y) & (y <= high)).mean().round(1))
        0.8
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
            A column for each level, in the order of `quantiles`.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from automl import AutoMLRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = AutoMLRegressor(template="GLM", quantiles=[0.9], max_trials=1, n_jobs=1).fit(X, y)
        >>> print((y <= model.predict_quantiles(X)[:, 0]).mean().round(1))
        0.9
        """
        return self._outputs(X, self._fitted.quantiles_of)
