"""Nearest neighbours."""

from collections.abc import Sequence

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.forms.base import Fitted
from game.forms.composite import Piped
from game.forms.kernel import Neighbours
from game.node import Node
from game.parameters import Choice, Integer
from game.shape import Shape
from game.templates.tree import Template

_MOST_ROWS = 10_000
"""Every prediction measures its distance to each row that is kept."""


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    encoder = data.encoder(template["scaling"])
    rows = np.sort(context.rng.permutation(np.flatnonzero(data.row_weights))[:_MOST_ROWS])
    k = min(template["k"], len(rows))
    by_distance = template["weights"] == "distance"
    matrix = encoder.transform(data.values[rows])
    kept = Neighbours(matrix, data.target[rows], data.row_weights[rows], k, by_distance, data.prior)
    return Piped(encoder, kept)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    return 0.002 + 0.3 * shape.rows * min(shape.rows, _MOST_ROWS) * (8e-9 + 4e-11 * shape.width)


KNN = Node(
    "KNN",
    f"A vote of the k nearest rows, among at most {_MOST_ROWS:,}.",
    _fit,
    parameters=(
        Integer("k", 15, 1, 100, log=True),
        Choice("weights", ("distance", "uniform")),
        Choice("scaling", ("robust", "quantile", "plain")),
    ),
    aliases=("KNNClassifier", "KNNModel", "RapidKNN"),
    cost=_cost,
)
