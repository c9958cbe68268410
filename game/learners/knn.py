"""Nearest neighbours."""

from collections.abc import Callable
from functools import partial

import numpy as np

from game.anonymity import LEAST_ROWS
from game.centres import centres_for, clustering_cost, clusters_of
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.encoder import Encoder
from game.fitted.kernel import Neighbours
from game.fitted.linear import Constant
from game.node import Node
from game.parameters import Choice, Integer
from game.shape import Shape
from game.template import Template

MOST_ROWS = 10_000
"""The most training rows that a neighbour model keeps, since a prediction measures its distance to each."""


def fit_on_neighbours(
    data: Dataset,
    encoder: Encoder,
    k: int,
    context: FitContext,
    model: Callable[[np.ndarray, np.ndarray, np.ndarray, int], Fitted],
) -> Fitted:
    """Fit a model that predicts from nearest neighbours.

    `model` builds it from the stored points, their targets, their weights and the number of neighbours. The
    points are training rows if `context.keep_rows` allows that. Otherwise they are the centres of small
    clusters, each of one class, and `k` is scaled down to match.
    """
    rows = data.take(np.sort(context.rng.permutation(np.flatnonzero(data.row_weights))[:MOST_ROWS]))
    points, target, weights = encoder.transform(rows.values), rows.target, rows.row_weights
    if not context.keep_rows:
        clusters = clusters_of(points, rows, context.rng, rows.loss.strata(rows.target))
        if not clusters:
            return Constant(data.prior)
        if data.classes:
            target = target[clusters.members[clusters.starts]]
        else:
            target = clusters.centres(target, context.rng, weights)
        points, weights, k = clusters.centres(points, context.rng), clusters.weights, centres_for(k)
    return Piped(encoder, model(points, target, weights, min(k, len(points))))


def neighbours_cost(shape: Shape) -> float:
    """Return the rough seconds to form the centres, and to find the nearest for a fold's held-out rows."""
    kept = min(shape.rows, MOST_ROWS)
    return clustering_cost(kept, shape.width) + 0.3 * shape.rows * kept / LEAST_ROWS * (
        8e-9 + 4e-11 * shape.width
    )


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    by_distance = template["weights"] == "distance"
    model = partial(Neighbours, by_distance=by_distance, prior=data.prior, holds_rows=context.keep_rows)
    return fit_on_neighbours(data, data.encoder(template["scaling"]), template["k"], context, model)


KNN = Node(
    "KNN",
    f"A vote of the k nearest of at most {MOST_ROWS:,} rows. A search stores no rows, and uses the k/5 nearest "
    "centres of small clusters.",
    _fit,
    parameters=(
        Integer("k", 15, 1, 100, log=True),
        Choice("weights", ("distance", "uniform")),
        Choice("scaling", ("robust", "quantile", "plain")),
    ),
    aliases=("KNNClassifier", "KNNModel", "RapidKNN"),
    cost=lambda template, shape, costs: 0.002 + neighbours_cost(shape),
    finds_neighbours=True,
)
