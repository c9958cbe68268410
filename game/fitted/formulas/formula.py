"""What a family of curves declares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

OfCoefficients = Callable[[np.ndarray, np.ndarray], np.ndarray]
Starts = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], list[np.ndarray]]


@dataclass(frozen=True)
class Formula:
    """A formula is a family of curves, over scaled inputs `x` and coefficients `a`."""

    name: str
    value: OfCoefficients
    jacobian: OfCoefficients
    starts: Starts | None = None
    """This guesses `a` from inputs, target and weights. A curve that is linear in `a` has none."""
    reach: tuple[float, float] | None = None
    """These are the curve's least and greatest values, if no coefficient scales it."""
    has_centre: bool = False
    """This says whether some coefficients are a point among the inputs."""
