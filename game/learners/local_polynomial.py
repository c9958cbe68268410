"""Local polynomial regression."""

from collections.abc import Sequence

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.forms.base import Fitted
from game.forms.composite import Piped
from game.forms.local import LocalFit
from game.node import Node
from game.parameters import Integer, Real
from game.shape import REGRESSION, Shape
from game.templates.tree import Template

_MOST_ROWS = 10_000


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    encoder = data.encoder("plain", levels=12)
    rows = np.sort(context.rng.permutation(np.flatnonzero(data.row_weights))[:_MOST_ROWS])
    kept = encoder.transform(data.values[rows]), data.target[rows], data.row_weights[rows]
    return Piped(encoder, LocalFit(*kept, min(template["k"], len(rows)), template["degree"], template["alpha"]))


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    size = shape.width * template["degree"] + 1
    solve = 3e-6 + template["k"] * size * (1e-8 + 2e-10 * size) + 1e-10 * size**3
    return 0.002 + 0.3 * shape.rows * (solve + min(shape.rows, _MOST_ROWS) * (8e-9 + 4e-11 * shape.width))


LOCAL_POLYNOMIAL = Node(
    "LocalPolynomial",
    f"A polynomial fitted around each new row to its k nearest, among at most {_MOST_ROWS:,}.",
    _fit,
    tasks=(REGRESSION,),
    parameters=(
        Integer("k", 40, 10, 200, log=True, limits=(1, 2000)),
        Integer("degree", 1, 1, 2, limits=(1, 5)),
        Real("alpha", 0.1, 0.001, 30, log=True, limits=(1e-9, 1e9)),
    ),
    aliases=("LocalPolynomialModel", "RapidLocalPoly"),
    cost=_cost,
    chance=0.2,
    exportable=False,
)
