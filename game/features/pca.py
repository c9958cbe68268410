"""The `PCA` node, which gives its child the principal components of the columns."""

import numpy as np

from game.context import FitContext
from game.dataset import Dataset, number_columns
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.steps import Projection
from game.node import Node
from game.parameters import Choice, Real
from game.template import Template

_MOST_ROWS = 20_000
_MOST_COMPONENTS = 256


def spectrum(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the principal components' sums of squares and their axes, the largest first.

    They come from the eigendecomposition of the smaller of the two Gram matrices of `centred`.
    """
    if centred.shape[1] <= len(centred):
        variances, axes = np.linalg.eigh(centred.T @ centred)
    else:
        variances, scores = np.linalg.eigh(centred @ centred.T)
        axes = centred.T @ scores / np.sqrt(np.maximum(variances, 1e-12))
    return np.maximum(variances[::-1], 0), axes[:, ::-1]


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    encoder, matrix = data.encoded(template["scaling"])
    weights = context.stored_weights(data)
    rows = context.rng.permutation(np.flatnonzero(weights))[:_MOST_ROWS]
    weights = weights[rows]
    centre = np.average(matrix[rows], axis=0, weights=weights)
    variances, axes = spectrum((matrix[rows] - centre) * np.sqrt(weights)[:, None])
    needed = 1 + np.searchsorted(np.cumsum(variances), (template["variance"] - 1e-9) * variances.sum())
    axes = np.ascontiguousarray(axes[:, : min(int(needed), _MOST_COMPONENTS)])
    step = Projection(encoder, centre, axes, template["keep"])
    columns = number_columns("component", axes.shape[1])
    if template["keep"]:
        columns = data.columns + columns
    return Piped(step, context.fit_child(template.children[0], data.through(step, columns)))


PCA = Node(
    "PCA",
    "The principal components that explain a share of the variance; with keep, beside the inputs.",
    _fit,
    kind="feature",
    parameters=(
        Real("variance", 0.95, 0.6, 1, limits=(0, 1)),
        Choice("keep", (False, True)),
        Choice("scaling", ("plain", "robust")),
    ),
    cost=lambda template, shape, costs: (
        (1.3 + template["keep"] / 2) * costs[0]
        + shape.rows * shape.width * (1e-8 + 1e-10 * min(shape.width, shape.rows))
    ),
    useful=lambda shape: shape.width > 1,
)
