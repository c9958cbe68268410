"""The cost of each decision, and the decision of least expected cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from automl.tables.target import Target
from game.errors import InputError


def cost_matrix(costs: Sequence[Sequence[Any]], target: Target) -> np.ndarray:
    """Return the cost matrix, indexed by true and predicted class. An error that `costs` omits costs 1."""
    matrix = 1 - np.eye(target.classes)
    for true, predicted, cost in costs:
        matrix[target.code_of(true), target.code_of(predicted)] = cost
    error_is_cheaper = matrix.diagonal() > matrix.min(axis=1)
    if error_is_cheaper.any():
        label = target.label_list[error_is_cheaper.argmax()]
        raise InputError(
            f"For the class {label!r}, costs make an error cheaper than the right answer; raise it."
        )
    if not savings(matrix).any():
        raise InputError("costs make every decision cost the same; give some error a cost.")
    return matrix


def savings(matrix: np.ndarray) -> np.ndarray:
    """Return for each true class how much less each decision costs than the worst decision does.

    The decision of least expected cost is the argmax of `probabilities @ savings(matrix)`.
    """
    return matrix.max(axis=1, keepdims=True) - matrix


def mean_cost(matrix: np.ndarray, truth: np.ndarray, decided: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the weighted mean cost of the decisions. A row of a class unknown to the model costs 1."""
    return float(np.average(np.vstack([matrix, np.ones(len(matrix))])[truth, decided], weights=weights))
