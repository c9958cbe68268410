"""One trainer for every curve: least squares on inputs that are only shifted and scaled."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.forms.base import Fitted
from game.forms.composite import Piped
from game.forms.curve import FORMULAS, Curve, Formula
from game.minimising import quasi_newton
from game.node import Node
from game.parameters import Integer, Real
from game.shape import REGRESSION, Shape
from game.templates.tree import Template

_MOST_FOR_MARQUARDT = 200
_LEVELS = 12


def curve_node(formula: Formula, summary: str, aliases: tuple[str, ...] = ()) -> Node:
    FORMULAS[formula.name] = formula
    parameters = (
        Real("alpha", 1e-5, 1e-7, 1, log=True),
        Integer("iterations", 30, 5, 150, log=True, searched=False),
    )
    fit = partial(_fit, formula)
    return Node(
        formula.name,
        summary,
        fit,
        tasks=(REGRESSION,),
        parameters=parameters,
        aliases=aliases,
        cost=_cost,
        simple=True,
    )


def _fit(formula: Formula, template: Template, data: Dataset, context: FitContext) -> Fitted:
    encoder, matrix = data.encoded("plain", levels=_LEVELS)
    inputs = np.asfortranarray(matrix, dtype=float)
    low, span = float(data.target.min()), float(np.ptp(data.target))
    target, root_weights = (data.target - low) / span, np.sqrt(data.row_weights)
    start = formula.start(inputs, target, context.rng)

    def residuals(coefficients: np.ndarray) -> np.ndarray:
        return root_weights * (formula.value(inputs, coefficients) - target)

    def jacobian(coefficients: np.ndarray) -> np.ndarray:
        slopes = formula.jacobian(inputs, coefficients)
        return slopes if data.weights is None else slopes * root_weights[:, None]

    solve = _marquardt if len(start) <= _MOST_FOR_MARQUARDT else _gradient_only
    found = solve(residuals, jacobian, start, template["alpha"], template["iterations"], context)
    return Piped(encoder, Curve(formula.name, found, low, span))


def _marquardt(
    residuals: Callable[[np.ndarray], np.ndarray],
    jacobian: Callable[[np.ndarray], np.ndarray],
    position: np.ndarray,
    ridge: float,
    steps: int,
    context: FitContext,
) -> np.ndarray:
    """Levenberg-Marquardt on the normal equations, which for many rows is far faster than MINPACK's QR."""
    errors, damping = residuals(position), 1e-4
    loss = errors @ errors + ridge * position @ position
    for _ in range(steps):
        slopes = jacobian(position)
        gradient, hessian = slopes.T @ errors + ridge * position, slopes.T @ slopes
        scale = hessian.trace() / len(hessian) + 1e-12
        while True:
            moved = position - np.linalg.solve(
                hessian + (ridge + damping * scale) * np.eye(len(hessian)), gradient
            )
            errors = residuals(moved)
            moved_loss = errors @ errors + ridge * moved @ moved
            if moved_loss < loss:
                break
            damping *= 8
            if damping > 1e6:
                return position
        position, gain, loss, damping = moved, loss - moved_loss, moved_loss, max(damping / 8, 1e-12)
        if gain < 1e-4 * loss or context.out_of_time:
            break
    return position


def _gradient_only(
    residuals: Callable[[np.ndarray], np.ndarray],
    jacobian: Callable[[np.ndarray], np.ndarray],
    position: np.ndarray,
    ridge: float,
    steps: int,
    context: FitContext,
) -> np.ndarray:
    def objective(at: np.ndarray) -> tuple[float, np.ndarray]:
        errors = residuals(at)
        return errors @ errors + ridge * at @ at, 2 * (errors @ jacobian(at) + ridge * at)

    return quasi_newton(objective, position, 3 * steps, lambda at: context.out_of_time)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    width = shape.numbers + min(shape.levels, _LEVELS * shape.categories) + 1
    steps = 12 if width <= _MOST_FOR_MARQUARDT else 60
    return 0.002 + steps * (
        1e-4 + shape.rows * (3e-8 + width * (3e-9 + 3e-11 * min(width, _MOST_FOR_MARQUARDT)))
    )
