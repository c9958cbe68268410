"""A user's own estimator, stored as a pickle. It is the only fitted model that can run arbitrary code."""

import pickle
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from game.fitted.base import form
from game.fitted.links import probabilities


@form("pickled")
class Pickled:
    needs_trust: ClassVar[bool] = True
    is_opaque: ClassVar[bool] = True
    content: np.ndarray
    classes: int

    @cached_property
    def _estimator(self) -> Any:
        return pickle.loads(self.content.tobytes())

    def predict(self, values: np.ndarray) -> np.ndarray:
        estimator = self._estimator
        if not self.classes:
            return np.asarray(estimator.predict(values), dtype=float).reshape(-1, 1)
        shares = np.zeros((len(values), self.classes))
        if hasattr(estimator, "predict_proba"):
            shares[:, estimator.classes_] = estimator.predict_proba(values)
        elif hasattr(estimator, "decision_function"):
            scores = estimator.decision_function(values).reshape(len(values), -1)
            shares[:, estimator.classes_] = probabilities(scores)
        else:
            shares[np.arange(len(values)), estimator.predict(values)] = 1
        return shares / shares.sum(axis=1, keepdims=True)
