"""The `Features` node, which adds the features that a template lists: `Features(debt / income){GBM}`."""

from collections.abc import Sequence

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import SMOOTHING, Evaluator
from game.evaluation.importance import importances_of_last
from game.evaluation.program import widened
from game.expressions.expression import Expression
from game.fitted.base import Fitted
from game.fitted.computed import Featured
from game.node import Node
from game.shape import Shape
from game.template import FEATURES, Template

_QUANTILES = 12
_ROWS_FOR_QUANTILES = 2000


def fit_with_features(
    expressions: Sequence[Expression],
    child: Template,
    data: Dataset,
    context: FitContext,
    smoothing: float = SMOOTHING,
) -> Fitted:
    """Fit the template `child` on the table's columns plus these features, and return the whole pipeline.

    The child gets the same seed as it would without the features, so that the two fits can be compared.
    """
    if not expressions:
        return context.fit_child(child, data)
    step, wider = widened(Evaluator(data, context, smoothing), expressions)
    model = context.fit_child(child, wider)
    sample = wider.values[context.rng.permutation(len(data))[:_ROWS_FOR_QUANTILES], len(data.columns) :]
    return Featured(
        step, model, importances_of_last(model, wider, sample.shape[1], context.rng), _quantiles(sample)
    )


def _quantiles(values: np.ndarray) -> np.ndarray:
    places = (np.arange(_QUANTILES)[:, None] + 0.5) / _QUANTILES * (~np.isnan(values)).sum(axis=0)
    return np.take_along_axis(np.sort(values, axis=0), places.astype(int), axis=0)


def _cost(template: Template, shape: Shape, costs: Sequence[float]) -> float:
    targets = sum("target(" in each.text for each in template.features)
    count = len(template.features) + targets * (min(shape.scores, 8) - 1)
    return (1 + 0.7 * count / (shape.columns + 5)) * costs[0] + count * (3e-4 + 1.5e-7 * shape.rows)


FEATURES_NODE = Node(
    FEATURES,
    "Adds the expressions in its brackets as columns. A search evolves them.",
    lambda template, data, context: fit_with_features(template.features, template.children[0], data, context),
    kind="feature",
    flexible=True,
    cost=_cost,
    chance=0,
    keeps_monotone=True,
)
