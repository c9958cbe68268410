"""Helpers for curves that are a function of one weighted sum of the inputs, a·x + b."""

import numpy as np


def weighted_sum(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Return a·x + b, with the first coefficients as slopes and the next as the constant."""
    return x @ a[: x.shape[1]] + a[x.shape[1]]


def chained(x: np.ndarray, slope: np.ndarray, *others: np.ndarray | float) -> np.ndarray:
    """Return a curve's Jacobian by the chain rule.

    `slope` is the derivative with respect to the weighted sum a·x + b, and `others` are the derivatives with
    respect to the remaining coefficients.
    """
    jacobian = np.empty((len(x), x.shape[1] + 1 + len(others)), order="F")
    np.multiply(x, slope[:, None], out=jacobian[:, : x.shape[1]])
    for column, derivative in enumerate((slope, *others), x.shape[1]):
        jacobian[:, column] = derivative
    return jacobian


def line_through(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the slopes and the intercept of a weighted ridge regression. The weights must sum to one."""
    design = np.column_stack([x, np.ones(len(x))])
    weighted = design.T * weights
    return np.linalg.solve(weighted @ design + 1e-4 * np.eye(design.shape[1]), weighted @ y)
