"""The `Screen` node, which fits its child on the few columns that are related to the target.

It chooses them from the rows that it is fitted on, so in a search no fold's held-out rows have a say. Both
methods are statistical tests that allow for the number of columns, and so mostly find nothing in pure noise.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import betainc

from game.context import FitContext
from game.dataset import Dataset
from game.features.inputs import fit_on_columns
from game.fitted.base import Fitted
from game.fitted.linear import Constant
from game.least_squares import TINY, LeastSquares, row_squares, squared_norm
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.template import Template
from game.templates.concrete import modelled_cost

_MOST_CELLS = 60_000_000
"""A larger table is screened on a sample of its rows."""
_PATIENCE = 4
"""Forward selection goes this many steps past its best model, since one effect may hide behind others."""
_LEAST_NEW_SHARE = 1e-3
"""An input is not selected if those before it leave less than this share of its variance unexplained."""
_SHAPES = 3
"""The number of functions of each input that `_with_curves` gives."""


def marginal_selection(problem: LeastSquares, level: float) -> np.ndarray:
    """Return the inputs that are correlated with the target, the strongest first.

    This is sure independence screening (Fan and Lv, 2008), cut off where the false discovery rate reaches
    `level` (Benjamini and Hochberg, 1995).
    """
    gains = problem.marginal_gains()
    order = np.argsort(-gains, kind="stable")
    p_values = _p_values(gains[order], problem.rows - 2, problem.outputs)
    passing = np.flatnonzero(p_values <= level * np.arange(1, len(order) + 1) / len(order))
    return order[: passing.max(initial=-1) + 1]


def stepwise_selection(problem: LeastSquares, level: float, most: int, context: FitContext) -> np.ndarray:
    """Return up to `most` inputs in the order in which forward regression adds them (Wang, 2009).

    Each step adds the input that explains most of what the earlier ones have left. A step counts for the model
    if its p-value is below `level` over the number of inputs, and against it otherwise. The result ends at the
    step with the most evidence in all.
    """
    residuals, products = problem.targets.copy(), problem.products.copy()
    unexplained = problem.input_squares.copy()
    least = np.maximum(_LEAST_NEW_SHARE * unexplained, TINY)
    basis = np.empty((len(residuals), 0), np.float32)
    chosen: list[int] = []
    evidence = [0.0]
    while len(chosen) < min(most, problem.rows / 2):
        gains = row_squares(products) / np.where(unexplained > least, unexplained, np.inf)
        best, left = int(gains.argmax()), squared_norm(residuals)
        if not gains[best] or left < TINY * problem.target_squares:
            break
        chosen.append(best)
        p_value = _p_values(gains[best] / left, problem.rows - 1 - len(chosen), problem.outputs)
        evidence.append(evidence[-1] + np.log(level / len(gains)) - np.log(p_value))
        if len(chosen) - np.argmax(evidence) >= _PATIENCE or context.out_of_time:
            break

        # Gram-Schmidt: take the new direction out of the residuals, and out of every input's statistics.
        direction = problem.inputs[:, [best]]
        direction -= basis @ (basis.T @ direction)
        direction /= np.linalg.norm(direction)
        basis = np.hstack([basis, direction])
        overlaps, effects = problem.products_with(direction), direction.T @ residuals
        residuals -= direction * effects
        products -= overlaps * effects
        unexplained -= np.square(overlaps[:, 0])
    return np.array(chosen[: np.argmax(evidence)], dtype=int)


def _p_values(gains: np.ndarray, freedom: float, outputs: float) -> np.ndarray:
    """Return the chance that an unrelated input explains these shares of the target, as by an F-test."""
    unexplained = np.clip(1 - gains.astype(float), 0, 1)
    return np.maximum(betainc(outputs * max(freedom, 1) / 2, outputs / 2, unexplained), 1e-300)


def _with_curves(inputs: np.ndarray) -> np.ndarray:
    """Return the inputs, then a V of each, and then a wave of each.

    A smooth effect that is uncorrelated with its input, such as a square, is correlated with one of these.
    """
    return np.hstack([inputs, np.abs(inputs), np.sin(2 * inputs)])


def _residuals(data: Dataset) -> np.ndarray:
    """Return what is left for a learner to explain, with outliers clipped, in a column for each raw score."""
    if data.offset is None:
        start = np.tile(data.prior, (len(data), 1))
    else:
        start = data.loss.to_predictions(data.offset)
    return data.loss.residuals_and_hessians(data.target, start, data.row_weights)[0]


def _screened_columns(template: Template, data: Dataset, context: FitContext) -> np.ndarray:
    """Return the positions of the columns that pass the screen, in the table's order."""
    most_rows = _MOST_CELLS // (data.shape.width * _shapes(template))
    if len(data) > most_rows:
        data = data.take(data.subsample(most_rows, context.rng))
    encoder, matrix = data.encoded("robust")
    if not len(encoder.sources):
        return encoder.sources
    inputs = _with_curves(matrix) if template["curves"] else matrix
    problem = LeastSquares.of(inputs, _residuals(data), data.row_weights)
    if template["method"] == "marginal":
        selected = marginal_selection(problem, template["level"])
    else:
        selected = stepwise_selection(problem, template["level"], template["columns"], context)
    if not len(selected) and data.offset is not None:  # Only a learner can correct an offset.
        selected = np.array([problem.marginal_gains().argmax()])
    columns = dict.fromkeys(encoder.sources[selected % encoder.width].tolist())
    return np.sort(np.array(list(columns)[: template["columns"]], dtype=int))


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    columns = _screened_columns(template, data, context.within(0.5))
    if len(columns):
        return fit_on_columns(template.children[0], data, columns, context)
    if data.offset is not None:  # No column varies.
        return context.fit_child(template.children[0], data)
    return Constant(data.prior)


def _shapes(template: Template) -> int:
    return _SHAPES if template["curves"] else 1


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    is_stepwise = template["method"] == "stepwise"
    kept = min(template["columns"], 15) if is_stepwise else template["columns"]
    share = min(1, kept / max(1, shape.columns))
    narrow = replace(
        shape,
        numbers=round(share * shape.numbers),
        categories=round(share * shape.categories),
        levels=round(share * shape.levels),
    )
    passes = _shapes(template) * (10 + (kept if is_stepwise else 0))
    screening = 0.002 + shape.rows * shape.width * (2e-8 + 4e-10 * passes)
    return screening + modelled_cost(template.children[0], narrow)


SCREEN = Node(
    "Screen",
    "At most `columns` columns that are related to the target: each by itself (`marginal`), or beyond those "
    "chosen before (`stepwise`). A higher `level` lets more pass by chance. With `curves`, an effect need not "
    "be a trend.",
    _fit,
    kind="feature",
    parameters=(
        Integer("columns", 100, 5, 500, log=True, limits=(1, 1e6)),
        Choice("method", ("marginal", "stepwise")),
        Real("level", 0.1, 0.02, 1, log=True, limits=(1e-12, 1)),
        Choice("curves", (False, True)),
    ),
    cost=_cost,
    useful=lambda shape: shape.is_wide,
    chance=3,
    flexible=True,
    keeps_monotone=True,
)
