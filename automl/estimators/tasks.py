"""What only a classifier can do, and what only a regressor can."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from automl.estimators.shipping import Shipping
from game.shape import CLASSIFICATION, REGRESSION


class Classifier(ClassifierMixin, Shipping):
    _task = CLASSIFICATION

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row of probabilities for each row of `X`, in the order of `classes_`."""
        return self._outputs(X)

    def predict_set(self, X: Any, level: float = 0.9) -> np.ndarray:
        """For each row and each of `classes_`, whether it is in a set that holds the true class this often."""
        return self._fitted.conformal(self._outputs(X), level)


class Regressor(RegressorMixin, Shipping):
    _task = REGRESSION

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """A low and a high column, between which the true value lies this often."""
        return self._fitted.conformal(self._outputs(X), level)
