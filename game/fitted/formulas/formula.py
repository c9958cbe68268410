"""What a family of curves declares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

OfCoefficients = Callable[[np.ndarray, np.ndarray], np.ndarray]
Starts = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], list[np.ndarray]]


@dataclass(frozen=True)
class Formula:
    """A family of curves, over scaled inputs `x` and coefficients `a`."""

    name: str
    value: OfCoefficients
    jacobian: OfCoefficients
    starts: Starts | None = None
    """Guesses of `a` from a sample's inputs, target and weights. None if the curve is linear in `a`."""
    reach: tuple[float, float] | None = None
    """The least and the most that it can give, if no coefficient scales it."""
    has_centre: bool = False
    """Whether some coefficients are a point among the inputs."""
