"""Reverse-mode differentiation of a formula, and the quadratic model of the deviance that follows from it."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.lapack import dposv

from game.formulas.derivatives import chained
from game.formulas.objective import Objective

_RIDGE = 1e-11


class Tape(ABC):
    """A formula's parts in the order in which they are computed. A part's position is its *slot*.

    The numbers that are fitted are called *weights*, and are numbered from left to right. A subclass records
    the parts of its own kind of tree, operands first, and then calls `_close`.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.operands: list[list[int]] = []
        self.values: list[Any] = []
        """Each slot's value in each row, or one number for all rows."""
        self.weight_slots: list[int] = []
        self.limits: dict[int, tuple[float, float]] = {}
        """The least and the greatest value of each weight that has any, by the weight's number."""
        self._ops: list[str] = []
        self._needs_adjoint: list[bool] = []

    @staticmethod
    @abstractmethod
    def _computed(op: str, operands: Sequence[Any]) -> Any:
        """Return the result of an operation."""

    @abstractmethod
    def allows(self, weights: np.ndarray) -> bool:
        """Return whether the formula keeps its constraints with these weights."""

    def _append(self, op: str, operands: list[int], value: Any, needs_adjoint: bool) -> int:
        """Record an operation on earlier slots, or else a value, and return its slot."""
        self._ops.append(op)
        self.operands.append(operands)
        self.values.append(value)
        self._needs_adjoint.append(needs_adjoint)
        return len(self.values) - 1

    def _close(self, roots: list[int]) -> None:
        """Name the slots of the raw scores, and compute the formula with its starting weights."""
        self.roots = roots
        self.owners = [bisect_left(roots, slot) for slot in self.weight_slots]
        """The raw score that each weight belongs to."""
        self._operations = [slot for slot, operands in enumerate(self.operands[: roots[-1] + 1]) if operands]
        self.set_weights(np.array([self.values[slot] for slot in self.weight_slots]))

    def set_weights(self, weights: np.ndarray) -> None:
        """Move these weights into their limits, and compute all values, the `scores` and their `deviance`."""
        values = self.values
        for place, (low, high) in self.limits.items():
            weights[place] = min(max(weights[place], low), high)
        for slot, value in zip(self.weight_slots, weights.tolist(), strict=True):
            values[slot] = value
        for slot in self._operations:
            values[slot] = self._computed(self._ops[slot], [values[each] for each in self.operands[slot]])
        self.weights = weights
        self.scores = score_matrix([values[each] for each in self.roots], len(self.objective.target))
        self.deviance = self.objective.deviance(self.scores)

    def adjoints(self) -> list[Any]:
        """Return for each slot the derivative of its raw score by its value, or None where none is needed."""
        adjoints: list[Any] = [None] * len(self.values)
        for slot in self.roots:
            adjoints[slot] = 1.0
        for slot in reversed(self._operations):
            op, operands = self._ops[slot], [self.values[each] for each in self.operands[slot]]
            for place, operand in enumerate(self.operands[slot]):
                if self._needs_adjoint[operand]:
                    adjoints[operand] = chained(op, place, operands, self.values[slot], adjoints[slot])
        return adjoints


class Quadratic:
    """The Gauss-Newton model of the deviance around a tape's present weights.

    The Jacobian has a row for each weight, which is scaled to unit length by dividing it by `lengths`. A step
    `s` in those units lowers the deviance by about `2 * s @ pull - s @ gram @ s`.
    """

    def __init__(self, tape: Tape) -> None:
        objective = tape.objective
        self.adjoints = tape.adjoints()
        self.scales, self.residuals = objective.working(tape.scores)
        owners = tape.owners if len(self.scales) > 1 else 0
        jacobian = np.empty((len(tape.weight_slots), len(tape.scores)))
        for place, slot in enumerate(tape.weight_slots):
            jacobian[place] = self.adjoints[slot]
        jacobian *= self.scales[owners]
        for place, (low, high) in tape.limits.items():
            rises = jacobian[place] @ self.residuals[tape.owners[place]] > 0
            if tape.weights[place] == (high if rises else low):  # It is held at its limit.
                jacobian[place] = 0
        squares = np.einsum("ij,ij->i", jacobian, jacobian)
        if not np.isfinite(squares.sum()):  # A root or a power has no finite derivative at zero.
            jacobian[~(np.abs(jacobian) < 1e150)] = 0
            squares = np.einsum("ij,ij->i", jacobian, jacobian)
        self.lengths = np.sqrt(squares) + 1e-150
        jacobian *= 1 / self.lengths[:, None]
        self.jacobian = jacobian
        self.gram = jacobian @ jacobian.T
        if len(self.scales) == 1:
            self.pull = jacobian @ self.residuals[0]
            return
        self.pull = np.einsum("ij,ij->i", jacobian, self.residuals[owners])
        across = np.zeros_like(self.gram)
        if objective.is_softmax:  # One class's score also moves the other classes' probabilities.
            shares = objective.loss.to_predictions(tape.scores).T
            coupled = jacobian * (shares * np.sqrt(objective.weights) / self.scales)[owners]
            across = -coupled @ coupled.T
        self.gram = np.where(np.equal.outer(owners, owners), self.gram, across)

    @cached_property
    def promised(self) -> float:
        """The deviance that a whole Gauss-Newton step would remove, if this model were exact."""
        return float(self.pull @ solved(self.gram, self.pull))


def score_matrix(scores: Sequence[Any], rows: int) -> np.ndarray:
    """Return raw scores, of which some may be single numbers, as a matrix with a column for each."""
    matrix = np.empty((len(scores), rows))
    for place, score in enumerate(scores):
        matrix[place] = score
    return matrix.T


def solved(gram: np.ndarray, right_side: np.ndarray, damping: float = 0.0) -> np.ndarray:
    """Solve a system with a Gram matrix of unit vectors. A ridge allows the vectors to be dependent."""
    if not len(gram):
        return right_side
    damped = gram.copy()
    damped.reshape(-1)[:: len(gram) + 1] += _RIDGE + damping
    # NumPy's own solver spends most of its time on checks, when the matrices are as small as these.
    _, solution, has_failed = dposv(damped, right_side)
    return np.zeros_like(right_side) if has_failed else solution


def inverted(gram: np.ndarray) -> np.ndarray:
    return solved(gram, np.eye(len(gram)))
