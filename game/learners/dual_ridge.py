"""Ridge regression for more columns than rows, which suits many small effects and correlated columns."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.learners.wide_linear import INNER_FOLDS, SCALING, Candidates, LinearTask, fit_path
from game.least_squares import TINY, LeastSquares
from game.node import Node
from game.parameters import Choice
from game.shape import Shape
from game.template import Template

PENALTIES = np.geomspace(1e-4, 100, 13)
"""The penalties that are tried, as multiples of a row's mean sum of squares."""
_FEWEST_INPUTS = 10
_GROWTH = 3


def ridge_coefficients(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the coefficients under each of `PENALTIES`, in an array of the shape (inputs, penalties, targets).

    One eigendecomposition serves all penalties. With more columns than rows it is that of the rows' inner
    products, which is the dual form.
    """
    is_dual = inputs.shape[1] > len(inputs)
    gram = (inputs @ inputs.T if is_dual else inputs.T @ inputs).astype(float)
    variances, axes = np.linalg.eigh(gram)
    penalties = PENALTIES * max(gram.trace() / len(inputs), TINY)
    rotated = axes.T @ (targets if is_dual else inputs.T @ targets)
    shrunk = rotated[:, None, :] / (np.maximum(variances, 0)[:, None] + penalties)[:, :, None]
    solved = (axes @ shrunk.reshape(len(gram), -1)).astype(np.float32)
    coefficients = (solved.T @ inputs).T if is_dual else solved
    return coefficients.reshape(inputs.shape[1], len(PENALTIES), -1)


def _screen_sizes(width: int) -> list[int]:
    """Return the growing numbers of inputs to keep. Nearly all inputs would give the same model as all."""
    sizes = []
    size = _FEWEST_INPUTS
    while _GROWTH * size < width:
        sizes.append(size)
        size *= _GROWTH
    return sizes


def _path(problem: LeastSquares, screens: bool) -> Iterator[Candidates]:
    width = problem.inputs.shape[1]
    if screens:
        order = np.argsort(-problem.marginal_gains(), kind="stable")
        for size in _screen_sizes(width):
            kept = np.sort(order[:size])
            yield Candidates(kept, ridge_coefficients(problem.inputs.take(kept, axis=1), problem.targets))
    yield Candidates(np.arange(width), ridge_coefficients(problem.inputs, problem.targets))


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    return fit_path(LinearTask.of(template, data), partial(_path, screens=template["screens"]), context)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    def solving(width: int) -> float:
        side = min(shape.rows, width)
        return 3e-4 + side**2 * (6e-8 + 1e-10 * side) + shape.rows * width * (6e-9 + 1.5e-11 * side)

    widths = [*(_screen_sizes(shape.width) if template["screens"] else ()), shape.width]
    return 2e-8 * shape.rows * shape.width + INNER_FOLDS * sum(map(solving, widths))


DUAL_RIDGE = Node(
    "DualRidge",
    "Ridge regression for wide tables, which cross-validates its own penalty. With `screens`, it also tries "
    "keeping only the 10, 30, 90, ... columns that are most correlated with the target.",
    _fit,
    parameters=(Choice("screens", (True, False)), SCALING),
    cost=_cost,
    useful=lambda shape: shape.is_wide,
)
