"""A fitted parametric curve."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from game.forms.base import form


@dataclass(frozen=True)
class Formula:
    """A family of curves, over scaled inputs `x`, coefficients `a`, and a target scaled to [0, 1]."""

    name: str
    value: Callable[[np.ndarray, np.ndarray], np.ndarray]
    jacobian: Callable[[np.ndarray, np.ndarray], np.ndarray]
    start: Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


FORMULAS: dict[str, Formula] = {}


@form("curve")
class Curve:
    formula: str
    coefficients: np.ndarray
    low: float
    span: float

    def predict(self, values: np.ndarray) -> np.ndarray:
        from game.registry import known_names

        known_names()  # Formulas are declared beside their nodes.
        return self.low + self.span * FORMULAS[self.formula].value(values, self.coefficients)[:, None]
