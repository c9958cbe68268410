"""Weighted least squares for a formula, in the three ways that the trainer chooses from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from game.fitted.formulas.formula import Formula
from game.minimising import quasi_newton

ShouldStop = Callable[[np.ndarray], bool]
"""A solver calls this with the coefficients after every step."""
_SHARP = 30
"""With a coefficient this large, a curve is flat at most rows."""
_CELLS_AT_ONCE = 60_000
"""So many cells of the Jacobian stay in the processor's cache, and it is never whole in memory."""


@dataclass(frozen=True, eq=False)
class Problem:
    formula: Formula
    inputs: np.ndarray
    """The inputs are in column order."""
    target: np.ndarray
    root_weights: np.ndarray
    ridge: float

    def take(self, rows: np.ndarray) -> "Problem":
        inputs = self.inputs.T.take(rows, axis=1).T
        return Problem(self.formula, inputs, self.target[rows], self.root_weights[rows], self.ridge)

    def errors(self, position: np.ndarray) -> np.ndarray:
        return self.root_weights * (self.formula.value(self.inputs, position) - self.target)

    def loss(self, position: np.ndarray, errors: np.ndarray | None = None) -> float:
        errors = self.errors(position) if errors is None else errors
        loss = float(errors @ errors + self.ridge * position @ position)
        return loss if loss < np.inf else np.inf

    def _jacobians(self, position: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        step = max(500, _CELLS_AT_ONCE // len(position))
        for first in range(0, len(self.target), step):
            rows = slice(first, first + step)
            yield rows, self.formula.jacobian(self.inputs[rows], position)

    def gradient(self, position: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Return the gradient of half the loss."""
        pulls = errors * self.root_weights
        return sum(
            (pulls[rows] @ jacobian for rows, jacobian in self._jacobians(position)), self.ridge * position
        )

    def normal_equations(self, position: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient, and Gauss and Newton's Hessian without the ridge."""
        gradient, hessian = self.ridge * position, np.zeros((len(position), len(position)))
        for rows, jacobian in self._jacobians(position):
            jacobian *= self.root_weights[rows, None]
            gradient += errors[rows] @ jacobian
            hessian += jacobian.T @ jacobian
        return gradient, hessian


def least_squares(problem: Problem, size: int, ridges: list[float]) -> list[np.ndarray]:
    """Return the exact coefficients under each ridge. The last, the constant, is not penalised."""
    zeros = np.zeros(size)
    gradient, hessian = problem.normal_equations(zeros, problem.errors(zeros))
    penalised, jitter = np.arange(size) < size - 1, 1e-12 * hessian.diagonal() + 1e-12
    return [np.linalg.solve(hessian + np.diag(ridge * penalised + jitter), -gradient) for ridge in ridges]


def marquardt(problem: Problem, position: np.ndarray, steps: int, should_stop: ShouldStop) -> np.ndarray:
    """Run Levenberg-Marquardt on the normal equations, far faster for many rows than MINPACK's QR."""
    errors, damping = problem.errors(position), 1e-4
    loss = problem.loss(position, errors)
    for _ in range(steps):
        gradient, hessian = problem.normal_equations(position, errors)
        # Damped by its own curvature, the coefficient of a rare flag keeps up with the others.
        scale = hessian.diagonal() + 1e-3 * hessian.diagonal().mean() + 1e-12
        while True:
            moved = position - np.linalg.solve(hessian + np.diag(problem.ridge + damping * scale), gradient)
            errors = problem.errors(moved)
            if (moved_loss := problem.loss(moved, errors)) < loss:
                break
            damping *= 8
            if damping > 1e6:
                return position
        position, gain, loss, damping = moved, loss - moved_loss, moved_loss, max(damping / 8, 1e-12)
        if should_stop(position) or gain < 3e-4 * loss:
            break
    return position


def off_the_plateau(problem: Problem, position: np.ndarray) -> np.ndarray:
    """Try a long jump of each coefficient, since rows on the wrong flat of a sharp curve give no gradient."""
    if np.abs(position).max() < _SHARP:
        return position
    jumps = 4 * np.abs(position).max() * np.eye(len(position))
    return min([position, *(position + jumps), *(position - jumps)], key=problem.loss)


def gradient_only(problem: Problem, position: np.ndarray, steps: int, should_stop: ShouldStop) -> np.ndarray:
    def objective(at: np.ndarray) -> tuple[float, np.ndarray]:
        errors = problem.errors(at)
        return problem.loss(at, errors), 2 * problem.gradient(at, errors)

    return quasi_newton(objective, position, 5 * steps, should_stop)
