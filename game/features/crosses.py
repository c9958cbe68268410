"""Pairs of categories, and of numbers that repeat, as the mean target of their rows."""

import numpy as np

from game.context import FitContext
from game.dataset import Dataset, number_columns
from game.features.screening import Pairs, Screen
from game.features.target_encode import discrete_columns, fit_on_mean_targets, on_rounded_keys
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.steps import SUM, Combined
from game.node import Node
from game.parameters import Integer, Real
from game.template import Template

_PARENTS = 16


def _crossed(values: np.ndarray, pairs: Pairs) -> Combined:
    """Return each pair's key: a sum in which a step of the right column outweighs the left's whole range."""
    known = {
        column: np.unique(values[np.isfinite(values[:, column]), column]) for column in set().union(*pairs)
    }
    spans = {column: np.ptp(own) if len(own) else 0 for column, own in known.items()}
    gaps = {column: np.diff(own).min(initial=spans[column] or 1) for column, own in known.items()}
    return Combined.of(
        [(SUM, left, right, (2 * spans[left] + gaps[left]) / gaps[right]) for left, right in pairs]
    )


def _bins(keys: np.ndarray) -> np.ndarray:
    return np.array([np.unique(column, return_inverse=True)[1] for column in keys.T])


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    discrete = discrete_columns(data)
    if len(discrete) < 2 or context.out_of_time:
        return context.fit_child(template.children[0], data)
    return on_rounded_keys(data, discrete, lambda rounded: _fit_crossed(template, rounded, discrete, context))


def _fit_crossed(template: Template, data: Dataset, discrete: list[int], context: FitContext) -> Fitted:
    screen = Screen.of(data, template["rounds"], context)
    step, added = screen.bred(template, screen.leading(np.array(discrete), _PARENTS), _crossed, _bins)
    keyed, own = data.through(step, data.columns + number_columns("cross", added)), len(data.columns)
    return Piped(step, fit_on_mean_targets(template, keyed, range(own, own + added), range(own), context))


CROSSES = Node(
    "Crosses",
    "Adds out-of-fold mean targets of the crossed categories and repeated numbers that best explain errors.",
    _fit,
    kind="feature",
    flexible=True,
    parameters=(
        Integer("columns", 12, 2, 40, log=True, limits=(1, 500)),
        Integer("depth", 2, 1, 3, limits=(1, 5)),
        Integer("rounds", 15, 2, 60, log=True, limits=(1, 1000)),
        Real("smoothing", 10, 1, 100, log=True, limits=(1e-6, 1e9)),
    ),
    cost=lambda template, shape, costs: (
        (1 + 0.7 * template["columns"] * min(shape.scores, 8) / (shape.columns + 5)) * costs[0]
        + min(shape.scores, 4) * (0.01 + 8e-6 * min(shape.rows, 6000))
        + 4e-7 * shape.rows * template["columns"]
    ),
    useful=lambda shape: False,
)
