"""Target encoding. `TargetEncode{child}` is short for the feature `target(column)` of every category."""

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import MOST_ENCODED_CLASSES, Evaluator
from game.evaluation.program import widened
from game.expressions.expression import Expression, column
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.steps import Picked
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.template import Template

_LEAST_REPEATS = 8
"""A numeric column can be treated as a category if it has at least this many rows per distinct value."""


def discrete_columns(data: Dataset, least_values: int = 2) -> list[int]:
    """Return the indices of the categorical columns, and of the numeric columns whose values repeat often."""
    return [
        place
        for place, levels in enumerate(data.levels)
        if levels or least_values <= len(np.unique(data.values[:, place])) <= len(data) / _LEAST_REPEATS
    ]


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    child = template.children[0]
    encoded = _encoded_columns(template, data)
    if not encoded:
        return context.fit_child(child, data)
    expressions = [Expression("target", column(data.columns[place].name)) for place in encoded]
    step, wider = widened(Evaluator(data, context, template["smoothing"]), expressions)
    replaced = [] if template["keep"] else [place for place in encoded if data.levels[place]]
    if not replaced:
        return Piped(step, context.fit_child(child, wider))
    others = Picked(np.delete(np.arange(len(wider.columns)), replaced))
    narrower = wider.through(others, tuple(wider.columns[place] for place in others.columns))
    return Piped(step, Piped(others, context.fit_child(child, narrower)))


def _encoded_columns(template: Template, data: Dataset) -> list[int]:
    """Return the indices of the columns to target-encode.

    A column with a monotone constraint is never encoded, since the encoding need not keep its order.
    """
    offered = discrete_columns(data, 3) if template["numbers"] else np.flatnonzero(data.levels).tolist()
    return [
        place
        for place in offered
        if not (0 < data.levels[place] <= template["above"] or data.columns[place].direction)
    ]


TARGET_ENCODE = Node(
    "TargetEncode",
    "Target-encodes categories of over `above` levels, and with `numbers` also repeated numbers.",
    _fit,
    kind="feature",
    flexible=True,
    parameters=(
        Real("smoothing", 10, 1, 100, log=True, limits=(1e-6, 1e9)),
        Choice("keep", (False, True)),
        Choice("numbers", (False, True)),
        Integer("above", 0, 0, 1000, limits=(0, 1e9), searched=False),
    ),
    cost=lambda template, shape, costs: (
        0.003
        + (1 + 0.3 * min(shape.scores, MOST_ENCODED_CLASSES)) * (costs[0] + 1e-7 * shape.rows * shape.columns)
    ),
    keeps_monotone=True,
)
