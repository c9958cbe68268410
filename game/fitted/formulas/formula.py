"""The definition of a family of parametric curves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

OfCoefficients = Callable[[np.ndarray, np.ndarray], np.ndarray]
Starts = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], list[np.ndarray]]


@dataclass(frozen=True)
class Formula:
    """A family of parametric curves. Its functions take the scaled inputs `x` and the coefficients `a`."""

    name: str
    value: OfCoefficients
    jacobian: OfCoefficients
    starts: Starts | None = None
    """The function that proposes initial coefficients, from inputs, targets, weights and a random generator.

    It is None for a curve that is linear in its coefficients.
    """
    reach: tuple[float, float] | None = None
    """The curve's lowest and highest values, or None if its range depends on the coefficients."""
    has_centre: bool = False
    """Whether some coefficients are the coordinates of a point in the input space, such as a Gaussian's centre.
    """
