"""Weighted least squares for a formula, in the three ways that the trainer chooses from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from game.fitted.formulas.formula import Formula
from game.minimising import quasi_newton

ShouldStop = Callable[[np.ndarray], bool]
"""A callback that a solver calls with the coefficients after every step. It returns True to stop."""
_SHARP = 30
"""The size of a coefficient from which a curve counts as saturated, that is, flat at most rows."""
_CELLS_AT_ONCE = 60_000
"""The cells of the Jacobian that are computed at a time, so that they stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class CurveProblem:
    """A weighted least-squares problem with a ridge penalty: a formula, and the rows to fit it to."""

    formula: Formula
    inputs: np.ndarray
    """The encoded inputs, in column-major (Fortran) memory order."""
    target: np.ndarray
    root_weights: np.ndarray
    ridge: float

    @cached_property
    def _is_weighted(self) -> bool:
        return bool((self.root_weights != 1).any())

    def take(self, rows: np.ndarray) -> "CurveProblem":
        inputs = self.inputs.T.take(rows, axis=1).T
        return CurveProblem(self.formula, inputs, self.target[rows], self.root_weights[rows], self.ridge)

    def residuals(self, position: np.ndarray) -> np.ndarray:
        return self.root_weights * (self.formula.value(self.inputs, position) - self.target)

    def loss(self, position: np.ndarray, residuals: np.ndarray | None = None) -> float:
        residuals = self.residuals(position) if residuals is None else residuals
        loss = float(residuals @ residuals + self.ridge * position @ position)
        return loss if loss < np.inf else np.inf

    def _jacobians(self, position: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        step = max(500, _CELLS_AT_ONCE // len(position))
        for first in range(0, len(self.target), step):
            rows = slice(first, first + step)
            yield rows, self.formula.jacobian(self.inputs[rows], position)

    def gradient(self, position: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Return the gradient of half the loss."""
        pulls = residuals * self.root_weights
        return sum(
            (pulls[rows] @ jacobian for rows, jacobian in self._jacobians(position)), self.ridge * position
        )

    def normal_equations(self, position: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient, and Gauss and Newton's Hessian without the ridge."""
        gradient, hessian = self.ridge * position, np.zeros((len(position), len(position)))
        for rows, jacobian in self._jacobians(position):
            if self._is_weighted:
                jacobian *= self.root_weights[rows, None]
            gradient += residuals[rows] @ jacobian
            hessian += jacobian.T @ jacobian
        return gradient, hessian


def least_squares(problem: CurveProblem, size: int, ridges: list[float]) -> list[np.ndarray]:
    """Return the exact coefficients under each ridge. The last, the constant, is not penalised."""
    zeros = np.zeros(size)
    gradient, hessian = problem.normal_equations(zeros, problem.residuals(zeros))
    penalised, jitter = np.arange(size) < size - 1, 1e-12 * hessian.diagonal() + 1e-12
    return [np.linalg.solve(hessian + np.diag(ridge * penalised + jitter), -gradient) for ridge in ridges]


def marquardt(problem: CurveProblem, position: np.ndarray, steps: int, should_stop: ShouldStop) -> np.ndarray:
    """Run Levenberg-Marquardt on the normal equations, far faster for many rows than MINPACK's QR."""
    residuals, damping = problem.residuals(position), 1e-4
    loss = problem.loss(position, residuals)
    for _ in range(steps):
        gradient, hessian = problem.normal_equations(position, residuals)
        # Damped by its own curvature, the coefficient of a rare flag keeps up with the others.
        scale = hessian.diagonal() + 1e-3 * hessian.diagonal().mean() + 1e-12
        while True:
            moved = position - np.linalg.solve(hessian + np.diag(problem.ridge + damping * scale), gradient)
            residuals = problem.residuals(moved)
            moved_loss = problem.loss(moved, residuals)
            if moved_loss < loss:
                break
            damping *= 8
            if damping > 1e6:
                return position
        gain = loss - moved_loss
        position, loss = moved, moved_loss
        damping = max(damping / 8, 1e-12)
        if should_stop(position) or gain < 3e-4 * loss:
            break
    return position


def off_the_plateau(problem: CurveProblem, position: np.ndarray) -> np.ndarray:
    """Return the best of these coefficients and of those with one coefficient moved far up or down.

    Rows on the wrong flat part of a saturated curve give no gradient, so descent alone cannot correct them.
    """
    if np.abs(position).max() < _SHARP:
        return position
    jumps = 4 * np.abs(position).max() * np.eye(len(position))
    return min([position, *(position + jumps), *(position - jumps)], key=problem.loss)


def gradient_only(
    problem: CurveProblem, position: np.ndarray, steps: int, should_stop: ShouldStop
) -> np.ndarray:
    def objective(at: np.ndarray) -> tuple[float, np.ndarray]:
        residuals = problem.residuals(at)
        return problem.loss(at, residuals), 2 * problem.gradient(at, residuals)

    return quasi_newton(objective, position, 5 * steps, should_stop)
