"""The `Features` node, which adds the features that a template lists: `Features(debt / income){GBM}`."""

from collections.abc import Sequence

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import SMOOTHING, Evaluator
from game.evaluation.program import widened
from game.expressions.expression import Expression
from game.fitted.base import Fitted, unstopped
from game.fitted.computed import Featured
from game.node import Node
from game.shape import Shape
from game.template import FEATURES, Template

_FEWEST_ROWS = 16
_MOST_ROWS = 200
"""The most rows on which the features' importance is measured, so that it costs little beside the fit."""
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
    return Featured(step, model, _importances(model, wider, sample.shape[1], context.rng), _quantiles(sample))


def _importances(model: Fitted, data: Dataset, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return the permutation importance of the last `count` columns, on held-out rows if there are any.

    It is the mean change in the prediction when the column is shuffled, as a share of the change when whole
    rows are shuffled.
    """
    size = int(np.clip(len(data) // (3 * count), _FEWEST_ROWS, _MOST_ROWS))
    source = (data.eval_set or data).values
    rows = source[rng.permutation(len(source))[:size]]
    varied = np.tile(rows, (count + 1, 1, 1))
    for turn, place in enumerate(range(-count, 0)):
        varied[turn, :, place] = np.roll(rows[:, place], 1)
    outputs = unstopped(model).predict(varied.reshape(-1, rows.shape[1])).reshape(count + 1, len(rows), -1)
    spread = np.abs(np.roll(outputs[-1], 1, axis=0) - outputs[-1]).mean()
    return np.minimum(np.abs(outputs[:-1] - outputs[-1]).mean(axis=(1, 2)) / (spread or 1), 1).astype(float)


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
