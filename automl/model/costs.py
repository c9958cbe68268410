"""The cost of each decision, and the decision of least expected cost."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from automl.tables.target import Target
from game.errors import InputError


def cost_matrix(costs: Sequence[Sequence[Any]], target: Target) -> np.ndarray:
    """Return the costs with a row for each true class. An error that is not named costs 1."""
    matrix = 1 - np.eye(target.classes)
    for true, predicted, cost in costs:
        matrix[target.code_of(true), target.code_of(predicted)] = cost
    if (is_dearer := matrix.diagonal() > matrix.min(axis=1)).any():
        label = target.label_list[is_dearer.argmax()]
        raise InputError(
            f"For the class {label!r}, costs make an error cheaper than the right answer; raise it."
        )
    if not savings(matrix).any():
        raise InputError("costs make every decision cost the same; give some error a cost.")
    return matrix


def savings(matrix: np.ndarray) -> np.ndarray:
    """Return what each decision saves against the worst. Probabilities times this are largest at least cost."""
    return matrix.max(axis=1, keepdims=True) - matrix


def mean_cost(matrix: np.ndarray, truth: np.ndarray, decided: np.ndarray, weights: np.ndarray | None) -> float:
    """A row of a class that the model does not know costs 1."""
    return float(np.average(np.vstack([matrix, np.ones(len(matrix))])[truth, decided], weights=weights))
