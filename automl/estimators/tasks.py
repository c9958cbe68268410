"""The methods that only classifiers have, such as `predict_proba`, and those that only regressors have."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from automl.estimators.explainable import ExplainableEstimator
from automl.model.evaluation import BatchEvaluator
from automl.model.rows import batches, source_name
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

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, related: Any = None) -> float:
        """Score the predictions for rows whose classes are known.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        y : array-like of shape (n_rows,)
            The true classes.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates. For a frame,
            they are by default those that this estimator's `fit` was given.

        Returns
        -------
        float
            The accuracy, as in scikit-learn.
        """
        from sklearn.metrics import accuracy_score  # Slow to import.

        reading = self._reading_to_score(self._related_or_that_of_fit(X, related))
        predicted = self._fitted.decided(self._outputs(X, reading))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def predict_proba(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Predict the probability of each class for each row.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.

        Warns
        -----
        DriftWarning
            If the rows are unlike the training rows.
        """
        return self._outputs(X, self._reading_to_predict(related))

    def predict_set(self, X: Any, level: float = 0.9, *, related: Any = None) -> np.ndarray:
        """Predict for each row a conformal set of classes, which always includes the most probable class.

        It needs held-out rows, which a `TemplateClassifier` lacks; give the template to an `AutoMLClassifier`.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        level : float, default=0.9
            The confidence level: the fraction of rows whose true class should be in their set, on average over
            rows like the training rows.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            Whether each of `classes_` is in the row's set.
        """
        return self._outputs(X, self._reading_to_predict(related), partial(self._fitted.conformal, level=level))


class Regressor(RegressorMixin, ExplainableEstimator):
    """An estimator that predicts numbers."""

    _task = REGRESSION

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, related: Any = None) -> float:
        """Score the predictions for rows whose targets are known. Higher is better.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        y : array-like of shape (n_rows,)
            The true targets.
        sample_weight : array-like of shape (n_rows,), optional
            The rows' weights.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates. For a frame,
            they are by default those that this estimator's `fit` was given.

        Returns
        -------
        float
            R², as in scikit-learn. A model that was fitted with ``metric="mase"`` gives minus its MASE, which
            no scorer could compute without the scales of the training series.
        """
        model = self._fitted
        reading = self._reading_to_score(self._related_or_that_of_fit(X, related))
        if not model.series_scales:
            from sklearn.metrics import r2_score  # Slow to import.

            return float(r2_score(y, model.decided(self._outputs(X, reading)), sample_weight=sample_weight))
        evaluator = BatchEvaluator(model, source_name(X))
        weights = None if sample_weight is None else np.asarray(sample_weight, dtype=float)
        done = 0
        for batch in batches(model, X, y, reading):
            evaluator.add(
                batch if weights is None else replace(batch, weights=weights[done : done + len(batch)])
            )
            done += len(batch)
        mase = evaluator.evaluation().scores["mase"]
        return np.nan if mase is None else -mase

    def predict_interval(self, X: Any, level: float = 0.9, *, related: Any = None) -> np.ndarray:
        """Predict for each row a conformal interval for the true value.

        It needs held-out rows, which a `TemplateRegressor` lacks; give the template to an `AutoMLRegressor`.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        level : float, default=0.9
            The confidence level: the fraction of rows whose true value should be in their interval, on average
            over rows like the training rows.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The low and the high end of each interval.
        """
        return self._outputs(X, self._reading_to_predict(related), partial(self._fitted.conformal, level=level))

    def predict_quantiles(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Predict for each row the `quantiles` that an `AutoMLRegressor` was fitted for. They never cross.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            A column for each quantile level, in the order of `quantiles`.
        """
        return self._outputs(X, self._reading_to_predict(related), self._fitted.quantiles_of)
