"""Fitted models of counts and amounts, which multiply other models' predictions and keep them positive."""

from typing import Any

import numpy as np

from game.fitted.base import Fitted, Stopped, form
from game.fitted.booster import Booster
from game.fitted.composite import Average, Piped
from game.fitted.computed import Featured
from game.fitted.equation import Equation
from game.fitted.forest import Forest
from game.fitted.linear import Constant, Linear
from game.fitted.network import Network
from game.fitted.steps import Picked


@form("exposed")
class Exposed:
    """A model of a rate, times the exposure in the input column at `place`."""

    model: Fitted
    place: int

    def predict(self, values: np.ndarray) -> np.ndarray:
        return values[:, [self.place]] * self.model.predict(values)


@form("product")
class Product:
    """The product of two models' predictions, such as a claim frequency and a claim size."""

    first: Fitted
    second: Fitted

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.first.predict(values) * self.second.predict(values)


@form("rescaled")
class Rescaled:
    """A model's predictions times `factor`, and then raised to at least `least`."""

    model: Fitted
    factor: float
    least: float
    exposure: int | None = None
    """The position of the exposure among the inputs, if `least` is a rate."""

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.applied(self.model.predict(values), values)

    def applied(self, predictions: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return what becomes of the inner model's `predictions` for the rows `values`."""
        least = self.least if self.exposure is None else self.least * values[:, [self.exposure]]
        return np.maximum(self.factor * predictions, least)


def rate_model_of(model: Fitted) -> Fitted:
    """Return the model inside an `Exposed`, which reads all columns but the exposure. Any other is its own."""
    if not isinstance(model, Exposed):
        return model
    inner = model.model
    return inner.model if isinstance(inner, Piped) and isinstance(inner.step, Picked) else inner


def is_positive(model: Any) -> bool:
    """Return whether a model's form guarantees that all its predictions are above zero."""
    if isinstance(model, Stopped | Piped | Featured):
        return is_positive(model.model)
    if isinstance(model, Linear | Booster | Network):
        return model.link == "log"
    if isinstance(model, Equation):
        return model.expressions[0].name == "exp"
    if isinstance(model, Rescaled):
        return model.least > 0 or is_positive(model.model)
    if isinstance(model, Product):
        return is_positive(model.first) and is_positive(model.second)
    if isinstance(model, Average):
        return all(map(is_positive, model.members))
    if isinstance(model, Forest):
        return model.centre + model.spread * float(model.leaves.min()) > 0
    return isinstance(model, Constant) and bool(model.value.min() > 0)
