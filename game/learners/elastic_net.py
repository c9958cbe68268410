"""The solver behind the linear models."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from game.context import FitContext
from game.losses import Loss
from game.minimising import quasi_newton

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
_WIDEST_GRAM = 1500
_SINGLE_PRECISION_CELLS = 2_000_000


def fit_elastic_net(
    matrix: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray,
    loss: Loss,
    ridge: float,
    lasso: float,
    context: FitContext,
    signs: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients b and a bias that minimise the summed loss at `start + bias + matrix @ b`, plus
    `ridge * |b|² / 2 + lasso * |b|₁`. No coefficient has the opposite of its sign in `signs`."""
    precision = np.float32 if matrix.size > _SINGLE_PRECISION_CELLS else np.float64
    centre = (weights.astype(np.float32) @ matrix / weights.sum()).astype(precision)
    design = np.ones((len(matrix), matrix.shape[1] + 1), dtype=precision)
    np.subtract(matrix, centre, out=design[:, 1:])
    penalised = np.minimum(np.arange(design.shape[1]), 1)[:, None]
    zeros = np.zeros((design.shape[1], target.shape[1]))

    def objective(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        losses, gradients = loss.loss_and_gradient(start + design @ coefficients.astype(precision), target)
        pull = ridge * penalised * coefficients
        gradient = design.T @ (gradients * weights[:, None]).astype(precision) + pull
        return float(losses @ weights + np.vdot(pull, coefficients) / 2), gradient

    roots = np.sqrt(_mean_hessian(loss, start, target) * weights[:, None]).astype(precision)
    step = _SINGLE_PRECISION_CELLS // design.shape[1] + 1
    rooted = (
        design[first : first + step] * roots[first : first + step] for first in range(0, len(design), step)
    )
    if lasso or signs is not None or design.shape[1] > _WIDEST_GRAM:
        squares = reduce(np.add, (np.einsum("ij,ij->j", block, block) for block in rooted))
        sides = np.append(0, np.zeros(matrix.shape[1]) if signs is None else signs)[:, None]
        scales = (squares[:, None] + ridge + 1e-6) ** -0.5 * np.array([sides >= 0, sides <= 0])
        found = _minimise_with_lasso(objective, zeros, lasso * penalised, scales, context)
    else:
        hessian = reduce(np.add, ((block.T @ block).astype(float) for block in rooted))
        jitter = 100 * np.finfo(precision).eps * hessian.diagonal() + 1e-9
        lower = cholesky(hessian + np.diag(ridge * penalised[:, 0] + jitter), lower=True, check_finite=False)
        if loss.is_quadratic:
            found = cho_solve((lower, True), -objective(zeros)[1], check_finite=False)
        else:
            found = _minimise_whitened(objective, zeros, lower, context)
    return found[1:], found[0] - centre @ found[1:]


def _mean_hessian(loss: Loss, start: np.ndarray, target: np.ndarray) -> float:
    """Return the loss's mean second derivative at the start. It only scales the steps."""
    hessians = loss.hessian(np.broadcast_to(start, target.shape), target)
    return max(float(hessians[:, 0].mean()), 1e-2)


def _minimise_whitened(
    objective: Objective, zeros: np.ndarray, lower: np.ndarray, context: FitContext
) -> np.ndarray:
    """Minimise in whitened coordinates, where few steps are needed however the columns are correlated."""
    whitener = solve_triangular(lower, np.eye(len(lower)), lower=True, check_finite=False)

    def whitened(position: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(whitener.T @ position)
        return value, whitener @ gradient

    return whitener.T @ quasi_newton(whitened, zeros, 80, lambda position: context.out_of_time)


def _minimise_with_lasso(
    objective: Objective, zeros: np.ndarray, price: np.ndarray, scale: np.ndarray, context: FitContext
) -> np.ndarray:
    """Minimise with each coefficient as a positive part less a negative one, which makes the lasso smooth.

    A part whose `scale` is zero stays zero.
    """

    def split(parts: np.ndarray) -> tuple[float, np.ndarray]:
        up, down = parts * scale
        value, gradient = objective(up - down)
        return value + np.sum(price * (up + down)), np.array([price + gradient, price - gradient]) * scale

    parts = quasi_newton(split, np.array([zeros, zeros]), 150, lambda parts: context.out_of_time, least=0)
    return np.subtract(*parts * scale)
