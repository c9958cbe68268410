"""Sums, differences, products and ratios of columns, which trees can only approach in steps."""

import numpy as np

from game.context import FitContext
from game.dataset import Dataset, number_columns
from game.features.screening import Pairs, Screen
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.steps import PRODUCT, RATIO, SUM, Chain, Combined, Rounded
from game.node import Node
from game.parameters import Integer
from game.template import Template

_PARENTS = 12
_BINS = 12
_ROWS_FOR_EDGES = 400
_ALIKE_SPREADS = 8
"""Columns whose spreads differ by more than this are taken to have different units."""


def _offspring(values: np.ndarray, pairs: Pairs) -> Combined:
    spreads = {column: _spread(values[:, column]) for column in set().union(*pairs)}
    recipes = []
    for left, right in pairs:
        ratio = spreads[left] / spreads[right]
        factors = [1.0] * (1 / _ALIKE_SPREADS < ratio < _ALIKE_SPREADS) + [ratio] * (not 0.7 < ratio < 1.4)
        recipes += [(SUM, left, right, sign * factor) for factor in factors for sign in (1, -1)]
        # A denominator should keep away from zero.
        clear = [np.mean(values[:, each] > 0) for each in (left, right)]
        over, under = (left, right) if clear[1] >= clear[0] else (right, left)
        recipes += [(PRODUCT, left, right, 1), (RATIO, over, under, 1)]
    return Combined.of(recipes)


def _spread(column: np.ndarray) -> float:
    known = column[np.isfinite(column)]
    return (float(np.abs(known - known.mean()).mean()) if len(known) else 0.0) or 1.0


def _quantile_bins(columns: np.ndarray) -> np.ndarray:
    """Return a row of quantile bins for each column. Missing values have the last bin."""
    ordered = np.sort(columns[:_ROWS_FOR_EDGES], axis=0)
    edges = ordered[np.arange(1, _BINS) * len(ordered) // _BINS]
    bins = np.isnan(columns) * np.uint8(_BINS)
    for edge in edges:
        bins += columns > edge
    return np.ascontiguousarray(bins.T)


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    numbers = np.flatnonzero(data.levels == 0)
    if len(numbers) < 2 or context.out_of_time:
        return context.fit_child(template.children[0], data)
    screen = Screen.of(data, template["rounds"], context)
    step, added = screen.bred(template, screen.leading(numbers, _PARENTS), _offspring, _quantile_bins)
    columns = data.columns + number_columns("combined", added)
    widened = data.through(step, columns)
    # Unrounded, 0.1 + 0.2 and 0.3 would differ, and a tree would split between them.
    fits = ~(np.abs(widened.values[:, len(data.columns) :]) > 1e30).any(axis=0)
    rounding = Rounded(len(data.columns) + np.flatnonzero(fits))
    child = context.fit_child(template.children[0], widened.through(rounding, columns))
    return Piped(Chain((*step.steps, rounding)), child)


ARITHMETIC = Node(
    "Arithmetic",
    "Adds the sums, differences, products and ratios that best explain a booster's errors after `rounds`.",
    _fit,
    kind="feature",
    flexible=True,
    parameters=(
        Integer("columns", 12, 2, 40, log=True, limits=(1, 500)),
        Integer("depth", 2, 1, 4, limits=(1, 10)),
        Integer("rounds", 15, 2, 60, log=True, limits=(1, 1000)),
    ),
    cost=lambda template, shape, costs: (
        (1 + 0.7 * template["columns"] / (shape.columns + 5)) * costs[0]
        + min(shape.scores, 4) * (0.01 + 8e-6 * min(shape.rows, 6000) * (1 + template["depth"]) / 2)
    ),
    useful=lambda shape: False,
)
