"""Logistic curves."""

import numpy as np

from game.fitted.formulas.formula import Formula
from game.fitted.formulas.projected import chained, line_through, weighted_sum
from game.fitted.network import sigmoid


def _norm_value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return sigmoid(-weighted_sum(x, a))


def _norm_jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    value = _norm_value(x, a)
    return chained(x, value * (value - 1))


def _norm_starts(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    return [np.append(rng.normal(0, 0.01, x.shape[1]), np.log(1 / np.clip(weights @ y, 0.01, 0.99) - 1))]


def _value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return a[-1] + a[-2] * sigmoid(weighted_sum(x, a))


def _jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    gate = sigmoid(weighted_sum(x, a))
    return chained(x, a[-2] * gate * (1 - gate), gate, 1)


def _starts(x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    return [np.append(line_through(x, 4 * y - 2, weights), [1, 0])]


SIGMOID_NORM = Formula("SigmoidNorm", _norm_value, _norm_jacobian, _norm_starts, reach=(0, 1))
SIGMOID = Formula("Sigmoid", _value, _jacobian, _starts)
