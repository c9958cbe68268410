"""An additive model that learns how much to shrink and to smooth each column's effect.

Each column's coefficients are random effects with a variance of their own, which MacKay's evidence update
estimates between Newton steps (performance iteration; Wood, Generalized Additive Models, 2017). So a column
without signal is shrunk away and a strong one is left free, with no cross-validation. That matters where the
noise is heavy, as with rare claims.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from game.anonymity import LEAST_ROWS
from game.context import FitContext
from game.dataset import Column, Dataset, directions_of
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.encoder import Encoder
from game.fitted.steps import Lookup
from game.learners.glm import FAMILY, POWER, encoded_sample, linear_model, loss_of_family
from game.losses import Loss
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template

_WIDEST = 800
"""A search tries the node up to this many encoded columns, since each update inverts a matrix of that size."""
_MOST_STEPS = 15
_MOST_HALVINGS = 20
_UPDATES_PER_STEP = 4
_ENOUGH_GAIN = 0.1
"""The fit ends when a Newton step adds less than this to the log likelihood, in nats."""
_FIRST_VARIANCE = 0.05
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Prior:
    """A normal prior on the coefficients, with one variance for each term: a slope, a curve or a category."""

    terms: np.ndarray
    """The term that each coefficient belongs to."""
    precision: np.ndarray
    """The inverse of the coefficients' correlation matrix, which is zero between different terms."""
    pooling: float
    """The degrees of freedom with which each term's variance is drawn towards that of all terms."""

    @staticmethod
    def of(encoder: Encoder, smoothness: float, pooling: float) -> "Prior":
        slopes = len(encoder.numbers)
        first_ramp = slopes + len(encoder.flagged)
        # A column has its own slope, and its own term for its ramps or its levels. All flags share one.
        terms = np.full(encoder.width, -1)
        terms[:slopes] = np.arange(slopes)
        grouped = np.concatenate([encoder.ramp_numbers, slopes + encoder.one_hot_codes[0]])
        terms[first_ramp : first_ramp + len(grouped)] = slopes + grouped
        precision = np.eye(encoder.width)
        for number in np.unique(encoder.ramp_numbers):
            # A ramp's coefficient is the curve's rise over one bin. Correlated rises make a smooth curve.
            ramps = first_ramp + np.flatnonzero(encoder.ramp_numbers == number)
            correlation = smoothness ** np.abs(ramps[:, None] - ramps)
            precision[np.ix_(ramps, ramps)] = np.linalg.inv(correlation) * len(ramps) ** 0.5
        return Prior(np.unique(terms, return_inverse=True)[1], precision, pooling)

    def penalty(self, variances: np.ndarray) -> np.ndarray:
        """Return the matrix of the quadratic penalty. Its first row and column are the free intercept's."""
        return np.pad(self.precision / variances[self.terms], (1, 0))

    def likeliest_variances(
        self, variances: np.ndarray, information: np.ndarray, pull: np.ndarray
    ) -> np.ndarray:
        """Update the terms' variances, given the log likelihood `pull @ b - b @ information @ b / 2`."""
        covariance = np.linalg.inv(information + self.penalty(variances))
        coefficients = (covariance @ pull)[1:]
        freedom = np.bincount(self.terms, (covariance * information).sum(axis=1)[1:].clip(1e-9, 1))
        squares = np.bincount(self.terms, coefficients * (self.precision @ coefficients))
        usual = np.exp(np.average(np.log(variances), weights=freedom))
        return np.maximum((squares + self.pooling * usual) / (freedom + self.pooling), _LEAST_VARIANCE)


def _solved(matrix: np.ndarray, pull: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Solve `matrix @ b = pull`, holding at zero each coefficient that would have the opposite of its sign."""
    is_free = np.ones(len(pull), dtype=bool)
    while True:
        coefficients = np.zeros(len(pull))
        coefficients[is_free] = np.linalg.solve(matrix[np.ix_(is_free, is_free)], pull[is_free])
        is_wrong = coefficients * signs < 0
        if not is_wrong.any():
            return coefficients
        is_free &= ~is_wrong


def _coefficients(
    design: np.ndarray, data: Dataset, loss: Loss, prior: Prior, signs: np.ndarray, context: FitContext
) -> np.ndarray:
    """Return the coefficients of the design's columns, of which the first is the intercept."""
    weights = data.row_weights
    scaling = loss.scaling(data.target, weights)
    target = loss.standardised(data.target, scaling)
    coefficients = np.zeros(design.shape[1])
    variances = np.full(prior.terms.max() + 1, _FIRST_VARIANCE)
    scores = np.zeros((len(data), 1))
    losses, gradients = loss.loss_and_gradient(scores, target)
    for _ in range(_MOST_STEPS):
        # The hessian at the expected target is the Fisher information, which single large claims do not move.
        expected = loss.to_predictions(scaling.centre + scaling.spread * scores)[:, 0]
        hessians = weights * loss.hessian(scores, loss.standardised(expected, scaling))[:, 0]
        row_pulls = -weights * gradients[:, 0]
        dispersion = max(float(row_pulls @ row_pulls / hessians.sum()), 1e-6)
        rooted = design * np.sqrt(hessians)[:, None]
        information = rooted.T @ rooted / dispersion
        pull = row_pulls @ design / dispersion + information @ coefficients
        for _ in range(_UPDATES_PER_STEP):
            variances = prior.likeliest_variances(variances, information, pull)
        penalty = prior.penalty(variances)

        before = weights @ losses / dispersion + coefficients @ penalty @ coefficients / 2
        proposed = _solved(information + penalty, pull, signs)
        for _ in range(_MOST_HALVINGS):
            scores = (design @ proposed)[:, None]
            losses, gradients = loss.loss_and_gradient(scores, target)
            gain = before - weights @ losses / dispersion - proposed @ penalty @ proposed / 2
            if gain > 0:
                break
            proposed = (proposed + coefficients) / 2
        coefficients = proposed
        if gain < _ENOUGH_GAIN or context.out_of_time:
            break
    return coefficients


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
    prior = Prior.of(encoder, template["smoothness"], template["pooling"])
    signs = np.append(0, encoder.directions(directions_of(data)))
    found = _coefficients(design, data, loss, prior, signs, context)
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
