"""The exponential curve."""

import numpy as np

from game.fitted.formulas.formula import Formula
from game.fitted.formulas.projected import chained, line_through, weighted_sum

_MOST_EXPONENT = 30
"""The cap on the exponent, which keeps the prediction finite for a row far from the training rows."""


def _growth(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(a[-1] * weighted_sum(x, a), _MOST_EXPONENT))


def _value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    return a[-2] + a[-3] * _growth(x, a)


def _jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    growth = _growth(x, a)
    return chained(x, a[-3] * a[-1] * growth, growth, 1, a[-3] * growth * weighted_sum(x, a))


def _starts(x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return initial coefficients for curves that rise from a floor or fall from a ceiling, near the data or
    far.
    """
    limits = [(1, -0.01), (1, -0.5), (-1, 1.01), (-1, 1.5)]
    return [
        np.append(line_through(x, np.log(np.abs(y - limit)), weights), [sign, limit, 1])
        for sign, limit in limits
    ]


EXPONENTIAL = Formula("Exponential", _value, _jacobian, _starts)
