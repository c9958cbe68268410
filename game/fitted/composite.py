"""Fitted models that are made of other fitted models."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ensemble_selection import temper
from ensemble_selection.second_layer import Layer
from game.fitted.base import Fitted, Step, form
from game.fitted.links import class_scores, probabilities

SCORE_FLOOR = 1e-6
"""The lower limit on a probability whose logarithm is taken as an input for another model."""


@form("piped")
class Piped:
    step: Step
    model: Fitted

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.model.predict(self.step.transform(values))


@form("average")
class Average:
    members: tuple[Fitted, ...]
    weights: np.ndarray

    @staticmethod
    def of(members: Sequence[Fitted], weights: Sequence[float] | None = None) -> "Average":
        shares = np.ones(len(members)) if weights is None else np.asarray(weights, dtype=float)
        return Average(tuple(members), shares / shares.sum())

    def predict(self, values: np.ndarray) -> np.ndarray:
        pairs = zip(self.weights, self.members, strict=True)
        return reduce(np.add, (weight * member.predict(values) for weight, member in pairs))


@form("layered")
class Layered:
    """A weighted mean of the members' predictions, corrected by a stacking layer over the same predictions."""

    members: tuple[Fitted, ...]
    weights: np.ndarray
    coefficients: np.ndarray
    limits: np.ndarray
    centre: float
    multiplies: bool = False

    def predict(self, values: np.ndarray) -> np.ndarray:
        library = [member.predict(values) for member in self.members]
        mean = reduce(np.add, (weight * each for weight, each in zip(self.weights, library, strict=True)))
        return Layer(self.coefficients, self.limits, self.centre, self.multiplies).applied(mean, library)


@form("tempered")
class Tempered:
    model: Fitted
    temperature: float

    def predict(self, values: np.ndarray) -> np.ndarray:
        return temper(self.model.predict(values), self.temperature)


@form("exponentiated")
class Exponentiated:
    """A model of the logarithm of a shifted target, with its predictions transformed back.

    They are clipped to `low` and `high` before exponentiation, so that none can explode.
    """

    model: Fitted
    low: float
    high: float
    factor: float
    shift: float

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.factor * np.exp(np.clip(self.model.predict(values), self.low, self.high)) - self.shift


@form("per_class")
class PerClass:
    """A one-vs-rest classifier made of one regressor per class.

    With two classes, only the second class has a regressor.
    """

    members: tuple[Fitted, ...]

    def predict(self, values: np.ndarray) -> np.ndarray:
        shares = np.hstack([member.predict(values) for member in self.members])
        if len(self.members) == 1:
            second = np.clip(shares, SCORE_FLOOR, 1 - SCORE_FLOOR)
            return np.hstack([1 - second, second])
        shares = np.clip(shares, SCORE_FLOOR, 1)
        return shares / shares.sum(axis=1, keepdims=True)


def raw_scores(predictions: np.ndarray) -> np.ndarray:
    """Return class probabilities as logits. The predictions of a regression are returned unchanged."""
    return predictions if predictions.shape[1] == 1 else class_scores(predictions, SCORE_FLOOR)


@form("corrected")
class Corrected:
    """A base model plus a correction, as in one step of boosting.

    `correction` gets the raw scores of `base` (logits, for classes) as extra input columns, and its output is
    added to them.
    """

    base: Fitted
    correction: Fitted

    def predict(self, values: np.ndarray) -> np.ndarray:
        scores = raw_scores(self.base.predict(values))
        change = self.correction.predict(np.hstack([values, scores]))
        return scores + change if change.shape[1] == 1 else probabilities(scores + class_scores(change))


@form("relative")
class Relative:
    """A forecast relative to a series' baseline: baseline + scale * the change that `model` predicts.

    The baseline is the input column at `place`, and the scale is the column after it.
    """

    model: Fitted
    place: int

    def predict(self, values: np.ndarray) -> np.ndarray:
        return values[:, [self.place]] + values[:, [self.place + 1]] * self.model.predict(values)


@form("side_by_side")
class SideBySide:
    members: tuple[Fitted, ...]

    def predict(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([member.predict(values) for member in self.members])


@form("around")
class Around:
    """Predicts quantiles as offsets from a point prediction, which is the last input column.

    The offsets are `factors` times the output of `model`. If `least` is given, that output is first raised to
    at least `least`.
    """

    model: Fitted
    factors: np.ndarray
    least: float | None

    def predict(self, values: np.ndarray) -> np.ndarray:
        own = self.model.predict(values)
        return values[:, [-1]] + (own if self.least is None else np.maximum(own, self.least)) * self.factors
