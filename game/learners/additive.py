"""An additive model that learns how much to shrink and to smooth each column's effect.

A column without signal is shrunk away and a strong one is left free, with no cross-validation. That matters
where the noise is heavy, as with rare claims.
"""

from collections.abc import Sequence

import numpy as np

from game.anonymity import LEAST_ROWS
from game.context import FitContext
from game.dataset import Column, Dataset, directions_of
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.encoder import Encoder
from game.fitted.steps import Lookup
from game.learners.glm import FAMILY, POWER, encoded_sample, linear_model, loss_of_family
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.shrinkage import Prior, ShrunkRegression, curve_precision
from game.tasks import REGRESSION
from game.template import Template

_WIDEST = 800
"""A search tries the node up to this many encoded columns, since each update inverts a matrix of that size."""
_UPDATES = (4,) * 15
"""The number of updates of the variances before each Newton step."""


def _prior(encoder: Encoder, smoothness: float, pooling: float) -> Prior:
    slopes = len(encoder.numbers)
    first_ramp = slopes + len(encoder.flagged)
    # A column has its own slope, and its own term for its ramps or its levels. All flags share one.
    terms = np.full(encoder.width, -1)
    terms[:slopes] = np.arange(slopes)
    grouped = np.concatenate([encoder.ramp_numbers, slopes + encoder.one_hot_codes[0]])
    terms[first_ramp : first_ramp + len(grouped)] = slopes + grouped
    precision = np.eye(encoder.width)
    for number in np.unique(encoder.ramp_numbers):
        ramps = first_ramp + np.flatnonzero(encoder.ramp_numbers == number)
        precision[np.ix_(ramps, ramps)] = curve_precision(len(ramps), smoothness) * len(ramps) ** 0.5
    return Prior(np.unique(terms, return_inverse=True)[1], precision, pooling)


def _as_categories(data: Dataset, most_values: int) -> tuple[Lookup, tuple[Column, ...]] | None:
    """Return a step that repeats as a category each column that may hold codes, with the columns it gives.

    Zones and classes are often numbered in no useful order. Such a column keeps its curve too, and the learned
    variances decide between the two.
    """
    places, keys, tables, added = [], [], [], []
    for place, column in enumerate(data.columns):
        if column.levels or column.direction or column.source:
            continue
        values, counts = np.unique(data.values[:, place], return_counts=True)
        common = values[(counts >= LEAST_ROWS) & ~np.isnan(values)].astype(float)
        if len(common) >= 3 and len(values) <= most_values and not (common % 1).any():
            places.append(place)
            keys.append(common)
            tables.append(np.append(np.arange(len(common)), np.nan)[:, None])
            added.append(Column(f"{column.name} as a code", levels=len(common)))
    if not places:
        return None
    step = Lookup(np.arange(len(data.columns)), np.array(places), tuple(keys), tuple(tables))
    return step, (*data.columns, *added)


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    if with_codes := _as_categories(data, template["codes"]):
        step, columns = with_codes
        return Piped(step, _fit_columns(template, data.through(step, columns), context))
    return _fit_columns(template, data, context)


def _fit_columns(template: Template, data: Dataset, context: FitContext) -> Fitted:
    data, encoder, matrix = encoded_sample(template, data, context)
    loss = loss_of_family(template, data.loss)
    if loss.link != "log":
        loss = loss.for_least_squares
    design = np.ones((len(data), encoder.width + 1))
    design[:, 1:] = matrix
    prior = _prior(encoder, template["smoothness"], template["pooling"])
    signs = np.append(0, encoder.directions(directions_of(data)))
    target = loss.standardised(data.target, loss.scaling(data.target, data.row_weights))
    regression = ShrunkRegression(design, target, data.row_weights, loss, prior, signs=signs)
    found = regression.fit(_UPDATES, context).coefficients
    return linear_model(data, encoder, matrix, loss, found[1:, None], found[:1])


def _width(shape: Shape, bins: int) -> int:
    return shape.width + min(512, shape.numbers * bins)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    width = _width(shape, template["bins"])
    return 0.005 + shape.rows * (5e-7 + width * 2e-8 + width**2 * 1.2e-10) + 3e-9 * width**3


ADDITIVE = Node(
    "Additive",
    "A GAM that learns how much to shrink each column's effect, for counts and amounts with heavy noise. "
    "`smoothness` ties the slopes of neighbouring bins, and `pooling` makes the columns' penalties alike. "
    "A column of up to `codes` whole numbers is also read as a category.",
    _fit,
    tasks=(REGRESSION,),
    parameters=(
        Integer("bins", 12, 3, 24, log=True, limits=(0, 256)),
        Real("smoothness", 0.5, 0, 0.9, limits=(0, 0.99)),
        Real("pooling", 0.5, 0.1, 5, log=True, limits=(0.001, 1e6)),
        Integer("codes", 24, 0, 48, limits=(0, 200), searched=False),
        FAMILY,
        POWER,
        Choice("scaling", ("robust", "plain", "quantile")),
    ),
    cost=_cost,
    useful=lambda shape: shape.loss.link == "log" and _width(shape, 12) <= _WIDEST,
    simple=True,
    keeps_monotone=True,
)
