"""The relaxed lasso (Meinshausen, 2007) for wide tables.

A penalty that is strong enough to keep thousands of useless columns out also shrinks the useful ones far too
much. So the lasso only chooses the columns, and its coefficients are then moved towards those of least squares.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.learners.wide_linear import INNER_FOLDS, SCALING, Candidates, LinearTask, fit_path
from game.least_squares import TINY, LeastSquares, row_squares
from game.node import Node
from game.parameters import Real
from game.shape import Shape
from game.template import Template

PENALTIES = np.geomspace(0.85, 0.01, 20)
"""The penalties that are tried, as shares of the least one that keeps every column out."""
_RELAXATIONS = np.array([0, 0.5, 1], np.float32)
"""The shares of the way from the lasso's coefficients to those of least squares that are tried."""
_NEW_INPUTS = 150
"""How many inputs may enter at one step of the path."""
_MOST_INPUTS_A_ROW = 0.7
"""The path ends when it has this many inputs for each row. From there on, it only interpolates."""
_REFIT_RIDGE = 0.01


def lasso_path(problem: LeastSquares, l1: float) -> Iterator[Candidates]:
    """Yield the elastic net under each of `PENALTIES`, with its relaxations.

    Each step solves for a working set: the inputs that are in already, and those that are most correlated with
    the residuals. So the other inputs cost one matrix product a step, and not one in each sweep of the solver.
    """
    rows, width = problem.inputs.shape
    gradients = np.sqrt(row_squares(problem.products))
    largest = max(float(gradients.max()), TINY) / (rows * l1)
    active, coefficients = np.arange(0), problem.products[:0]
    for share in PENALTIES:
        gradients[active] = np.inf
        size = min(width, len(active) + _NEW_INPUTS)
        working = np.sort(np.argpartition(-gradients, size - 1)[:size])
        start = np.zeros((size, coefficients.shape[1]))
        start[working.searchsorted(active)] = coefficients
        inputs = problem.inputs.take(working, axis=1).astype(float)
        solved = _elastic_net(inputs, problem.targets.astype(float), share * largest, l1, start)
        is_active = solved.any(axis=1)
        active, coefficients, inputs = working[is_active], solved[is_active], inputs[:, is_active]

        residuals = problem.targets - inputs @ coefficients
        gram = inputs.T @ inputs + _REFIT_RIDGE * problem.rows * np.eye(len(active))
        to_least_squares = np.linalg.solve(gram, inputs.T @ residuals)
        yield Candidates(active, coefficients[:, None] + _RELAXATIONS[:, None] * to_least_squares[:, None])
        if len(active) > _MOST_INPUTS_A_ROW * rows / l1:
            return
        gradients = np.sqrt(row_squares(problem.products_with(residuals)))


def _elastic_net(
    inputs: np.ndarray, targets: np.ndarray, penalty: float, l1: float, start: np.ndarray
) -> np.ndarray:
    """Return scikit-learn's solution. With several targets, an input is either in for all or out for all."""
    from sklearn.linear_model import enet_path  # Slow to import.

    has_one_target = targets.shape[1] == 1
    _, solved, _ = enet_path(
        np.asfortranarray(inputs),
        targets[:, 0] if has_one_target else np.asfortranarray(targets),
        l1_ratio=l1,
        alphas=[penalty],
        precompute=False,
        coef_init=start[:, 0] if has_one_target else start.T,
        check_input=False,
        tol=1e-3,
        max_iter=5000,
    )
    return solved if has_one_target else solved[:, :, 0].T


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    return fit_path(LinearTask.of(template, data), partial(lasso_path, l1=template["l1"]), context)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    working = min(shape.width, _NEW_INPUTS + shape.rows / 3)
    step = 1e-3 + shape.rows * (4e-10 * shape.width + 2e-8 * working) * shape.scores**0.7
    return 4e-8 * shape.rows * shape.width + INNER_FOLDS * len(PENALTIES) * 0.7 * step


RELAXED_LASSO = Node(
    "RelaxedLasso",
    "A lasso for wide tables, which cross-validates its own penalty, and how far to undo its shrinkage. With "
    "`l1` below 1 it is an elastic net, which keeps correlated columns together.",
    _fit,
    parameters=(Real("l1", 1, 0.3, 1, limits=(0.01, 1)), SCALING),
    cost=_cost,
    useful=lambda shape: shape.is_wide,
)
