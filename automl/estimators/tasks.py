"""What only a classifier can do, and what only a regressor can."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from automl.estimators.shipping import Shipping
from game.errors import InputError
from game.shape import CLASSIFICATION, REGRESSION


class Classifier(ClassifierMixin, Shipping):
    _task = CLASSIFICATION

    @property
    def threshold_(self) -> float:
        """With two classes, the positive one's probability above which `predict` gives it. It can be set."""
        if (threshold := self._fitted.threshold) is None:
            raise AttributeError("threshold_ needs two classes.")
        return threshold

    @threshold_.setter
    def threshold_(self, threshold: float) -> None:
        if (model := self._fitted).threshold is None:
            raise InputError(
                f"threshold_ needs two classes, but this is {model.target.description}; leave it unset."
            )
        self._model = replace(model, setup=model.setup.with_threshold(threshold))

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row of probabilities for each row of `X`, in the order of `classes_`."""
        return self._outputs(X)

    def predict_set(self, X: Any, level: float = 0.9) -> np.ndarray:
        """For each row and each of `classes_`, whether it is in a set that holds the true class this often."""
        return self._outputs(X, level)


class Regressor(RegressorMixin, Shipping):
    _task = REGRESSION

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """A low and a high column, between which the true value lies this often."""
        return self._outputs(X, level)
