"""The curves that are linear in their coefficients."""

import numpy as np

from game.curves.training import curve_node
from game.forms.curve import Formula
from game.parameters import Integer


def _jacobian(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Each power of the inputs in turn, as many as there are coefficients for, and then a constant."""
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


LINEAR = curve_node(Formula("Linear", _value, _jacobian), "The plane a·x + b.", ("LinearModel",))
POLYNOMIAL = curve_node(
    Formula("Polynomial", _value, _jacobian),
    "A sum of each input's powers up to `degree`, with no cross terms.",
    ("PolynomialModel",),
    (Integer("degree", 2, 2, 4, limits=(1, 10)),),
)
