"""The logistic curve."""

import numpy as np

from game.curves.training import curve_node
from game.forms.curve import Formula
from game.forms.network import sigmoid


def _value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return sigmoid(-(x @ a[:-1] + a[-1]))


def _jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    value = _value(x, a)
    slopes = np.empty((len(x), len(a)), order="F")
    slopes[:, -1] = value * (value - 1)
    np.multiply(x, slopes[:, -1:], out=slopes[:, :-1])
    return slopes


def _start(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    mean = np.clip(y.mean(), 0.01, 0.99)
    return np.append(rng.normal(0, 0.01, x.shape[1]), np.log(1 / mean - 1))


SIGMOID_NORM = curve_node(
    Formula("SigmoidNorm", _value, _jacobian, _start),
    "The curve 1 / (1 + exp(a·x + b)), fitted by least squares.",
    aliases=("SigmoidNormModel",),
)
