"""Constant and linear models."""

import numpy as np

from game.fitted.base import form
from game.fitted.links import respond
from game.program.operations import constant


@form("constant")
class Constant:
    value: np.ndarray

    def predict(self, values: np.ndarray) -> np.ndarray:
        return constant(values, self.value)


@form("linear")
class Linear:
    weights: np.ndarray
    bias: np.ndarray
    link: str

    def predict(self, values: np.ndarray) -> np.ndarray:
        return respond(values @ self.weights + self.bias, self.link)
