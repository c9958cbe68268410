"""Local polynomial regression."""

from collections.abc import Sequence
from functools import partial

from game.centres import centres_for
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.local import LocalFit
from game.learners.knn import MOST_ROWS, fit_on_neighbours, neighbours_cost
from game.node import Node
from game.parameters import Integer, Real
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template


def _reach_of_centres(template: Template) -> int:
    """Return the neighbourhood's size, in rows, for a model that stores cluster centres in place of rows.

    It is larger than `k`, because the centres of `k` rows would be too few to estimate the slopes.
    """
    return round(2.5 * template["k"])


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    model = partial(LocalFit, degree=template["degree"], ridge=template["alpha"], holds_rows=context.keep_rows)
    reach = template["k"] if context.keep_rows else _reach_of_centres(template)
    return fit_on_neighbours(data, data.encoder("plain", levels=12), reach, context, model)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    size = shape.width * template["degree"] + 1
    solve = 3e-6 + centres_for(_reach_of_centres(template)) * size * (1e-8 + 2e-10 * size) + 1e-10 * size**3
    return 0.002 + 0.3 * shape.rows * solve + neighbours_cost(shape)


LOCAL_POLYNOMIAL = Node(
    "LocalPolynomial",
    f"A polynomial fitted to each new row's k nearest of at most {MOST_ROWS:,} rows. A search stores no rows, "
    "and uses the k/2 nearest centres of small clusters.",
    _fit,
    tasks=(REGRESSION,),
    parameters=(
        Integer("k", 40, 10, 200, log=True, limits=(1, 2000)),
        Integer("degree", 1, 1, 2, limits=(1, 5)),
        Real("alpha", 0.1, 0.001, 30, log=True, limits=(1e-9, 1e9)),
    ),
    aliases=("LocalPolynomialModel", "RapidLocalPoly"),
    cost=_cost,
    useful=lambda shape: False,  # It predicts slowly, and cannot be exported.
    chance=0.2,
    exportable=False,
)
