"""The curves that are linear in their coefficients."""

import numpy as np

from game.fitted.formulas.formula import Formula


def _jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Return the design matrix of a polynomial: the inputs, their squares and so on, and a last column
    of ones.
    """
    width = x.shape[1]
    powers = np.ones((len(x), len(a)), order="F")
    powers[:, :width] = x
    for first in range(width, len(a) - 1, width):
        np.multiply(powers[:, first - width : first], x, out=powers[:, first : first + width])
    return powers


def _value(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    total, power = a[-1], x
    for first in range(0, len(a) - 1, x.shape[1]):
        power = power * x if first else x
        total = total + power @ a[first : first + x.shape[1]]
    return total


LINEAR = Formula("Linear", _value, _jacobian)
POLYNOMIAL = Formula("Polynomial", _value, _jacobian)
