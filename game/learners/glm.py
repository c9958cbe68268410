"""Generalised linear models, on the columns as they are (GLM) or on piecewise-linear features (GAM)."""

from collections.abc import Sequence

import numpy as np

from game.context import FitContext
from game.dataset import Dataset, directions_of
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.linear import Linear
from game.fitted.links import class_scores
from game.learners import families
from game.learners.elastic_net import fit_elastic_net
from game.node import Node
from game.parameters import Choice, Integer, Real
from game.shape import REGRESSION, Shape
from game.template import Template

_POWERS = {"poisson": 1.0, "gamma": 2.0}
_MOST_ADDITIVE_CELLS = 30_000_000
"""Ramps make a table many times wider, so a GAM learns from a sample of a long one."""


def _counts(shape: Shape) -> bool:
    return not shape.classes and shape.lowest_target >= 0


_FAMILY = Choice(
    "family",
    ("auto", "gaussian", "binomial", "multinomial", "poisson", "gamma", "tweedie"),
    needs={
        "gaussian": lambda shape: not shape.classes,
        "binomial": lambda shape: shape.classes == 2,
        "multinomial": lambda shape: shape.classes >= 2,
        "poisson": _counts,
        "gamma": lambda shape: not shape.classes and shape.lowest_target > 0,
        "tweedie": _counts,
    },
    synonyms=("gaussian", "binomial", "multinomial"),
)
_POWER = Real("power", 1.5, 1.1, 1.9, limits=(1, 2), searched=False, tasks=(REGRESSION,))
_L1 = Real("l1", 0, 0, 1, limits=(0, 1))


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    encoding = template["scaling"], (bins := template.get("bins", 0)), 200
    if bins and len(data) > (most := _MOST_ADDITIVE_CELLS // data.encoder(*encoding).width):
        data = data.take(data.subsample(most, context.rng))
    encoder, matrix = data.encoded(*encoding)

    def solve(family: families.Family, target: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ridge, lasso = template["alpha"] * (1 - template["l1"]), template["alpha"] * template["l1"]
        signs = encoder.directions(directions_of(data)) if data.shape.is_monotone else None
        return fit_elastic_net(matrix, target, data.row_weights, start, family, ridge, lasso, context, signs)

    if data.classes:
        base = class_scores(data.prior[None])[0] * (data.offset is None)
        start = base if data.offset is None else data.offset
        coefficients, bias = solve(families.categorical, data.target_matrix[:, -data.shape.scores :], start)
        return Piped(encoder, Linear(coefficients, base + bias, "logit"))
    if template["family"] in ("auto", "gaussian"):
        spread = data.target_spread
        coefficients, bias = solve(families.gaussian, (data.target_matrix - data.prior) / spread, np.zeros(1))
        return Piped(encoder, Linear(coefficients * spread, data.prior + bias * spread, "identity"))
    mean = np.maximum(data.prior, 1e-300)
    family = families.tweedie(_POWERS.get(template["family"], template["power"]))
    coefficients, bias = solve(family, data.target_matrix / mean, np.zeros(1))
    return Piped(encoder, Linear(coefficients, np.log(mean) + bias, "log"))


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    width = shape.width + min(512, shape.numbers * template.get("bins", 0))
    closed_form = not shape.classes and not template["l1"] and template["family"] in ("auto", "gaussian")
    steps = 100 if template["l1"] or shape.is_monotone else 2 if closed_form else 20 + 20 * (shape.classes > 2)
    step = 1e-4 + shape.rows * (width * 4e-10 + shape.scores * 3e-8) + width * shape.scores * 2e-7
    return 0.002 + shape.rows * width * (8e-9 + min(width, 1500) * 1.5e-11) + steps * step


GLM = Node(
    "GLM",
    "A linear model with an elastic-net penalty; alpha weighs it against the summed loss.",
    _fit,
    parameters=(
        Real("alpha", 1, 0.01, 100, log=True),
        _L1,
        _FAMILY,
        _POWER,
        Choice("scaling", ("plain", "robust", "quantile")),
    ),
    cost=_cost,
    simple=True,
    takes_offset=True,
    keeps_monotone=True,
)

GAM = Node(
    "GAM",
    "An additive model: a GLM on piecewise-linear features.",
    _fit,
    parameters=(
        Real("alpha", 5, 0.1, 200, log=True),
        Integer("bins", 8, 3, 32, log=True, limits=(2, 256)),
        _L1,
        _FAMILY,
        _POWER,
        Choice("scaling", ("robust", "plain", "quantile")),
    ),
    cost=_cost,
    simple=True,
    takes_offset=True,
    keeps_monotone=True,
)
