"""A fitted model that is one formula of the inputs, such as a sigmoid, a polynomial or a Gaussian."""

import numpy as np

from game.fitted.base import form
from game.fitted.formulas import exponential, gauss, polynomial, sigmoid, sine

FORMULAS = {
    formula.name: formula
    for formula in (
        exponential.EXPONENTIAL,
        gauss.GAUSS,
        gauss.GAUSS_NORM,
        gauss.GAUSS_MULTI,
        polynomial.LINEAR,
        polynomial.POLYNOMIAL,
        sigmoid.SIGMOID_NORM,
        sigmoid.SIGMOID,
        sine.SIN,
        sine.SIN_NORM,
    )
}


@form("curve")
class Curve:
    formula: str
    coefficients: np.ndarray
    low: float
    span: float
    holds_rows: bool

    def predict(self, values: np.ndarray) -> np.ndarray:
        value = FORMULAS[self.formula].value(values.astype(float), self.coefficients)
        return self.low + self.span * value[:, None]
